package containerd

import (
	"encoding/json"
	"strings"

	"nodectl/internal/node/textedit"
)

// table is a JSON object that is built up key by key.
type table map[string]json.RawMessage

func tableOf(value json.RawMessage) (t table, isTable bool) {
	if !strings.HasPrefix(string(value), "{") || json.Unmarshal(value, &t) != nil {
		return table{}, false
	}
	return t, true
}

// set gives a key a value. A map is merged into one that is there.
func (t table) set(value json.RawMessage, keys ...string) {
	inner, _ := tableOf(t[keys[0]])
	switch more, isTable := tableOf(value); {
	case len(keys) > 1:
		inner.set(value, keys[1:]...)
	case isTable:
		for key, item := range more {
			inner.set(item, key)
		}
	default:
		t[keys[0]] = value
		return
	}
	t[keys[0]], _ = json.Marshal(inner) // All in it is valid JSON.
}

// setIfMissing leaves a key out that the file's text has with another value.
func (t table) setIfMissing(text []byte, value json.RawMessage, keys ...string) {
	alone := table{}
	alone.set(value, keys...)
	object, _ := json.Marshal(alone) // All in it is valid JSON.
	settings, err := textedit.Settings(textedit.TOML, string(object))
	if err != nil {
		return
	}
	if now, _ := textedit.Get(string(text), settings[0].Selector, textedit.Hints{}); now == "" || now == settings[0].Value {
		t.set(value, keys...)
	}
}
