package textedit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// Setting is a part with the value that it is to have.
type Setting struct {
	Selector Selector
	Value    string
}

// emptyTable is the value of a Table that exists.
const emptyTable = "{}\n"

// Settings takes apart a JSON object that is to be merged into a file. Maps
// merge key by key, null removes a key, and any other value replaces what is there.
func Settings(format Format, object string) ([]Setting, error) {
	root, err := hujson.Parse([]byte(object))
	if err != nil {
		return nil, err
	}
	if _, isObject := root.Value.(*hujson.Object); !isObject {
		return nil, errors.New("expected `key: value` lines")
	}
	return settingsUnder(format, nil, root)
}

func settingsUnder(format Format, path []string, value hujson.Value) (settings []Setting, err error) {
	setting := Setting{Selector: Selector{Format: format, Keys: strings.Join(path, keySeparator)}}
	object, isObject := value.Value.(*hujson.Object)
	switch {
	case isObject && len(object.Members) > 0:
		for _, member := range object.Members {
			name := nameOf(member)
			if strings.Contains(name, keySeparator) {
				return nil, errors.New("a key holds a control character")
			}
			more, err := settingsUnder(format, append(path[:len(path):len(path)], name), member.Value)
			if err != nil {
				return nil, err
			}
			settings = append(settings, more...)
		}
		return settings, nil
	case isObject && len(path) == 0:
		return nil, errors.New("it holds no keys")
	case isObject:
		setting.Selector.Table, setting.Value = true, emptyTable
	case value.Value.Kind() == 'n':
	case format == JSON:
		setting.Value, err = jsonValue(value)
	case format == TOML:
		setting.Value, err = tomlValueOfJSON(value)
	default:
		setting.Value, err = iniValueOfJSON(value)
	}
	if err == nil && format == INI {
		err = checkINIKeys(setting.Selector)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting.Selector, err)
	}
	return []Setting{setting}, nil
}

func nameOf(member hujson.ObjectMember) string { return member.Name.Value.(hujson.Literal).String() }

func notAMap(path []string) error {
	return fmt.Errorf("%s holds a single value or a list, so nothing can be merged into it; remove that key by hand", strings.Join(path, "."))
}
