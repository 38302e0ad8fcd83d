package spec

import (
	"encoding/base64"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/config/spec/tree"
)

// RenderOptions say how Render prints.
type RenderOptions struct {
	// ShowSecrets makes the output read back as the same spec.
	ShowSecrets bool
	JSON        bool
}

// Render prints a spec as one nodectl document.
func Render(w io.Writer, s *Merged, options RenderOptions) error {
	whole := document{APIVersion: APIVersion, Merged: *s}
	if whole.Node == (Node{Role: defaultRole}) {
		whole.Node = Node{}
	}
	root := renderer{options}.value(reflect.ValueOf(&whole).Elem(), &field{})
	if s.lists.IsValid() {
		root.Content = append(root.Content, renderer{options}.fields(s.lists).Content...)
	}
	return options.write(w, root)
}

func (o RenderOptions) write(w io.Writer, root *yaml.Node) error {
	write := writeYAML
	if o.JSON {
		write = writeJSON
	}
	if err := write(w, root); err != nil {
		return fmt.Errorf("cannot print the spec: %w", err)
	}
	return nil
}

// renderer turns values into YAML nodes, by the same tags that the decoder uses.
type renderer struct{ RenderOptions }

func (r renderer) value(v reflect.Value, f *field) *yaml.Node {
	if !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	if short, ok := v.Addr().Interface().(abbreviated); ok && short.ToText() != "" {
		return r.text(short.ToText(), f)
	}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[Object]():
		return r.object(Object(v.String()), f)
	case kind == reflect.Pointer && v.IsNil():
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
	case kind == reflect.Pointer:
		return r.value(v.Elem(), f)
	case kind == reflect.Struct:
		return r.fields(v)
	case kind == reflect.Map:
		n := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range sortedKeys(v) {
			n.Content = append(n.Content, textNode(key.String()), r.value(v.MapIndex(key), f))
		}
		return n
	case kind == reflect.Slice:
		return r.list(v, f)
	case kind == reflect.String:
		return r.text(v.String(), f)
	case kind == reflect.Bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: scalarText(v)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: scalarText(v)}
}

func (r renderer) list(v reflect.Value, f *field) *yaml.Node {
	if sysctls, ok := reflect.TypeAssert[[]Sysctl](v); ok {
		n := &yaml.Node{Kind: yaml.MappingNode}
		for _, sysctl := range sysctls {
			n.Content = append(n.Content, textNode(sysctl.Key), r.text(sysctl.Value, f))
		}
		return n
	}
	n, width := &yaml.Node{Kind: yaml.SequenceNode}, 0
	for i := range v.Len() {
		of := f
		if i == 0 && v.Type() == reflect.TypeFor[Command]() {
			of = &field{traits: expanded}
		}
		item := r.value(v.Index(i), of)
		n.Content, width = append(n.Content, item), width+len(item.Value)
	}
	if v.Type().Elem().Kind() == reflect.String && width <= 80 {
		n.Style = yaml.FlowStyle
	}
	return n
}

func (r renderer) fields(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	owner, _ := v.Addr().Interface().(secretive)
	for _, f := range layoutOf(v.Type()).fields {
		value := v.FieldByIndex(f.index)
		if isUnset(value) {
			continue
		}
		if owner != nil && f.is(expandable) && owner.holdsSecret() {
			hidden := *f
			hidden.traits |= secret
			f = &hidden
		}
		key, rendered := f.key, r.value(value, f)
		if key == "content" && rendered.Tag == "!!binary" {
			key, rendered.Tag = "contentBase64", "!!str"
		}
		n.Content = append(n.Content, textNode(key), rendered)
	}
	return n
}

func (r renderer) text(text string, f *field) *yaml.Node {
	if !r.ShowSecrets && isSecret(text, f) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tree.Masked, Value: "secret"}
	}
	if f.is(expanded) {
		text = strings.ReplaceAll(text, "${", "$${")
	}
	if !utf8.ValidString(text) || f.key == "content" && strings.ContainsRune(text, 0) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!binary", Value: base64.StdEncoding.EncodeToString([]byte(text))}
	}
	return textNode(text)
}
