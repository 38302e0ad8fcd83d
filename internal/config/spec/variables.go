package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// variables hold the values that ${name}, `when`, forEach and templates use.
type variables struct {
	Options
	definitions map[string][]definition
	// dotted lists the names with a dot by their first part. Such a variable is also a part of the one that is named so.
	dotted map[string][]string
	// unreadable holds the names whose declaration has a problem.
	unreadable map[string]bool
	// item is the present value of a forEach.
	item *tree.Node

	// known holds the values worked out so far, and sampled those for entries that `when` rules out.
	known, sampled map[string]*tree.Node
	// pending is the chain of variables being worked out.
	pending []string
	used    map[string]bool
	// grown is how many bytes variables, forEach and templates have added.
	grown int
}

func newVariables(options Options) variables {
	return variables{
		Options: options, definitions: map[string][]definition{}, dotted: map[string][]string{}, unreadable: map[string]bool{},
		known: map[string]*tree.Node{}, sampled: map[string]*tree.Node{}, used: map[string]bool{},
	}
}

func isVariableName(name string) bool { return madeOf(name, "_-.") && len(name) <= 128 }

func (v *variables) names() []string { return slices.Sorted(maps.Keys(v.definitions)) }

// withItem sets `item`. The caller defers the result.
func (v *variables) withItem(item *tree.Node) (restore func()) {
	outer := v.item
	v.item = item
	return func() { v.item = outer }
}

var (
	errUnknownVariable = errors.New("unknown variable")
	// errUnreadableVariable is never shown, since the problem is reported at the declaration.
	errUnreadableVariable = errors.New("the variable's declaration has a problem")
)

// value returns a variable, or a part of one such as db.port, with all ${name} in it expanded.
func (v *variables) value(name string, dormant bool) (*tree.Node, error) {
	found, err := v.lookup(name, dormant)
	if found == nil && err == nil {
		err = v.unknown(name)
	}
	return found, err
}

// lookup is value, but returns nil for a name that is not defined.
func (v *variables) lookup(name string, dormant bool) (found *tree.Node, err error) {
	v.used[name] = true
	if parts := strings.Split(name, "."); parts[0] == "item" && v.item != nil && len(v.pending) == 0 {
		found = v.item
		for _, key := range parts[1:] {
			found = partOf(found, key)
		}
		return found, nil
	}
	cache := v.known
	if dormant {
		cache = v.sampled
	}
	switch {
	case cache[name] != nil:
		return cache[name], nil
	case slices.Contains(v.pending, name):
		return nil, fmt.Errorf("variable %s is defined by itself: %s -> %s", name, strings.Join(v.pending, " -> "), name)
	case len(v.pending) == tree.MaxDepth:
		return nil, errors.New("variables are nested more than 64 deep, which is the limit")
	case isFact(name):
		found, err = v.fact(name, dormant)
	default:
		v.pending = append(v.pending, name)
		found, err = v.declared(name, dormant)
		v.pending = v.pending[:len(v.pending)-1]
	}
	if err != nil {
		return nil, err
	}
	cache[name] = found
	return found, nil
}

// winning returns the definition of a name that counts. It has no value if there is none.
func (v *variables) winning(name string, dormant bool) definition {
	all := v.definitions[name]
	if len(all) == 0 || !dormant && all[len(all)-1].layer == ruledOutLayer {
		return definition{}
	}
	return all[len(all)-1]
}

// declared looks for a.b.c as that name, as c in a.b, and as b.c in a. The highest layer that has it wins.
func (v *variables) declared(name string, dormant bool) (*tree.Node, error) {
	parts := strings.Split(name, ".")
	for l := flagsLayer; l >= ruledOutLayer; l-- {
		for length := len(parts); length > 0; length-- {
			holder := strings.Join(parts[:length], ".")
			if v.unreadable[holder] && l < flagsLayer {
				return nil, errUnreadableVariable
			}
			if written := v.winning(holder, dormant); written.value != nil && written.layer == l {
				found, err := v.follow(written.value, parts[length:], dormant)
				if err != nil {
					return nil, err
				}
				if found != nil {
					return v.withDottedParts(name, found, dormant)
				}
			}
		}
	}
	return nil, nil
}

