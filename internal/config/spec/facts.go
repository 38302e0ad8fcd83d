package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// sampleFacts are used in entries that `when` rules out, so that checking those asks the node nothing.
var sampleFacts = map[string]string{
	"node.hostname": "node", "node.arch": "amd64", "node.ip": "192.0.2.1",
	"node.os": "debian", "node.osLike": "debian", "node.osVersion": "12", "node.osCodename": "bookworm",
	"node.kernel": "6.1.0", "node.cpus": "2", "node.memoryMiB": "4096",
}

func isFact(name string) bool { return sampleFacts[name] != "" }

func factNames() []string { return slices.Sorted(maps.Keys(sampleFacts)) }

func factsAdvice() string { return "the facts are " + strings.Join(factNames(), ", ") }

func (v *variables) fact(name string, dormant bool) (*tree.Node, error) {
	// A template takes a value without quotes for a number.
	n := &tree.Node{Kind: tree.Scalar, Bare: name == "node.cpus" || name == "node.memoryMiB", Source: &tree.Source{Literal: true, Verbatim: true}}
	var err error
	switch given := v.winning(name, false).value; {
	case given != nil && given.Kind != tree.Scalar:
		err = fmt.Errorf("%s is given as %s at %s; a fact is a single value", name, given.Kind, positionOf(given))
	case given != nil:
		n.Text, n.Source = given.Text, given.Source
	case dormant:
		n.Text = sampleFacts[name]
	case v.Fact == nil:
		err = fmt.Errorf("%s is not known here; give it with --set %s=VALUE", name, name)
	default:
		n.Text, err = v.Fact(name)
	}
	return n, err
}
