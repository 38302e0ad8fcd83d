package textedit

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// tomlEditor keeps every value. It writes the file anew, without its comments.
type tomlEditor struct{}

// table is a TOML table, whose shape only the file knows.
type table = map[string]any

func parseTOML(text string) (table, error) {
	root := table{}
	err := toml.Unmarshal([]byte(text), &root)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		return nil, fmt.Errorf("it is not valid TOML at line %d, column %d; mend it, or correct `format`", line, column)
	} else if err != nil {
		return nil, fmt.Errorf("it is not valid TOML (%w); mend it, or correct `format`", err)
	}
	return root, nil
}

// A value is spelled as it would be after this.
const tomlAssignment = "v = "

func tomlValue(value any) (string, error) {
	var text strings.Builder
	err := toml.NewEncoder(&text).SetTablesInline(true).Encode(table{"v": value})
	return strings.TrimPrefix(text.String(), tomlAssignment), err
}

func tomlValueOfJSON(value hujson.Value) (string, error) {
	decoded, err := decodeJSON(value)
	if err == nil {
		decoded, err = withTOMLNumbers(decoded)
	}
	if err != nil {
		return "", err
	}
	return tomlValue(decoded)
}

// withTOMLNumbers tells integers from floats, as TOML does and JSON does not.
func withTOMLNumbers(value any) (converted any, err error) {
	switch typed := value.(type) {
	case nil:
		return nil, errors.New("TOML has no null inside a list")
	case json.Number:
		if strings.ContainsAny(string(typed), ".eE") {
			return typed.Float64()
		}
		return typed.Int64()
	case []any:
		for i := 0; i < len(typed) && err == nil; i++ {
			typed[i], err = withTOMLNumbers(typed[i])
		}
	case table:
		for key := range typed {
			if typed[key], err = withTOMLNumbers(typed[key]); err != nil {
				break
			}
		}
	}
	return value, err
}

// findTOML returns nil if there is no such value.
func findTOML(root table, path []string) (any, error) {
	var value any = root
	for depth, name := range path {
		inner, isTable := value.(table)
		if !isTable {
			return nil, notAMap(path[:depth])
		}
		if value = inner[name]; value == nil {
			break
		}
	}
	return value, nil
}

func (tomlEditor) get(text string, s Selector, _ Hints) (string, error) {
	root, err := parseTOML(text)
	if err != nil {
		return "", err
	}
	value, err := findTOML(root, s.path())
	switch _, isTable := value.(table); {
	case value == nil:
		return "", err
	case s.Table && isTable:
		return emptyTable, nil
	}
	return tomlValue(value)
}

func (tomlEditor) set(text string, s Selector, value string, h Hints) (string, error) {
	root, err := parseTOML(text)
	if err != nil {
		return "", err
	}
	if value == "" {
		removeTOML(root, s, h)
	} else if err := putTOML(root, s.path(), value); err != nil {
		return "", err
	}
	var encoded strings.Builder
	err = toml.NewEncoder(&encoded).SetIndentTables(true).Encode(root)
	return encoded.String(), err
}

func putTOML(at table, path []string, value string) error {
	parsed, err := parseTOML(tomlAssignment + value)
	if err != nil {
		return err
	}
	for _, name := range path[:len(path)-1] {
		if at[name] == nil {
			at[name] = table{}
		}
		at = at[name].(table)
	}
	at[path[len(path)-1]] = parsed["v"]
	return nil
}

// removeTOML also removes the tables that this leaves empty, unless the original text had them.
func removeTOML(root table, s Selector, h Hints) {
	original, _ := parseTOML(h.Original)
	for path := s.path(); len(path) > 0; path = path[:len(path)-1] {
		value, _ := findTOML(root, path)
		inner, _ := value.(table)
		had, _ := findTOML(original, path)
		isAbove := len(path) < len(s.path())
		if value == nil || (s.Table || isAbove) && len(inner) > 0 || isAbove && (!h.GivingBack || had != nil) {
			return
		}
		parent, _ := findTOML(root, path[:len(path)-1])
		delete(parent.(table), path[len(path)-1])
	}
}
