package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/config/spec/tree"
)

// textNode picks the style itself where the library's choice would not read back the same.
func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	_, notBool := parseBool(text)
	unusual := strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) })
	switch {
	case unusual || notBool == nil || text == "<<" || text != strings.TrimLeft(text, " \t\n"):
		n.Style = yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		n.Style = yaml.LiteralStyle
	}
	return n
}

func writeYAML(w io.Writer, root *yaml.Node) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return err
	}
	return encoder.Close()
}

func writeJSON(w io.Writer, root *yaml.Node) error {
	var compact, indented bytes.Buffer
	if err := appendJSON(&compact, root); err != nil {
		return err
	}
	if err := json.Indent(&indented, compact.Bytes(), "", "  "); err != nil {
		return err
	}
	indented.WriteByte('\n')
	_, err := indented.WriteTo(w)
	return err
}

// appendJSON keeps the order of keys, which a Go map would lose.
func appendJSON(out *bytes.Buffer, n *yaml.Node) error {
	switch n.Tag {
	case "!!str":
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(n.Value)
	case "!!binary":
		return errors.New("it holds text that is not UTF-8, which JSON cannot carry; print it as YAML")
	case tree.Masked:
		out.WriteString(`{"` + tree.Masked + `":"secret"}`)
		return nil
	case "!!bool", "!!int", "!!null":
		out.WriteString(n.Value)
		return nil
	}
	brackets, separators := "[]", ",,"
	if n.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out.WriteByte(brackets[0])
	for i, item := range n.Content {
		if i > 0 {
			out.WriteByte(separators[i%2])
		}
		if err := appendJSON(out, item); err != nil {
			return err
		}
	}
	return out.WriteByte(brackets[1])
}
