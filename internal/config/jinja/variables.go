package jinja

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/nodes"

	"nodectl/internal/config/spec/tree"
)

// variable returns nil if there is no such variable.
func (r *renderer) variable(name string) value {
	if v, known := r.known[name]; known {
		return v
	}
	r.spend(100 * stepCost)
	var v value
	if written := r.lookup(name); written != nil {
		v = r.convertVariable(name, written)
	} else if r.variables.HasGroup(name) {
		v = group(name)
	}
	r.known[name] = v
	return v
}

func (r *renderer) lookup(name string) *tree.Node {
	written, err := r.variables.Lookup(name)
	if err != nil {
		failure := r.errorf("cannot read a variable")
		failure.Remark = err.Error()
		panic(failure)
	}
	return written
}

// convertVariable takes a variable that reads an undefined one for undefined itself, as Ansible does.
func (r *renderer) convertVariable(name string, written *tree.Node) (v value) {
	defer r.descend()()
	wasInVariable, ofTemplate := r.inVariable, r.options
	r.inVariable, r.options = true, options{}
	failure := catch(func() { v = r.convert(written) })
	r.inVariable, r.options = wasInVariable, ofTemplate
	if failure == nil {
		return v
	}
	if !strings.HasPrefix(failure.Message, "in the variable ") {
		failure.Message = "in the variable " + name + ": " + failure.Message
	}
	if !failure.undefined {
		panic(failure)
	}
	return undefined{why: failure.Message}
}

func (r *renderer) convert(n *tree.Node) value {
	switch n.Kind {
	case tree.List:
		items := make([]value, len(n.Items))
		for i, item := range n.Items {
			items[i] = r.convert(item)
		}
		return r.newList(plainList, items...)
	case tree.Map:
		d := newDict()
		for key, item := range n.Pairs() {
			r.put(d, r.typed(key), r.convert(item))
		}
		return d
	}
	v := r.typed(n)
	holdsJinja := strings.Contains(n.Text, "{{") || strings.Contains(n.Text, "{%") || strings.Contains(n.Text, "{#")
	if is[text](v) && holdsJinja && !n.Source.Verbatim {
		return r.renderValue(n.Text)
	}
	return v
}

type yamlType int

const (
	yamlText yamlType = iota
	yamlNull
	yamlBool
	yamlInt
	yamlFloat
	// yamlOther is a date, a number in base 60 such as 12:30, or a symbol.
	yamlOther
)

var yamlPatterns = sync.OnceValue(func() []*regexp.Regexp {
	var all []*regexp.Regexp
	for _, pattern := range []string{
		`~|null|Null|NULL`,
		`yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF`,
		`[-+]?(0b[01_]+|0[0-7_]+|0|[1-9][0-9_]*|0x[0-9a-fA-F_]+)`,
		`([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?`,
		`<<|=|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)|[-+]?[1-9][0-9_]*(:[0-5]?[0-9])+|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|\d{4}-\d\d-\d\d|` +
			`\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?`,
	} {
		all = append(all, regexp.MustCompile(`^(`+pattern+`)$`))
	}
	return all
})

// yamlTypeOf says what YAML 1.1, which Ansible reads and writes, makes of a value without quotes.
func yamlTypeOf(s string) yamlType {
	return yamlType(1 + slices.IndexFunc(yamlPatterns(), func(pattern *regexp.Regexp) bool { return pattern.MatchString(s) }))
}

// typed gives a single value the type that it has for Ansible.
func (r *renderer) typed(n *tree.Node) value {
	r.spend(len(n.Text))
	switch {
	case n.Kind == tree.Null:
		return none{}
	case !utf8.ValidString(n.Text):
		panic(r.errorf("a value is not UTF-8 text"))
	case !n.Bare:
		return text(n.Text)
	}
	kind, digits := yamlTypeOf(n.Text), strings.ReplaceAll(n.Text, "_", "")
	if n.Source.JSON && decimalNumber().MatchString(n.Text) && kind != yamlInt {
		kind = yamlFloat
	}
	switch kind {
	case yamlText:
		return text(n.Text)
	case yamlNull:
		return none{}
	case yamlBool:
		return r.toBool(text(n.Text))
	case yamlInt:
		if whole, err := strconv.ParseInt(digits, 0, 64); err == nil {
			return integer(whole)
		}
	case yamlFloat:
		if f, err := strconv.ParseFloat(digits, 64); err == nil {
			return float(f)
		}
	case yamlOther:
	}
	panic(r.errorf("Ansible would read the value at %s:%d as a date, a time or an unusual number; put it in quotes", n.Source.Name, n.Line))
}

// pythonLiteral matches the start of text that Python may read as a list or a map.
var pythonLiteral = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\[{]\s*([-+0-9.(\[\]{}]|\w?["']|(?i:true|false|none|null)\b)`)
})

// renderValue renders the Jinja in a variable's value. Ansible then reads the text back as Python, if it looks like that.
func (r *renderer) renderValue(source string) value {
	if strings.Contains(source, `\`) || strings.HasPrefix(source, "#jinja2:") {
		panic(r.errorf("a value that holds both Jinja and a backslash is not supported; move the expression into the template"))
	}
	t, top := r.parse(r.file, source, 1), newFrame(nil)
	var result string
	if sole := soleExpression(t); sole == nil {
		var out strings.Builder
		r.runTemplate(t, top, &out)
		result = out.String()
	} else {
		v := r.unrolled(r.evaluate(sole, top))
		result = r.printed(v)
		switch l, _ := v.(*list); {
		case is[*dict](v), l != nil && l.flavor == plainList, r.keepsItsType(sole):
			return v
		case endsInTextFilter(sole):
			return text(restoreFinalNewlines(source, result))
		}
	}
	switch trimmed := strings.TrimSpace(result); {
	case result == "True" || result == "False":
		return boolean(result == "True")
	case strings.HasPrefix(result, "{{"):
		// Python cannot read this: a set holds no set or map.
	case pythonLiteral().MatchString(result) && strings.ContainsAny(trimmed[len(trimmed)-1:], "]},"):
		panic(r.errorf("its Jinja gives text that Ansible may read as a list or a map; write it as one, or end the expression with `| string`"))
	}
	return text(restoreFinalNewlines(source, result))
}

// soleExpression returns nil unless the template is one {{ }} and nothing else.
func soleExpression(t *template) nodes.Node {
	if len(t.body) == 1 {
		if output, ok := t.body[0].(*nodes.Output); ok {
			return output.Expression
		}
	}
	return nil
}

// keepsItsType recognises the name of a variable that is written as a number, a boolean or null.
func (r *renderer) keepsItsType(n nodes.Node) bool {
	name, ok := n.(*nodes.Name)
	if !ok {
		return false
	}
	written := r.lookup(name.Name.Val)
	return written != nil && len(written.Items) == 0 && !is[text](r.typed(written))
}

func endsInTextFilter(n nodes.Node) bool {
	filtered, ok := n.(*nodes.FilteredExpression)
	return ok && slices.Contains([]string{"string", "to_json", "to_nice_json", "to_nice_yaml"}, filtered.Filters[len(filtered.Filters)-1].Name)
}
