package textedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// jsonEditor keeps the order of keys, the layout, and any comments.
type jsonEditor struct{}

func parseJSON(text string) (*hujson.Value, error) {
	if strings.TrimSpace(text) == "" {
		text = emptyTable
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		// The rest of the parser's message quotes the file, which may be secret.
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return nil, fmt.Errorf("it is not valid JSON at %s; mend it, or correct `format`", place)
	}
	if _, isObject := root.Value.(*hujson.Object); !isObject {
		return nil, errors.New("it is JSON, but no object, so nothing can be merged into it")
	}
	return &root, nil
}

// decodeJSON returns a value as Go's maps and lists, with numbers as they are written.
func decodeJSON(value hujson.Value) (decoded any, err error) {
	value = value.Clone()
	value.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(value.Pack()))
	decoder.UseNumber()
	err = decoder.Decode(&decoded)
	return decoded, err
}

// jsonValue spells equal values alike.
func jsonValue(value hujson.Value) (string, error) {
	decoded, err := decodeJSON(value)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(decoded)
	return text.String(), err
}

// memberIndex returns the last member of a name, which is the one that readers take, or -1.
func memberIndex(object *hujson.Object, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if nameOf(member) == name {
			return i
		}
	}
	return -1
}

// findJSON returns nil if there is no such value.
func findJSON(value *hujson.Value, path []string) (*hujson.Value, error) {
	for depth, name := range path {
		object, isObject := value.Value.(*hujson.Object)
		if !isObject {
			return nil, notAMap(path[:depth])
		}
		i := memberIndex(object, name)
		if i < 0 {
			return nil, nil
		}
		value = &object.Members[i].Value
	}
	return value, nil
}

func (jsonEditor) get(text string, s Selector, _ Hints) (string, error) {
	root, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	value, err := findJSON(root, s.path())
	switch {
	case value == nil:
		return "", err
	case s.Table && value.Value.Kind() == '{':
		return emptyTable, nil
	}
	return jsonValue(*value)
}

func (jsonEditor) set(text string, s Selector, value string, h Hints) (string, error) {
	root, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	if value == "" {
		removeJSON(root, s, h)
		return string(root.Pack()), nil
	}
	parsed, err := hujson.Parse([]byte(strings.TrimSpace(value)))
	if err != nil {
		return "", err
	}
	layout, at := layoutOf(root.Value.(*hujson.Object), linesOf(text).ending()), root
	for depth, name := range s.path() {
		object := at.Value.(*hujson.Object)
		if memberIndex(object, name) < 0 {
			layout.addMember(object, name, depth)
		}
		at = &object.Members[memberIndex(object, name)].Value
	}
	at.Value = parsed.Value
	return string(root.Pack()), nil
}

// removeJSON also removes the maps that this leaves empty, unless the original text had them.
func removeJSON(root *hujson.Value, s Selector, h Hints) {
	original, _ := parseJSON(h.Original)
	for path := s.path(); len(path) > 0; path = path[:len(path)-1] {
		value, _ := findJSON(root, path)
		if value == nil {
			return
		}
		object, isObject := value.Value.(*hujson.Object)
		if mustBeEmpty := s.Table || len(path) < len(s.path()); mustBeEmpty && isObject && len(object.Members) > 0 {
			return
		}
		if len(path) < len(s.path()) && (!h.GivingBack || original == nil || hasJSON(original, path)) {
			return
		}
		parent, _ := findJSON(root, path[:len(path)-1])
		removeMembers(parent.Value.(*hujson.Object), path[len(path)-1])
	}
}

func hasJSON(root *hujson.Value, path []string) bool {
	value, _ := findJSON(root, path)
	return value != nil
}

func removeMembers(object *hujson.Object, name string) {
	trailingComma := object.Members[len(object.Members)-1].Value.AfterExtra != nil
	object.Members = slices.DeleteFunc(object.Members, func(member hujson.ObjectMember) bool { return nameOf(member) == name })
	if last := len(object.Members) - 1; last >= 0 && !trailingComma {
		// Anything after the last value would be printed with a comma.
		object.AfterExtra = slices.Concat(object.Members[last].Value.AfterExtra, object.AfterExtra)
		object.Members[last].Value.AfterExtra = nil
	}
}

// jsonLayout is how a file sets its members apart. Both are empty in a file of one line.
type jsonLayout struct{ newline, indent string }

func layoutOf(root *hujson.Object, newline string) jsonLayout {
	if len(root.Members) == 0 {
		return jsonLayout{newline: newline, indent: "  "}
	}
	before := string(root.Members[0].Name.BeforeExtra)
	if i := strings.LastIndexByte(before, '\n'); i >= 0 && strings.TrimSpace(before[i:]) == "" {
		return jsonLayout{newline: newline, indent: before[i+1:]}
	}
	return jsonLayout{}
}

// addMember adds an empty map.
func (l jsonLayout) addMember(object *hujson.Object, name string, depth int) {
	if len(object.Members) == 0 && len(bytes.TrimSpace(object.AfterExtra)) == 0 {
		object.AfterExtra = hujson.Extra(l.newline + strings.Repeat(l.indent, depth))
	}
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(l.newline + strings.Repeat(l.indent, depth+1)), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: &hujson.Object{}},
	})
}
