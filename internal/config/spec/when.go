package spec

import (
	"errors"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"nodectl/internal/config/spec/tree"
)

// When limits an entry to some nodes. Each key that is given must match, by any of its values.
type When struct {
	At       Position `yaml:"-"`
	Arch     []string `yaml:"arch" enum:"amd64,arm64,arm,386,ppc64le,ppc64,s390x,riscv64,loong64,mips,mipsle,mips64,mips64le" doc:"Processor architectures, by Go's names."`
	Role     []string `yaml:"role" enum:"worker,control-plane" doc:"Values of node.role."`
	Hostname []string `yaml:"hostname" spec:"expand,line,notEmpty" alias:"host,hosts" doc:"Host names, in any case. * and ? are wildcards."`

	OS        []string            `yaml:"os" spec:"expand,line,notEmpty" alias:"distribution,osFamily" doc:"Values of ID or ID_LIKE in os-release, such as debian or rhel."`
	OSVersion []string            `yaml:"osVersion" spec:"expand,line,notEmpty" doc:"Values of VERSION_ID in os-release. 9 also matches 9.4, and * is a wildcard."`
	Vars      map[string][]string `yaml:"vars" spec:"expand" doc:"Variables, each with the values that match. A list matches if any of its items does."`
	Labels    map[string][]string `yaml:"labels" spec:"expand" doc:"In a fleet, labels of the Node, each with the values that match."`
	Not       *When               `yaml:"not" doc:"A condition that must not hold."`
}

func (w *When) Check() error {
	c := checklist{at: w.At}
	for key, values := range map[string][]string{"arch": w.Arch, "role": w.Role, "hostname": w.Hostname, "os": w.OS, "osVersion": w.OSVersion} {
		c.refuse(w.At.mentions(key) && len(values) == 0, key, key+" lists nothing; give a value, or remove the key to match every node")
	}
	for _, pattern := range w.Hostname {
		problem := hostPatternProblem(pattern)
		c.refuse(problem != "", "hostname", "hostname: "+problem)
	}
	for _, version := range w.OSVersion {
		c.refuse(!madeOf(version, "._-*?"), "osVersion", "osVersion: expected a version such as 12 or 22.*; write several as [a, b], and exclude one with `not`")
	}
	for _, id := range w.OS {
		c.refuse(!madeOf(id, "._-"), "os", "os: expected an ID such as debian; write several as [a, b], and exclude one with `not`")
		c.refuse(strings.EqualFold(id, "redhat"), "os", "os: os-release calls that family rhel")
	}
	for key, wanted := range map[string]map[string][]string{"vars": w.Vars, "labels": w.Labels} {
		c.refuse(w.At.mentions(key) && len(wanted) == 0, key, key+" lists nothing; give `name: value`, or remove the key to match every node")
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			c.refuse(len(wanted[name]) == 0, key, key+": "+name+" lists no value")
		}
	}
	c.refuse(w.At.mentions("not") && (w.Not == nil || len(w.At.find("not").Items) == 0), "not", "not holds no condition; give one, or remove the key")
	return c.err()
}

