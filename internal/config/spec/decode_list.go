package spec

import (
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// itemsOf returns a list's items. A single value stands for a list of one.
func itemsOf(n *tree.Node) []*tree.Node {
	if n.Kind == tree.List {
		return n.Items
	}
	return []*tree.Node{n}
}

func (d *decoder) decodeList(nodes []*tree.Node, into reflect.Value, s scope) {
	t := into.Type().Elem()
	var items []*tree.Node
	for _, n := range nodes {
		switch {
		case t == reflect.TypeFor[Command]() && isFlat(n):
			items = append(items, n)
		case n.Kind != tree.Map || len(n.Items) > 0:
			items = append(items, itemsOf(n)...)
		}
	}
	items = slices.DeleteFunc(d.spliceLists(items, t, s), func(n *tree.Node) bool { return n.Kind == tree.Null })
	if t == reflect.TypeFor[Named]() || t == reflect.TypeFor[Image]() || reflect.PointerTo(t).Implements(reflect.TypeFor[hasEntry]()) {
		if d.entries += len(items); d.entries > MaxTasks {
			return
		}
	}
	into.Grow(len(items))
	var standalone []*tree.Node
	for _, item := range items {
		switch {
		case t == reflect.TypeFor[File]() && standsAlone(item):
			// Each node has the index that its file has.
			standalone = append(append(standalone, make([]*tree.Node, into.Len()-len(standalone))...), item)
			extend(into)
		case t.Kind() == reflect.Struct && d.isConditional(item, s):
			d.appendConditional(item, into, s)
		default:
			d.appendItem(item, into, s)
		}
	}
	if standalone != nil {
		d.decodeStandalone(standalone, into, s)
	}
	// Within one list, a repeated value may be meant, as in arguments.
	if len(nodes) > 1 || t.Kind() == reflect.Struct && layoutOf(t).id != nil {
		d.dropRepeats(into, s.key)
	}
	if into.Len() == 0 {
		into.SetZero()
	}
}

func (d *decoder) appendItem(item *tree.Node, list reflect.Value, s scope) {
	d.decode([]*tree.Node{item}, extend(list), s)
}

// extend adds an unset item to a list, and returns it.
func extend(list reflect.Value) reflect.Value {
	last := list.Len()
	list.Grow(1)
	list.SetLen(last + 1)
	return list.Index(last)
}

// dropRepeats keeps the first of the entries that are alike, and reports those that share only their name.
func (d *decoder) dropRepeats(list reflect.Value, section string) {
	l := &layout{}
	if t := list.Type().Elem(); t.Kind() == reflect.Struct {
		l = layoutOf(t)
	}
	first, kept := make(map[string]int, list.Len()), 0
	for i := range list.Len() {
		entry := list.Index(i)
		var id string
		if l.id != nil {
			id = entry.FieldByIndex(l.id.index).String()
		}
		if shared, ok := reflect.TypeAssert[interface{ mayShareID() bool }](entry.Addr()); ok && shared.mayShareID() {
			id = ""
		}
		named := id != ""
		if !named {
			id = digestOf(entry)
		}
		earlier, repeated := first[id]
		if !repeated {
			if kept < i {
				list.Index(kept).Set(entry)
			}
			first[id], kept = kept, kept+1
		} else if named && !alike(entry, list.Index(earlier)) {
			d.problems.add(Position{}, l.position(entry).Errorf("%s: %s is declared differently here and at %s; remove one, or tell them apart with `when`",
				section, id, l.position(list.Index(earlier))))
		}
	}
	list.SetLen(kept)
}

func (l *layout) position(value reflect.Value) (at Position) {
	if l.at != nil {
		at, _ = reflect.TypeAssert[Position](value.FieldByIndex(l.at))
	}
	return at
}

func (l *layout) setPosition(value reflect.Value, at Position) {
	field, _ := reflect.TypeAssert[*Position](value.FieldByIndex(l.at).Addr())
	*field = at
}

// isFlat says that a list of commands was written as one command.
func isFlat(n *tree.Node) bool {
	return n.Kind == tree.List && len(n.Items) > 0 && !slices.ContainsFunc(n.Items, func(item *tree.Node) bool { return item.Kind == tree.List })
}

// command decodes an argument list. Its program is a path, so variables always expand there.
func (d *decoder) command(n *tree.Node, s scope) Command {
	const advice = "%s: a command is a list of arguments that no shell reads; write [program, argument] or [sh, -c, \"...\"]"
	items := d.spliceLists(itemsOf(n), reflect.TypeFor[string](), s)
	if len(items) == 0 {
		return nil
	}
	program, programScope := *s.field, s
	program.traits |= expanded | oneLine | notEmpty
	programScope.field = &program
	command := make(Command, len(items))
	for i, item := range items {
		switch {
		case item.Kind == tree.Map && len(item.Items) == 0:
			// The placeholder {} without its quotes.
			command[i] = "{}"
		case item.Kind == tree.Null && item.Text != "":
			command[i] = item.Text
		case i == 0:
			command[i], _ = d.text(item, programScope)
		default:
			command[i], _ = d.text(item, s)
		}
		if strings.ContainsRune(command[i], 0) {
			d.problems.at(item, "%s: an argument cannot hold a NUL byte", s.key)
		}
	}
	if strings.Contains(command[0], " ") && (command[0][0] != '/' || n.Kind != tree.List || len(command) == 1 && looksLikeLine(command[0])) {
		d.problems.at(n, advice, s.key)
	}
	return command
}

// looksLikeLine tells `/bin/app --check` from `/opt/my app/run`.
func looksLikeLine(program string) bool {
	words := strings.Fields(program)
	return slices.ContainsFunc(words[1:], func(word string) bool { return word[0] == '-' || word[0] == '/' }) ||
		!strings.Contains(words[len(words)-1], "/")
}
