package spec

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"nodectl/internal/config/spec/tree"
)

// This file warns of uses of variables that are valid, and most likely not meant.

// checkFlags reports a variable of --set or --vars that is misspelt, or holds a ${name} that will not expand.
func (d *decoder) checkFlags() {
	v := &d.variables
	declared := slices.DeleteFunc(v.names(), func(name string) bool { return v.definitions[name][0].layer >= filesLayer })
	for _, name := range v.names() {
		lowest := v.definitions[name][0]
		first, _, _ := strings.Cut(name, ".")
		isPart := first != name && v.definitions[first] != nil
		if given := v.winning(name, false); given.layer == filesLayer && given.value.Source.Secret == "" && v.used[name] {
			if other := v.mentioned(given.value.Text); other != "" {
				d.warnings.at(given.value, "${%s} is left as it is, since variables do not expand in a --vars file", other)
			}
		}
		switch {
		case lowest.layer < filesLayer || v.unreadable[name] || first == "node":
		case isPart:
			if meant := v.nearestPart(name); meant != "" {
				d.warnings.add(Position{}, Position{}.Errorf("%s %.60q adds a new key; did you mean %q?", lowest.layer, name, meant))
			}
		case v.used[name]:
		case lowest.layer == flagsLayer:
			d.warnings.add(Position{}, Position{}.Errorf("--set %.60q has no effect: the spec neither declares nor uses that variable", name))
		default:
			// A host's file may hold variables for other tools, so only a near miss counts.
			if meant := nearest(name, declared[:min(len(declared), 1000)]); meant != "" {
				d.warnings.at(lowest.value, "%.60q has no effect: the spec neither declares nor uses that variable; did you mean %q?", name, meant)
			}
		}
	}
}

// written returns what the documents and the --vars files say of a variable or a part of one, or nil.
func (v *variables) written(name string) (found *tree.Node) {
	parts := strings.Split(name, ".")
	for length := len(parts); length > 0 && found == nil; length-- {
		for _, def := range v.definitions[strings.Join(parts[:length], ".")] {
			if def.layer != flagsLayer {
				found = def.value
			}
		}
		for _, key := range parts[length:] {
			found = partOf(found, key)
		}
	}
	return found
}

// nearestPart returns the key of a map that a name such as db.prot misses narrowly.
func (v *variables) nearestPart(name string) string {
	dot := strings.LastIndex(name, ".")
	var keys []string
	for key := range v.written(name[:dot]).Pairs() {
		keys = append(keys, key.Text)
	}
	if meant := nearest(name[dot+1:], keys); meant != "" && !slices.Contains(keys, name[dot+1:]) {
		return name[:dot+1] + meant
	}
	return ""
}

var (
	plainBoolean = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(true|True|false|False|yes|no|on|off)$`) })
	plainInteger = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(0|-?[1-9][0-9]{0,17})$`) })
	jinjaName    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\{-?\s*([A-Za-z_][A-Za-z0-9_.]*)`) })
)

// typeFlags gives a --set the type of the boolean or whole number that it replaces. As text, false would be true in a template.
func (v *variables) typeFlags() {
	for name := range v.Set {
		given, replaced := v.winning(name, false).value, v.written(name)
		if replaced == nil || !replaced.Bare || given.Source.Secret != "" {
			continue
		}
		for _, pattern := range []*regexp.Regexp{plainBoolean(), plainInteger()} {
			given.Bare = given.Bare || pattern.MatchString(replaced.Text) && pattern.MatchString(given.Text)
		}
	}
}

// warnOfJinja reports {{ name }} outside a template, if the spec has such a variable.
func (d *decoder) warnOfJinja(n *tree.Node, key string) {
	if !strings.Contains(n.Text, "{{") {
		return
	}
	for _, match := range jinjaName().FindAllStringSubmatch(n.Text, 100) {
		if name := d.variables.mentioned("${" + match[1] + "}"); name != "" {
			d.warnings.at(n, "%s: {{ %s }} is left as it is, since only a template reads Jinja; write ${%[2]s}", key, name)
			return
		}
	}
}

// warnOfUnseen reports a document's `when` on a variable that another document with a `when` sets.
func (d *decoder) warnOfUnseen(document *tree.Node, matching []*tree.Node) {
	for when := document.Get("when"); when != nil; when = when.Get("not") {
		for name := range when.Get("vars").Pairs() {
			first, _, _ := strings.Cut(name.Text, ".")
			winner := d.variables.winning(first, false).value
			sets := func(other *tree.Node) bool {
				return other != document && slices.Contains([]*tree.Node{other.Get("defaults", first), other.Get("vars", first), other.Get("overrides", first)}, winner)
			}
			if winner != nil && slices.ContainsFunc(matching, sets) {
				d.warnings.at(name, "when: %s is set at %s, which a document's `when` does not see, as that document has a `when` too; put this `when` on the entries",
					first, positionOf(winner))
			}
		}
	}
}
