package tree

import (
	"encoding/base64"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Masked is the tag that stands for a secret in rendered YAML, and the key that does in JSON.
const Masked = "!masked"

const maskedAdvice = "this value was masked by render (!masked); render again with --show-secrets, or put the real value here"

// converter turns the library's nodes into ours.
type converter struct {
	*usage
	source   *Source
	anchors  map[*yaml.Node]anchor
	problems []ProblemError
	// weight is the size of the input so far, and deepest is its depth. Both are measured
	// as if its aliases were written out.
	weight, deepest int
	stopped         bool
}

type anchor struct {
	node           *Node
	weight, height int
}

func (c *converter) document(root *yaml.Node) *Node {
	if asJSON := isJSONStyle(root); asJSON != c.source.JSON {
		c.source = &Source{Name: c.source.Name, Base: c.source.Base, JSON: asJSON}
	}
	return c.convert(root, 1)
}

// isJSONStyle recognises JSON that only YAML can read, as after --- or with a last comma.
func isJSONStyle(root *yaml.Node) bool {
	return root.Kind == yaml.MappingNode && root.Style == yaml.FlowStyle && len(root.Content) > 0 && root.Content[0].Style == yaml.DoubleQuotedStyle
}

func (c *converter) convert(from *yaml.Node, depth int) *Node {
	n := &Node{Source: c.source, Line: int32(from.Line), Column: int32(from.Column), Anchored: from.Anchor != ""}
	if c.values.Add(1) > maxValues || from.Kind == yaml.SequenceNode && len(from.Content) > maxItems {
		return c.stop(n, tooManyItems)
	}
	if depth > MaxDepth && from.Kind != yaml.ScalarNode && from.Kind != yaml.AliasNode {
		return c.stop(n, tooDeep)
	}
	if from.Kind == yaml.AliasNode {
		return c.alias(from, n, depth)
	}
	weightBefore, deepestBefore := c.weight, c.deepest
	c.weight, c.deepest = c.weight+valueWeight+len(from.Value), depth-1
	if from.Kind == yaml.ScalarNode {
		n.Kind, n.Text, n.Bare = Scalar, from.Value, from.Style == 0
	} else {
		c.collection(from, n, depth)
	}
	c.applyTag(from, n)
	if n.Anchored {
		c.anchors[from] = anchor{n, c.weight - weightBefore, c.deepest - (depth - 1)}
	}
	c.deepest = max(c.deepest, deepestBefore)
	return n
}

func (c *converter) alias(from *yaml.Node, n *Node, depth int) *Node {
	target, complete := c.anchors[from.Alias]
	if !complete {
		return c.refuse(n, "an alias cannot stand inside its own anchor")
	}
	c.weight += target.weight
	c.deepest = max(c.deepest, depth-1+target.height)
	switch {
	case c.expanded.Add(int64(target.weight)) > MaxSize:
		return c.stop(n, tooExpanded)
	case c.deepest > MaxDepth:
		return c.stop(n, tooDeep)
	}
	return target.node
}

func (c *converter) collection(from *yaml.Node, n *Node, depth int) {
	c.deepest = depth
	n.Kind, n.Bare, n.Items = List, from.Style&yaml.FlowStyle != 0, make([]*Node, len(from.Content))
	for i, item := range from.Content {
		if n.Items[i] = c.convert(item, depth+1); c.stopped {
			return
		}
	}
	// Let the garbage collector free the library's nodes while ours are being made.
	from.Content = nil
	if from.Kind == yaml.MappingNode {
		n.Kind = Map
		c.resolveKeys(n)
	}
}

// resolveKeys checks a map's keys and takes in the maps that its << keys name.
func (c *converter) resolveKeys(n *Node) {
	var merged []*Node
	own := n.Items[:0]
	for key, value := range n.Pairs() {
		switch {
		case key.Kind == List || key.Kind == Map:
			c.refuse(n, "a key must be a single value; put text that starts with { or [ in quotes, and write variables as ${name}")
			return
		case key.Bare && key.Text == "<<" && value.Kind == List:
			merged = append(merged, value.Items...)
		case key.Bare && key.Text == "<<":
			merged = append(merged, value)
		default:
			own = append(own, key, value)
		}
	}
	n.Items = withoutDuplicates(own, &c.problems)
	if merged == nil {
		return
	}
	for _, other := range merged {
		if other.Kind != Map && other.Kind != Invalid {
			c.problems = append(c.problems, n.problem("the merge key << takes a map or a list of maps, not %s", other.Kind))
		}
	}
	// A template shows the order of keys. As in Ansible, that is from the weakest map to the strongest, which is n itself.
	var items []*Node
	places := map[string]int{}
	for _, from := range slices.Backward(append([]*Node{n}, merged...)) {
		for key, value := range from.Pairs() {
			if i, known := places[key.Text]; known {
				items[i], items[i+1] = key, value
			} else {
				places[key.Text], items = len(items), append(items, key, value)
			}
		}
	}
	n.Items = items
}

func (c *converter) applyTag(from *yaml.Node, n *Node) {
	switch from.Tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!timestamp", "!!merge", "!!map", "!!seq":
	case "!!null":
		n.Kind, n.Items = Null, nil
	case "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Text), ""))
		if n.Text = string(decoded); err != nil {
			c.refuse(n, "a !!binary value must be base64")
		}
	case Masked:
		c.refuse(n, maskedAdvice)
	default:
		c.refuse(n, "YAML tags are not supported; put text that starts with ! in quotes")
	}
}

func (c *converter) refuse(n *Node, message string) *Node {
	n.Kind, n.Items, n.Text = Invalid, nil, ""
	c.problems = append(c.problems, n.problem("%s", message))
	return n
}

func (c *converter) stop(n *Node, message string) *Node {
	c.stopped = true
	return c.refuse(n, message)
}
