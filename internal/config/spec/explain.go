package spec

import (
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/config/spec/tree"
)

// Explain prints each variable, and each fact that is in use: its value, where that came from, and what it overrides.
func Explain(w io.Writer, s *Merged, options RenderOptions) error {
	v, root := s.variables, &yaml.Node{Kind: yaml.MappingNode}
	inUse := slices.DeleteFunc(factNames(), func(name string) bool { return v.known[name] == nil })
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(v.names(), inUse)))) {
		origins := v.originsOf(name)
		if origins == nil {
			continue
		}
		entry := &yaml.Node{Kind: yaml.MappingNode}
		if value, err := v.value(name, false); err != nil {
			// The spec is valid, so nothing on this node uses the variable.
			entry.Content = append(entry.Content, textNode("error"), textNode(err.Error()))
		} else {
			entry.Content = append(entry.Content, textNode("value"), renderer{options}.variable(value))
		}
		entry.Content = append(entry.Content, textNode("from"), origins[0])
		if len(origins) > 1 {
			entry.Content = append(entry.Content, textNode("overrides"), &yaml.Node{Kind: yaml.SequenceNode, Content: origins[1:]})
		}
		root.Content = append(root.Content, textNode(name), entry)
	}
	return options.write(w, root)
}

// originsOf lists a variable's definitions, the one that counts first.
func (v *variables) originsOf(name string) (origins []*yaml.Node) {
	for _, given := range slices.Backward(v.definitions[name]) {
		switch {
		case given.layer == flagsLayer && given.value.Source.Secret != "":
			origins = append(origins, textNode("--secret"))
		case given.layer == flagsLayer:
			origins = append(origins, textNode("--set"))
		case given.layer != ruledOutLayer:
			origins = append(origins, textNode(given.layer.String()+" at "+positionOf(given.value).String()))
		}
	}
	if origins == nil && isFact(name) {
		return []*yaml.Node{textNode("the node")}
	}
	return origins
}

func (r renderer) variable(n *tree.Node) *yaml.Node {
	switch {
	case n.Source.Secret != "" && !r.ShowSecrets:
		return r.text("", &field{traits: secret})
	case n.Kind == tree.Null:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
	case n.Kind == tree.Scalar && n.Bare && (n.Text == "true" || n.Text == "false"):
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: n.Text}
	case n.Kind == tree.Scalar && n.Bare && strings.Trim(n.Text, "0123456789") == "" && len(n.Text) < 16 && strings.TrimLeft(n.Text, "0") == n.Text:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: n.Text}
	case n.Kind == tree.Scalar:
		return r.text(n.Text, &field{})
	}
	whole := &yaml.Node{Kind: yaml.SequenceNode}
	if n.Kind == tree.Map {
		whole.Kind = yaml.MappingNode
	}
	for i, item := range n.Items {
		if n.Kind == tree.Map && i%2 == 0 {
			whole.Content = append(whole.Content, textNode(item.Text))
		} else {
			whole.Content = append(whole.Content, r.variable(item))
		}
	}
	return whole
}