// characterClass matches a part of a pattern such as [0-9] or [^ab].
var characterClass = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[[!^]?[^]:]+\]`) })

// hostPatternProblem explains a pattern in the syntax of another tool, which would silently match no host.
func hostPatternProblem(pattern string) string {
	const wildcards = "; the wildcards are *, ? and [a-z], and several patterns are written as [a, b]"
	_, err := path.Match(pattern, "")
	switch rest := characterClass().ReplaceAllString(pattern, "x"); {
	case strings.Contains(rest, "!"):
		return "a pattern cannot be negated with !, so this one would match no host; list the hosts that the entry is for"
	case strings.ContainsAny(rest, "^$|()+~") || strings.Contains(rest, "-.*") || strings.Contains(rest, `\d`) || strings.HasPrefix(rest, ".*"):
		return "a pattern is not a regular expression" + wildcards
	case strings.ContainsAny(rest, "{}:&"):
		return "a pattern cannot hold {a,b}, [1:9], : or &" + wildcards
	case err != nil || strings.ContainsAny(rest, ", ;/"):
		return "is not a host name or a pattern; write several as [a, b]"
	}
	return ""
}

// holds checks a `when`, and says whether it matches this node. In what is already ruled out, it never does.
func (d *decoder) holds(condition *tree.Node, s scope) bool {
	if condition.Kind == tree.Scalar {
		d.problems.at(condition, "when: is no expression, but `key: value` lines, as in `when: {vars: {tier: web}}`")
		return false
	}
	var when When
	before := d.problems.count
	s.field, s.unshown = &field{key: "when"}, true
	d.decode([]*tree.Node{condition}, reflect.ValueOf(&when).Elem(), s)
	return !s.dormant && d.problems.count == before && d.matches(&when) && d.problems.count == before
}

// matches asks for a fact only if the keys before it have matched.
func (d *decoder) matches(w *When) bool {
	fact := func(key, name string) string { return d.fact(w.At.Of(key), name) }
	isOS := func() bool {
		return matchesAny(w.OS, fact("os", "node.os")) ||
			slices.ContainsFunc(strings.Fields(fact("os", "node.osLike")), func(id string) bool { return matchesAny(w.OS, id) })
	}
	isVersion := func(pattern string) bool {
		return matchesAny([]string{pattern, pattern + ".*"}, fact("osVersion", "node.osVersion"))
	}
	return (w.Role == nil || slices.Contains(w.Role, d.role())) &&
		(w.Arch == nil || matchesAny(w.Arch, fact("arch", "node.arch"))) &&
		(w.Hostname == nil || matchesAny(w.Hostname, fact("hostname", "node.hostname"))) &&
		d.matchesVariables(w) &&
		(w.OS == nil || isOS()) &&
		(w.OSVersion == nil || slices.ContainsFunc(w.OSVersion, isVersion)) &&
		(w.Labels == nil || d.matchesLabels(w)) &&
		(w.Not == nil || !d.matches(w.Not))
}

func (d *decoder) fact(at Position, name string) string {
	value, err := d.variables.value(name, false)
	if d.problems.add(at, err); err != nil {
		return ""
	}
	return value.Text
}

func matchesAny(patterns []string, value string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// A shell writes [!a] where path.Match wants [^a].
		matched, _ := path.Match(strings.ToLower(strings.ReplaceAll(pattern, "[!", "[^")), strings.ToLower(value))
		return matched
	})
}

func (d *decoder) matchesVariables(w *When) bool {
	for _, name := range slices.Sorted(maps.Keys(w.Vars)) {
		at := w.At.Of("vars").Of(name)
		value, err := d.variables.lookup(name, false)
		switch {
		case err != nil:
			d.problems.add(at, err)
			return false
		case value == nil:
			if !strings.HasPrefix(name, "item.") || d.variables.item == nil {
				d.warnings.add(at, at.Errorf("when: %s is not set here, so it matches no value; check its spelling, or give it a value in defaults", name))
			}
			return false
		case value.Kind == tree.Map:
			d.problems.add(at, at.Errorf("when: %s is a map; name one of its keys, as in %[1]s.key", name))
			return false
		}
		if value.Source.Secret == "" {
			d.warnOfJinja(value, "when: "+name)
		}
		isWanted := func(item *tree.Node) bool {
			return item.Kind == tree.Scalar && slices.ContainsFunc(w.Vars[name], func(wanted string) bool { return sameText(wanted, item.Text) })
		}
		if slices.ContainsFunc(itemsOf(value), isWanted) {
			continue
		}
		isNearly := func(wanted string) bool { return strings.EqualFold(wanted, strings.Trim(value.Text, " .")) }
		if value.Kind == tree.Scalar && value.Source.Secret == "" && slices.ContainsFunc(w.Vars[name], isNearly) {
			d.warnings.add(at, at.Errorf("when: %s is %q, which does not match: case, spaces and dots count", name, value.Text))
		}
		return false
	}
	return true
}

// sameText takes all spellings of a boolean for one.
func sameText(a, b string) bool {
	first, firstErr := parseBool(a)
	second, secondErr := parseBool(b)
	return a == b || firstErr == nil && secondErr == nil && first == second
}

func (d *decoder) matchesLabels(w *When) bool {
	if d.variables.Labels == nil {
		d.problems.add(w.At.Of("labels"), errors.New("labels are known only in a fleet, with a spec from k8s://NAMESPACE/SECRET; use vars here"))
		return false
	}
	labels, err := d.variables.Labels()
	d.problems.add(w.At.Of("labels"), err)
	for key, wanted := range w.Labels {
		if value, has := labels[key]; !has || !slices.Contains(wanted, value) {
			return false
		}
	}
	return true
}
