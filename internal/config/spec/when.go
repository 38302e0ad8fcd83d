package spec

import (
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
}

func (w *When) Check() error {
	c := checklist{at: w.At}
	for key, values := range map[string][]string{"arch": w.Arch, "role": w.Role, "hostname": w.Hostname} {
		c.refuse(w.At.mentions(key) && len(values) == 0, key, key+" lists nothing; give a value, or remove the key to match every node")
	}
	for _, pattern := range w.Hostname {
		problem := hostPatternProblem(pattern)
		c.refuse(problem != "", "hostname", "hostname: "+problem)
	}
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

// ruledOut says whether an entry's `when` excludes this node.
func (d *decoder) ruledOut(entry *tree.Node, t reflect.Type, s scope) bool {
	condition := entry.Get("when")
	if condition == nil || t.Kind() != reflect.Struct || layoutOf(t).byKey["when"] == nil {
		return false
	}
	var when When
	before := d.problems.count
	s.field = layoutOf(t).byKey["when"]
	if d.decode([]*tree.Node{condition}, reflect.ValueOf(&when).Elem(), s); d.problems.count > before {
		return true
	}
	return when.Role != nil && !slices.Contains(when.Role, d.variables.role) ||
		!d.matches(when.At.Of("arch"), "node.arch", when.Arch) ||
		!d.matches(when.At.Of("hostname"), "node.hostname", when.Hostname)
}

func (d *decoder) matches(at Position, fact string, patterns []string) bool {
	if patterns == nil {
		return true
	}
	value, err := d.variables.value(fact, false)
	d.problems.add(at, err)
	return err == nil && slices.ContainsFunc(patterns, func(pattern string) bool {
		// A shell writes [!a] where path.Match wants [^a].
		matched, _ := path.Match(strings.ToLower(strings.ReplaceAll(pattern, "[!", "[^")), strings.ToLower(value))
		return matched
	})
}
