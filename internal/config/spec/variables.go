package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// variables hold the values that ${name} and `when` use.
type variables struct {
	Options
	// declared holds `vars` as written. They may name each other.
	declared map[string]string
	// unreadable holds the names in `vars` whose declaration has a problem.
	unreadable map[string]bool
	role       string
	// known holds the values worked out so far, and sampled those for entries that `when` rules out.
	known, sampled map[string]string
	// pending is the chain of variables being worked out.
	pending []string
	used    map[string]bool
	// grown is how many bytes expansion has added.
	grown int
}

// sampleFacts are used in entries that `when` rules out, so that checking those asks the node nothing.
func sampleFacts() map[string]string {
	return map[string]string{"node.hostname": "node", "node.arch": "amd64", "node.ip": "192.0.2.1"}
}

func isFact(name string) bool {
	return name == "node.hostname" || name == "node.arch" || name == "node.ip"
}

func isVariableName(name string) bool { return madeOf(name, "_-.") && len(name) <= 128 }

// expand replaces each ${name}, and $${ with ${.
func (v *variables) expand(text string, dormant bool) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if out.WriteString(before); !found {
			return out.String(), nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !isVariableName(name) {
			return "", errors.New("${ must be followed by a variable's name and }; write $${ for a literal ${")
		}
		value, err := v.value(name, dormant)
		if err != nil {
			return "", err
		}
		if v.grown += len(value); v.grown > MaxSize {
			return "", errors.New("variables expand to more than 64 MiB, which is the limit")
		}
		out.WriteString(value)
		text = rest
	}
}

func (v *variables) value(name string, dormant bool) (value string, err error) {
	v.used[name] = true
	if set, found := v.Set[name]; found {
		return set, nil
	}
	cache := v.known
	if dormant {
		cache = v.sampled
	}
	if cached, found := cache[name]; found {
		return cached, nil
	}
	written, declared := v.declared[name]
	switch {
	case isFact(name):
		value, err = v.fact(name)
	case v.unreadable[name]:
		err = errUnreadableVariable
	case !declared:
		err = v.unknown(name)
	case slices.Contains(v.pending, name):
		err = fmt.Errorf("variable %s is defined by itself: %s -> %s", name, strings.Join(v.pending, " -> "), name)
	case len(v.pending) == tree.MaxDepth:
		err = errors.New("variables are nested more than 64 deep, which is the limit")
	default:
		v.pending = append(v.pending, name)
		value, err = v.expand(written, dormant)
		v.pending = v.pending[:len(v.pending)-1]
	}
	if err == nil {
		cache[name] = value
	}
	return value, err
}

func (v *variables) fact(name string) (string, error) {
	if v.Fact == nil {
		return "", fmt.Errorf("%s is not known here; give it with --set %s=VALUE", name, name)
	}
	return v.Fact(name)
}

var (
	errUnknownVariable = errors.New("unknown variable")
	// errUnreadableVariable is never shown, since the problem is reported at the declaration.
	errUnreadableVariable = errors.New("the variable's declaration has a problem")
)

func (v *variables) unknown(name string) error {
	known := slices.Concat(slices.Collect(maps.Keys(v.declared)), slices.Collect(maps.Keys(v.Set)), slices.Collect(maps.Keys(sampleFacts())))
	slices.Sort(known)
	if meant := nearest(name, known[:min(len(known), 1000)]); meant != "" {
		return fmt.Errorf("%w ${%s}; did you mean ${%s}?", errUnknownVariable, name, meant)
	}
	return fmt.Errorf("%w ${%s}; declare it in vars or with --set, or write $${ for a literal ${", errUnknownVariable, name)
}

// mentioned returns a variable that text names, or nothing.
func (v *variables) mentioned(text string) string {
	for _, after := range strings.Split(text, "${")[1:] {
		name, _, _ := strings.Cut(after, "}")
		_, declared := v.declared[name]
		if _, set := v.Set[name]; set || declared || isFact(name) {
			return name
		}
	}
	return ""
}

// substitute expands a value if its field says so, and warns where that was probably expected.
func (d *decoder) substitute(n *tree.Node, s scope) (string, error) {
	if s.literal || d.fromKops[n] || !strings.Contains(n.Text, "${") {
		return n.Text, nil
	}
	asked := false
	if s.expand != nil {
		asked, _ = parseBool(s.expand.Text)
	}
	if s.is(expanded) || s.is(template) && asked {
		return d.variables.expand(n.Text, s.dormant)
	}
	switch name := d.variables.mentioned(n.Text); {
	case name == "" || s.key == "vars" || strings.HasPrefix(s.key, "vars."):
	case !s.is(template):
		d.warnings.at(n, "${%s} is left as it is, since variables do not expand in %s", name, s.key)
	case s.expand == nil:
		d.warnings.at(n, "${%s} is left as it is in %s; add `expand: true` to replace it, or `expand: false` if that is meant", name, s.key)
	}
	return n.Text, nil
}
