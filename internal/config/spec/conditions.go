package spec

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// Conditions are the keys that every entry of a list takes. They are unset once read.
type Conditions struct {
	When    *When      `yaml:"when" spec:"ahead" doc:"Limits the entry to the nodes that match every key given."`
	ForEach *tree.Node `yaml:"forEach" spec:"ahead" alias:"loop,with_items,for_each" doc:"Repeats the entry, with ${item} set to each item of a list or a map. Give a variable's name, or a list."`
}

func (d *decoder) isConditional(entry *tree.Node, s scope) bool {
	return !s.literal && entry.Kind == tree.Map && (partOf(entry, "when") != nil || partOf(entry, "forEach") != nil) && !d.fromKops[entry]
}

// appendConditional adds an entry once for each item of its forEach that its `when` holds for.
func (d *decoder) appendConditional(entry *tree.Node, list reflect.Value, s scope) {
	when, forEach, t := entry.Get("when"), partOf(entry, "forEach"), list.Type().Elem()
	plain, before := withoutConditions(entry, t), list.Len()
	isPerItem := forEach != nil && when != nil && holdsText(when, "item")
	switch {
	case when != nil && !isPerItem && !d.holds(when, s), s.dormant:
	case forEach == nil:
		d.appendItem(plain, list, s)
	default:
		for _, item := range d.itemsToRepeat(forEach, sizeOf(plain)) {
			restore := d.variables.withItem(item)
			if !isPerItem || d.holds(when, s) {
				d.appendItem(plain, list, s)
			}
			restore()
		}
	}
	if list.Len() == before {
		s.mayLackVariables = s.mayLackVariables || forEach != nil || when != nil && (holdsText(when, "vars") || holdsText(when, "labels"))
		d.decodeDormant(plain, reflect.New(t).Elem(), s)
	}
}

func holdsText(n *tree.Node, text string) bool {
	return strings.Contains(n.Text, text) || slices.ContainsFunc(n.Items, func(item *tree.Node) bool { return holdsText(item, text) })
}

// isNamedByText is true of the entries that are written as a name alone and have no key for it, such as kernel modules.
func isNamedByText(t reflect.Type) bool {
	return t == reflect.TypeFor[Named]() || t == reflect.TypeFor[Image]()
}

func withoutConditions(entry *tree.Node, t reflect.Type) *tree.Node {
	plain := *entry
	plain.Items = nil
	for key, value := range entry.Pairs() {
		if key.Text != "when" && key.Text != "forEach" {
			plain.Items = append(plain.Items, key, value)
		}
	}
	if name := plain.Get("name"); name != nil && len(plain.Items) == 2 && isNamedByText(t) {
		return name
	}
	return &plain
}

// itemsToRepeat returns the items of a forEach. Those of a map each have a key and a value.
func (d *decoder) itemsToRepeat(forEach *tree.Node, entrySize int) []*tree.Node {
	all, err := d.variables.expandValue(forEach, false)
	if forEach.Kind == tree.Scalar && isVariableName(forEach.Text) {
		all, err = d.variables.value(forEach.Text, false)
	}
	if err == nil && all.Kind != tree.List && all.Kind != tree.Map {
		err = errors.New("expected a list or a map, or the name of a variable that holds one, but found " + all.Kind.String())
		if _, isSet := d.variables.Set[strings.Trim(forEach.Text, "${}")]; isSet {
			err = errors.New("--set gives only text; give the list in a --vars file")
		}
	}
	if err != nil {
		d.problems.at(forEach, "forEach: %w", err)
		return nil
	}
	items := all.Items
	if all.Kind == tree.Map {
		items = nil
		for key, value := range all.Pairs() {
			item := *key
			item.Kind, item.Text, item.Items = tree.Map, "", []*tree.Node{scalarAt(forEach, "key"), key, scalarAt(forEach, "value"), value}
			items = append(items, &item)
		}
	}
	if d.repeats += len(items); d.repeats > MaxTasks {
		err = errors.New(tooManyTasks)
	} else {
		err = d.variables.grow(len(items) * entrySize)
	}
	if err != nil {
		d.problems.at(forEach, "forEach: %w", err)
		return nil
	}
	return items
}

// decodeDormant checks what is ruled out, so that a mistake in it shows on every node.
// If it uses variables that only other nodes have, nothing but its keys can be checked here.
func (d *decoder) decodeDormant(n *tree.Node, scratch reflect.Value, s scope) {
	s.dormant = true
	if !s.mayLackVariables {
		d.decode([]*tree.Node{n}, scratch, s)
		return
	}
	outer := d.problems
	d.problems = findings{}
	d.decode([]*tree.Node{n}, scratch, s)
	found := d.problems.list
	d.problems = outer
	lacksVariables := slices.ContainsFunc(found, func(p *ProblemError) bool { return errors.Is(p, errUnknownVariable) })
	for _, problem := range found {
		if !lacksVariables || errors.Is(problem, errUnknownKey) {
			d.problems.add(problem.At, problem)
		}
	}
}
