package spec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

func groupByKey(maps []*tree.Node) (keys []*tree.Node, values map[string][]*tree.Node) {
	values = map[string][]*tree.Node{}
	for _, n := range maps {
		for key, value := range n.Pairs() {
			if values[key.Text] == nil {
				keys = append(keys, key)
			}
			values[key.Text] = append(values[key.Text], value)
		}
	}
	slices.SortFunc(keys, func(a, b *tree.Node) int { return cmp.Compare(a.Text, b.Text) })
	return keys, values
}

// valuesOf returns what the maps hold under a key, nulls included.
func valuesOf(maps []*tree.Node, key string) (values []*tree.Node) {
	for _, n := range maps {
		for i := 0; i < len(n.Items); i += 2 {
			if n.Items[i].Text != key {
				continue
			}
			if len(maps) == 1 {
				return n.Items[i+1 : i+2]
			}
			values = append(values, n.Items[i+1])
		}
	}
	return values
}

func (d *decoder) decodeStruct(nodes []*tree.Node, into reflect.Value, s scope) {
	l, before := layoutOf(into.Type()), d.problems.count
	if s.camelCase {
		l = l.camelCased()
	}
	if len(nodes) > 1 {
		// A position must point at the value that is used.
		var own, kops []*tree.Node
		for _, n := range nodes {
			if d.fromKops[n] {
				kops = append(kops, n)
			} else {
				own = append(own, n)
			}
		}
		nodes = slices.Concat(own, kops)
	}
	at := positionOfAll(nodes)
	if l.at != nil {
		l.setPosition(into, at)
	}
	pointer := into.Addr().Interface()
	if addons, ok := pointer.(*Addons); ok && d.addonsAreElsewhere(nodes, s) {
		addons.Elsewhere = true
		return
	}
	s.lenient = s.lenient || s.is(lenient)
	if l.byKey["expand"] != nil {
		s.expand = at.find("expand")
	}
	concealable, canConceal := pointer.(secretive)
	if s.canConceal = canConceal; canConceal {
		d.usedSecret = false
	}
	misspelt := d.checkKeys(nodes, l, s)
	if s.tolerant {
		// An unknown key is only a warning here, so a required key must still be reported as missing.
		misspelt = nil
	}
	chosen := nodes
	if s.is(choice) {
		chosen = d.overriding(nodes)
	}
	for _, f := range l.fields {
		values := valuesOf(nodes, f.key)
		if values == nil && !f.is(required) {
			continue
		}
		inner := s
		inner.field = f
		switch given := slices.ContainsFunc(values, func(n *tree.Node) bool { return n.Kind != tree.Null }); {
		case f.is(ahead):
		case !given && f.is(required) && !slices.Contains(misspelt, f.key):
			d.problems.at(nodes[0], "%s: %s is missing", cmp.Or(s.key, "the document"), f.key)
		case !given && len(values) > 0:
			d.checkNull(values[0], f)
		case given && f.is(unimplemented):
			d.refuseUnsupported(values[0], s, f)
		case given && (!s.is(choice) || valuesOf(chosen, f.key) != nil):
			d.decode(values, into.FieldByIndex(f.index), inner)
		}
	}
	if entry, ok := pointer.(templated); ok && !s.dormant {
		d.renderTemplate(entry, at)
	}
	if canConceal && d.usedSecret {
		concealable.conceal()
	}
	d.check(into, at, before)
}

// check runs a type's own checks. A field that could not be decoded is unset, which would
// make them fail too. So after such a problem, only findings about other fields are kept.
func (d *decoder) check(value reflect.Value, at Position, problemsBefore int) {
	var found findings
	pointer := value.Addr().Interface()
	if e, ok := pointer.(hasEntry); ok {
		found.add(at, d.format.checkEntry(e.entry()))
	}
	if c, ok := pointer.(checker); ok {
		found.add(at, c.Check())
	}
	damaged := d.problems.count > problemsBefore
	if w, ok := pointer.(warner); ok && !damaged {
		d.warnings.add(at, w.Warn())
	}
	earlier := d.problems.list
	for _, problem := range found.list {
		samePlace := func(other *ProblemError) bool { return other.At.samePlace(problem.At) }
		if slices.ContainsFunc(earlier, samePlace) || damaged && problem.At.samePlace(at) {
			d.problems.count++
			continue
		}
		d.problems.add(at, problem)
	}
}

func (p Position) samePlace(other Position) bool {
	return p.File == other.File && p.Line == other.Line && p.Column == other.Column
}

// checkNull refuses a key without a value, such as `content:`, if leaving it out does not mean empty text.
func (d *decoder) checkNull(null *tree.Node, f *field) {
	if f.is(expandable) && f.typ.Kind() == reflect.Pointer && !null.Source.JSON {
		d.problems.at(null, `%s has no value; write "" for empty text, and put text that starts with # in quotes or under |`, f.key)
	}
}

func (d *decoder) refuseUnsupported(n *tree.Node, s scope, f *field) {
	if isOff(n) || n.Kind != tree.Scalar && len(n.Items) == 0 {
		return
	}
	d.problems.at(n, "%s is not supported: %s", strings.TrimPrefix(s.key+"."+f.key, "."), f.doc)
}

var errUnknownKey = errors.New("unknown key")

// checkKeys reports unknown keys, and returns the keys that they probably stand for.
func (d *decoder) checkKeys(nodes []*tree.Node, l *layout, s scope) (misspelt []string) {
	for _, n := range nodes {
		if s.lenient || d.fromKops[n] {
			continue
		}
		for key, value := range n.Pairs() {
			if l.byKey[key.Text] != nil || key.Kind == tree.Invalid || holdsAnchors(key, value) || d.problems.overflow {
				continue
			}
			if key.Text == schemaKey && l.byKey["apiVersion"] != nil {
				continue
			}
			meant := l.meant(key.Text)
			advice := adviseOnKey(key, meant, l)
			switch {
			case meant == "" && value.Kind == tree.Null && value.Text == "" && n.Bare && !n.Source.JSON:
				// This is the rest of a value, which may be secret.
				d.problems.at(key, "a key without a value; inside { }, put text that holds a comma in quotes, and a space after each colon")
			case s.tolerant:
				d.warnings.at(key, "unknown key %.60q is ignored; %s", key.Text, advice)
			default:
				d.problems.at(key, "%w %.60q; %s", errUnknownKey, key.Text, advice)
			}
			misspelt = append(misspelt, meant)
		}
	}
	return misspelt
}

// holdsAnchors recognises an x- key, which is a place to define anchors and nothing more.
func holdsAnchors(key, value *tree.Node) bool {
	return strings.HasPrefix(key.Text, "x-") && (value.Anchored || slices.ContainsFunc(value.Items, func(n *tree.Node) bool { return n.Anchored }))
}

func adviseOnKey(key *tree.Node, meant string, l *layout) string {
	switch {
	case strings.ContainsAny(key.Text, invisible):
		return "it holds a no-break or invisible space, so type the line again"
	case meant != "" && strings.EqualFold(meant, key.Text):
		return `keys are case-sensitive: did you mean "` + meant + `"?`
	case meant != "":
		return `did you mean "` + meant + `"?`
	case len(l.fields) == 0:
		return "no keys belong here"
	}
	return "expected " + either(l.keys())
}
