// Package tree parses YAML and JSON into plain nodes that know their place.
// Aliases and merge keys are resolved, and scalars stay as they were typed.
package tree

import (
	"fmt"
	"iter"
)

const (
	// MaxSize bounds an input, and what its aliases expand to.
	MaxSize = 64 << 20
	// MaxDepth bounds nesting.
	MaxDepth = 64
)

// Kind is a node's shape.
type Kind uint8

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
	// Invalid stands for a value whose problem has been reported.
	Invalid
	// Packed is a map that has been decoded already. See Node.Pack.
	Packed
)

func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a map", "an invalid value", "a map"}[k]
}

// Source is where nodes came from.
type Source struct {
	// Name is for messages, and Base is what relative paths resolve against.
	Name, Base string
	JSON       bool
	// Literal says that ${name} does not expand in the text, or has been expanded already.
	Literal bool
	// Verbatim says that a template does not render the Jinja in the text.
	Verbatim bool
	// Secret, if set, names where a part of the text came from that must never be shown.
	Secret string
}

// Node is one value. An alias shares its anchor's node, so nodes are not to be changed.
type Node struct {
	Text string
	// Items are a list's values, or a map's keys and values in turn.
	Items        []*Node
	Source       *Source
	Line, Column int32
	Kind         Kind
	// Bare says that a scalar had no quotes, or that a list or map had brackets.
	Bare     bool
	Anchored bool
}

// Pairs yields a map's keys and values, and nothing for any other node.
func (n *Node) Pairs() iter.Seq2[*Node, *Node] {
	return func(yield func(key, value *Node) bool) {
		if n == nil || n.Kind != Map {
			return
		}
		for i := 0; i < len(n.Items); i += 2 {
			if !yield(n.Items[i], n.Items[i+1]) {
				return
			}
		}
	}
}

// Get follows keys through maps. It returns nil where there is no such value, or a null.
func (n *Node) Get(keys ...string) *Node {
	if len(keys) == 0 {
		return n
	}
	for i := 0; n != nil && n.Kind == Map && i < len(n.Items); i += 2 {
		if value := n.Items[i+1]; n.Items[i].Text == keys[0] && value.Kind != Null {
			return value.Get(keys[1:]...)
		}
	}
	return nil
}

// TextAt is the text that Get finds, or empty.
func (n *Node) TextAt(keys ...string) string {
	if found := n.Get(keys...); found != nil {
		return found.Text
	}
	return ""
}

// ProblemError is something wrong with an input's syntax. It never quotes a value.
type ProblemError struct {
	Line, Column int
	Message      string
}

func (n *Node) problem(format string, args ...any) ProblemError {
	return ProblemError{int(n.Line), int(n.Column), fmt.Sprintf(format, args...)}
}

// withoutDuplicates drops and reports the keys of a map that are given again.
func withoutDuplicates(items []*Node, problems *[]ProblemError) []*Node {
	kept, first := items[:0], map[string]*Node{}
	for i := 0; i < len(items); i += 2 {
		key := items[i]
		if earlier := first[key.Text]; earlier != nil {
			*problems = append(*problems, key.problem("duplicate key %.60q, first given on line %d; remove one, or put --- between documents", key.Text, earlier.Line))
			continue
		}
		first[key.Text], kept = key, append(kept, key, items[i+1])
	}
	return kept
}