// follow expands only the part that is asked for, so that one key of a map may name another.
func (v *variables) follow(n *tree.Node, keys []string, dormant bool) (*tree.Node, error) {
	for i, key := range keys {
		if other, isReference := referenceIn(n); isReference {
			return v.lookup(other+"."+strings.Join(keys[i:], "."), dormant)
		}
		if n = partOf(n, key); n == nil {
			return nil, nil
		}
	}
	return v.expandValue(n, dormant)
}

// partOf returns nil unless n is a map with that key, or a list with that index.
func partOf(n *tree.Node, key string) *tree.Node {
	if i := placeIn(n, key); i >= 0 {
		return n.Items[i]
	}
	return nil
}

func placeIn(n *tree.Node, key string) int {
	if n == nil {
		return -1
	}
	if i, err := strconv.Atoi(key); n.Kind == tree.List && err == nil && i >= 0 && i < len(n.Items) {
		return i
	}
	for i := 0; n.Kind == tree.Map && i < len(n.Items); i += 2 {
		if n.Items[i].Text == key {
			return i + 1
		}
	}
	return -1
}

// withDottedParts lets `--set db.port=1` show in the whole of db too.
func (v *variables) withDottedParts(name string, whole *tree.Node, dormant bool) (*tree.Node, error) {
	if whole.Kind != tree.Map && whole.Kind != tree.List {
		return whole, nil
	}
	first, _, _ := strings.Cut(name, ".")
	for _, other := range slices.Sorted(slices.Values(v.dotted[first])) {
		path, isPart := strings.CutPrefix(other, name+".")
		if !isPart || v.winning(other, dormant).value == nil {
			continue
		}
		part, err := v.value(other, dormant)
		if err == nil {
			err = v.grow(8 * len(whole.Items))
		}
		if err != nil {
			return nil, err
		}
		if whole = withPart(whole, strings.Split(path, "."), part); whole == nil {
			return nil, fmt.Errorf("%s is set, but %s has no place for it", other, name)
		}
	}
	return whole, nil
}

// withPart returns a copy of a map or a list with one part set, or nil if it cannot have that part.
func withPart(whole *tree.Node, keys []string, part *tree.Node) *tree.Node {
	if len(keys) == 0 {
		return part
	}
	changed, i := *whole, placeIn(whole, keys[0])
	changed.Items = slices.Clone(whole.Items)
	if i < 0 && whole.Kind == tree.Map {
		changed.Items = append(changed.Items, scalarAt(whole, keys[0]), &tree.Node{Kind: tree.Map, Source: whole.Source})
		i = len(changed.Items) - 1
	}
	if i < 0 {
		return nil
	}
	if changed.Items[i] = withPart(changed.Items[i], keys[1:], part); changed.Items[i] == nil {
		return nil
	}
	return &changed
}

func scalarAt(place *tree.Node, text string) *tree.Node {
	return &tree.Node{Kind: tree.Scalar, Text: text, Source: place.Source, Line: place.Line, Column: place.Column}
}

func (v *variables) unknown(name string) error {
	known := slices.Concat(v.names(), factNames())
	if meant := nearest(name, slices.DeleteFunc(known[:min(len(known), 1000)], func(other string) bool { return other == name })); meant != "" {
		return fmt.Errorf("%w ${%s}; did you mean ${%s}?", errUnknownVariable, name, meant)
	}
	switch first, _, _ := strings.Cut(name, "."); {
	case v.definitions[name] != nil:
		return fmt.Errorf("%w ${%s}; only a document that `when` rules out declares it, so give it a value in defaults", errUnknownVariable, name)
	case first == "item" && v.item == nil:
		return fmt.Errorf("%w ${%s}; it needs forEach in the same entry", errUnknownVariable, name)
	case first == "item":
		return fmt.Errorf("%w ${%s}; the item at %s has no such key", errUnknownVariable, name, positionOf(v.item))
	}
	return fmt.Errorf("%w ${%s}; declare it in vars or with --set, or write $${ for a literal ${", errUnknownVariable, name)
}
