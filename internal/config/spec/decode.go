package spec

import (
	"reflect"
	"slices"

	"nodectl/internal/config/jinja"
	"nodectl/internal/config/spec/tree"
)

// decoder fills structs from nodes by their tags. It takes all the nodes that
// the documents give for one value together, and that is how they are merged.
type decoder struct {
	format             *Format
	problems, warnings findings
	variables          variables
	templates          jinja.Engine
	// role returns node.role.
	role func() string
	// usedSecret is set once a secret has gone into the text of the entry that is being decoded.
	usedSecret bool
	// repeats counts the entries that forEach has made.
	repeats int
	// fromKops holds the nodes of kops Cluster files, which nodectl documents override.
	fromKops map[*tree.Node]bool
	// entries counts what will become tasks.
	entries int
	// included counts the bytes that a Butane config has had read or unpacked.
	included  int64
	readFiles bool
	// children counts the Ignition configs that others have named.
	children int
	// outside are the sources that are named by a relative path which leaves the document's folder.
	outside []string
	// varsLost is set if a whole file or a whole `vars` section could not be read.
	varsLost bool
}

// scope is what a value inherits from those around it.
type scope struct {
	*field
	// lenient ignores unknown keys, and tolerant warns about them.
	lenient, tolerant bool
	// literal is for other formats, in which ${ means nothing.
	literal bool
	// camelCase is for Ignition, whose keys are Butane's in camel case.
	camelCase bool
	// expand is the entry's `expand`, if given.
	expand *tree.Node
	// dormant is set in an entry that `when` rules out. Such an entry is still checked.
	dormant bool
	// mayLackVariables is set where the nodes that an entry is meant for may have variables that this one lacks.
	mayLackVariables bool
	// canConceal is set in an entry whose text can be marked as secret.
	canConceal bool
	// unshown is set in a value that appears in no output, such as a condition.
	unshown bool
}

func (d *decoder) decode(nodes []*tree.Node, into reflect.Value, s scope) {
	if nodes = present(nodes); len(nodes) == 0 || d.problems.overflow {
		return
	}
	switch kind := into.Kind(); {
	case into.Type() == reflect.TypeFor[*tree.Node]():
		into.Set(reflect.ValueOf(nodes[0]))
	case into.Type() == reflect.TypeFor[Object]():
		into.Set(reflect.ValueOf(d.object(nodes[0], s)))
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(nodes, into.Elem(), s)
	case kind == reflect.Struct && !isShorthand(nodes, into):
		if nodes = d.maps(nodes, s); len(nodes) > 0 {
			d.decodeStruct(nodes, into, s)
		}
	case kind == reflect.Map:
		d.decodeMap(d.maps(nodes, s), into, s)
	case s.is(pairs):
		d.decodePairs(d.maps(d.namedMaps(nodes, s), s), into, s)
	case into.Type() == reflect.TypeFor[Command]():
		into.Set(reflect.ValueOf(d.command(nodes[0], s)))
	case kind == reflect.Slice:
		d.decodeList(d.overriding(nodes), into, s)
	default:
		d.decodeOnce(d.overriding(nodes), into, s)
	}
}

// present drops nulls, and values whose problem has been reported.
func present(nodes []*tree.Node) []*tree.Node {
	absent := func(n *tree.Node) bool { return n == nil || n.Kind == tree.Null || n.Kind == tree.Invalid }
	if !slices.ContainsFunc(nodes, absent) {
		return nodes
	}
	return slices.DeleteFunc(slices.Clone(nodes), absent)
}

func isShorthand(nodes []*tree.Node, into reflect.Value) bool {
	_, short := into.Addr().Interface().(shorthand)
	return short && (nodes[0].Kind == tree.Scalar || len(layoutOf(into.Type()).fields) == 0)
}

// overriding drops what kops files say, if a nodectl document gives the value too.
func (d *decoder) overriding(nodes []*tree.Node) []*tree.Node {
	if len(nodes) == 1 {
		return nodes
	}
	if own := slices.DeleteFunc(slices.Clone(nodes), func(n *tree.Node) bool { return d.fromKops[n] }); len(own) > 0 {
		return own
	}
	return nodes
}

// maps returns those of the nodes that are maps, and reports the others.
func (d *decoder) maps(nodes []*tree.Node, s scope) []*tree.Node {
	if len(nodes) == 1 && nodes[0].Kind == tree.Map {
		return nodes
	}
	var maps []*tree.Node
	for _, n := range nodes {
		if n.Kind == tree.Map {
			maps = append(maps, n)
		} else {
			d.problems.at(n, "%s: expected `key: value` lines, found %s", s.key, n.Kind)
		}
	}
	return maps
}

// decodeOnce decodes a single value, on which all documents must agree.
func (d *decoder) decodeOnce(nodes []*tree.Node, into reflect.Value, s scope) {
	valid := d.decodeScalar(nodes[0], into, s)
	for _, n := range nodes[1:] {
		again := reflect.New(into.Type()).Elem()
		if d.decodeScalar(n, again, s) && valid && !alike(into, again) {
			d.problems.at(n, "%s is declared differently here and at %s; remove one", s.key, positionOf(nodes[0]))
		}
	}
}

func (d *decoder) decodeMap(nodes []*tree.Node, into reflect.Value, s scope) {
	into.Set(reflect.MakeMap(into.Type()))
	d.eachPair(nodes, into.Type().Elem(), s, func(key *tree.Node, value reflect.Value) {
		into.SetMapIndex(reflect.ValueOf(key.Text).Convert(into.Type().Key()), value)
	})
}

func (d *decoder) decodePairs(nodes []*tree.Node, into reflect.Value, s scope) {
	var all []Sysctl
	d.eachPair(nodes, reflect.TypeFor[string](), s, func(key *tree.Node, value reflect.Value) {
		sysctl := Sysctl{At: positionOf(key), Key: key.Text, Value: value.String()}
		d.problems.add(sysctl.At, sysctl.Check())
		all = append(all, sysctl)
		d.entries++
	})
	into.Set(reflect.ValueOf(all))
}

// eachPair decodes the values of maps, in the order of their keys.
func (d *decoder) eachPair(nodes []*tree.Node, t reflect.Type, s scope, take func(key *tree.Node, value reflect.Value)) {
	keys, values := groupByKey(nodes)
	for _, key := range keys {
		named, given := *s.field, values[key.Text]
		named.key, named.traits = s.key+"."+key.Text, s.traits&^(pairs|required)
		inner, value, before := s, reflect.New(t).Elem(), d.problems.count
		inner.field = &named
		if first := given[0]; first.Kind == tree.Null && t.Kind() != reflect.Pointer && t.Kind() != reflect.Struct {
			d.problems.at(key, `%q has no value; write "" for empty text, and put text that starts with # in quotes`, named.key)
		}
		if d.decode(given, value, inner); d.problems.count == before && given[0].Kind != tree.Invalid {
			take(key, value)
		}
	}
}
