package spec

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/config/spec/tree"
)

// Object is a map of any shape, as JSON text.
type Object string

func (d *decoder) object(n *tree.Node, s scope) Object {
	if n.Kind != tree.Map {
		d.problems.at(n, "%s: expected `key: value` lines, found %s", s.key, n.Kind)
		return ""
	}
	return Object(d.jsonOf(n, s))
}

// jsonOf takes a value without quotes for a number or a boolean only if JSON would. So 0644 and yes stay text.
func (d *decoder) jsonOf(n *tree.Node, s scope) string {
	var items []string
	switch n.Kind {
	case tree.Map:
		for key, value := range n.Pairs() {
			items = append(items, Quote(key.Text)+":"+d.jsonOf(value, s))
		}
		return "{" + strings.Join(items, ",") + "}"
	case tree.List:
		for _, item := range n.Items {
			items = append(items, d.jsonOf(item, s))
		}
		return "[" + strings.Join(items, ",") + "]"
	case tree.Scalar:
		text, _ := d.text(n, s)
		if n.Bare && json.Valid([]byte(text)) && !strings.ContainsAny(text, "\"[{ ") && text != "null" {
			return text
		}
		return Quote(text)
	default:
		return "null"
	}
}

// Quote returns text as a JSON string.
func Quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return strings.TrimSuffix(quoted.String(), "\n")
}

func (r renderer) object(o Object, f *field) *yaml.Node {
	var document yaml.Node
	if !r.ShowSecrets && isSecret(string(o), f) || yaml.Unmarshal([]byte(o), &document) != nil {
		return r.text(string(o), f)
	}
	return document.Content[0]
}
