package spec

import (
	"errors"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// layer is where a variable gets a value. The later one wins.
type layer int

const (
	// ruledOutLayer has the variables of documents that `when` rules out. They serve only to check entries.
	ruledOutLayer layer = iota
	defaultsLayer
	varsLayer
	overridesLayer
	filesLayer
	flagsLayer
)

func (l layer) String() string {
	return [...]string{"a document that is ruled out", "defaults", "vars", "overrides", "--vars", "--set"}[l]
}

// VarsFile is a file of --vars.
type VarsFile struct {
	Input
	Secret bool
}

// definition is one value of a variable, as it is written.
type definition struct {
	layer layer
	value *tree.Node
}

// define keeps a variable's definitions in the order of their layers.
func (v *variables) define(name string, l layer, value *tree.Node) {
	if first, _, dotted := strings.Cut(name, "."); dotted && v.definitions[name] == nil {
		v.dotted[first] = append(v.dotted[first], name)
	}
	v.definitions[name] = append(v.definitions[name], definition{l, value})
	slices.SortStableFunc(v.definitions[name], func(a, b definition) int { return int(a.layer - b.layer) })
}

// readFlags defines the variables of --vars and --set.
func (d *decoder) readFlags() {
	for _, file := range d.variables.VarsFiles {
		d.readVarsFile(file)
	}
	for name, value := range d.variables.Set {
		if strings.HasPrefix(name, "node.") && !isFact(name) {
			d.problems.add(Position{}, Position{}.Errorf("--set %.60q: %s", name, factsAdvice()))
		}
		source := &tree.Source{Literal: true, Verbatim: true}
		if slices.Contains(d.variables.SecretNames, name) {
			source.Secret = "--secret " + name
		}
		d.variables.define(name, flagsLayer, &tree.Node{Kind: tree.Scalar, Text: value, Source: source})
	}
}

func (d *decoder) readVarsFile(file VarsFile) {
	parsed := tree.Parse([]Input{file.Input})[0]
	for _, problem := range parsed.Problems {
		if file.Secret {
			// The parser may quote a word of the text.
			problem.Message = "the decrypted text is not valid YAML or JSON here; a value that starts with a symbol needs quotes"
		}
		d.problems.add(Position{File: file.Name, Line: problem.Line, Column: problem.Column}, errors.New(problem.Message))
		d.varsLost = true
	}
	documents := present(parsed.Documents)
	if len(parsed.Documents)+len(parsed.Problems) == 0 {
		d.warnings.add(Position{File: file.Name}, errors.New("the file sets no variables; if that is meant, write {} in it"))
	}
	for _, document := range documents {
		markSource(document, file.Secret)
		if document.TextAt("apiVersion") == APIVersion {
			d.problems.at(document, "this is a spec, which goes with -f; a --vars file holds only `name: value` lines")
		}
	}
	d.readLayer(documents, filesLayer, "--vars")
}

func markSource(n *tree.Node, secret bool) {
	if n.Source.Literal, n.Source.Verbatim = true, secret; secret {
		n.Source.Secret = "a value of " + n.Source.Name
	}
	for _, item := range n.Items {
		markSource(item, secret)
	}
}

// readLayers defines the variables of documents.
func (d *decoder) readLayers(documents []*tree.Node, areRuledOut bool) {
	clear(d.variables.known)
	clear(d.variables.sampled)
	for l := defaultsLayer; l <= overridesLayer; l++ {
		into := l
		if areRuledOut {
			into = ruledOutLayer
		}
		d.readLayer(present(valuesOf(documents, l.String())), into, l.String())
	}
}

func (d *decoder) readLayer(sections []*tree.Node, l layer, key string) {
	s := scope{field: &field{key: key}}
	maps := d.maps(sections, s)
	d.varsLost = d.varsLost || len(maps) < len(sections)
	// Each --vars file is a layer of its own, so its variables are compared only with each other.
	inThisFile := map[string]*tree.Node{}
	for _, section := range maps {
		for name, value := range section.Pairs() {
			earlier := inThisFile[name.Text]
			if i := slices.IndexFunc(d.variables.definitions[name.Text], func(other definition) bool { return other.layer == l }); i >= 0 && l != filesLayer {
				earlier = d.variables.definitions[name.Text][i].value
			}
			switch {
			case !d.checkVariable(name, value, l, key):
				d.variables.unreadable[name.Text] = true
			case earlier != nil && l != ruledOutLayer && !sameValue(earlier, value):
				d.problems.at(value, "%s.%s is declared differently here and at %s; remove one, or put one in defaults or overrides", key, name.Text, positionOf(earlier))
				d.variables.unreadable[name.Text] = true
			case l == filesLayer && name.Text == "node" && holdsOnlyFacts(value):
				for fact, given := range value.Pairs() {
					d.variables.define("node."+fact.Text, l, given)
				}
			case earlier == nil:
				inThisFile[name.Text] = value
				d.variables.define(name.Text, l, value)
			}
		}
	}
}

func holdsOnlyFacts(n *tree.Node) bool {
	for key := range n.Pairs() {
		if !isFact("node." + key.Text) {
			return false
		}
	}
	return n.Kind == tree.Map
}

func (d *decoder) checkVariable(name, value *tree.Node, l layer, section string) (valid bool) {
	before, isFactsName := d.problems.count, strings.HasPrefix(name.Text, "node.")
	switch {
	case l == filesLayer && isFactsName && !isFact(name.Text):
		d.problems.at(name, "%s", factsAdvice())
	case !isVariableName(name.Text) || isFactsName && l != filesLayer:
		d.problems.at(name, "a variable's name has letters, digits and _-. and does not start with node.; facts are overridden with --set or --vars")
	case value.Kind == tree.Null && value.Text == "" && l != filesLayer && !value.Source.JSON:
		d.problems.at(name, `%q has no value; write "" for empty text or null for none, and put text that starts with # in quotes`, section+"."+name.Text)
	}
	return d.checkValue(value, scope{field: &field{key: section + "." + name.Text}}) && d.problems.count == before
}

func (d *decoder) checkValue(n *tree.Node, s scope) (valid bool) {
	if n.Kind == tree.Scalar || n.Kind == tree.Invalid {
		return d.isSingleValue(n, s)
	}
	valid = true
	for _, item := range n.Items {
		valid = d.checkValue(item, s) && valid
	}
	return valid
}

func sameValue(a, b *tree.Node) bool {
	if a.Kind != b.Kind || a.Kind == tree.Scalar && a.Text != b.Text || len(a.Items) != len(b.Items) {
		return false
	}
	if a.Kind != tree.Map {
		return slices.EqualFunc(a.Items, b.Items, sameValue)
	}
	_, values := groupByKey([]*tree.Node{a, b})
	for _, pair := range values {
		if len(pair) != 2 || !sameValue(pair[0], pair[1]) {
			return false
		}
	}
	return true
}
