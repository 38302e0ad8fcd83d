package jinja

import (
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/nodes"
)

// call is the use of a filter, a test, a method, a function or a macro.
type call struct {
	*renderer
	name       string
	positional []value
	keywords   []keyword
}

type keyword struct {
	name  string
	value value
}

func (r *renderer) newCall(name string, positional []nodes.Expression, keywords map[string]nodes.Expression, f *frame) *call {
	c := &call{renderer: r, name: name, positional: r.evaluateAll(positional, f)}
	for _, name := range inWrittenOrder(keywords) {
		c.keywords = append(c.keywords, keyword{name, r.evaluate(keywords[name], f)})
	}
	return c
}

// bind returns an argument for each parameter, or nil where none was given. It refuses any other argument.
func (c *call) bind(parameters ...string) []value {
	if len(c.positional) > len(parameters) {
		panic(c.errorf("%s is supported with at most %d arguments", c.name, len(parameters)))
	}
	bound := make([]value, len(parameters))
	copy(bound, c.positional)
	for _, given := range c.keywords {
		i := slices.Index(parameters, given.name)
		if i < 0 || bound[i] != nil {
			panic(c.errorf("%s: the argument %s is given twice, or is not supported", c.name, given.name))
		}
		bound[i] = given.value
	}
	return bound
}

// require is bind for parameters that must all be given.
func (c *call) require(parameters ...string) []value {
	bound := c.bind(parameters...)
	if slices.ContainsFunc(bound, func(v value) bool { return v == nil }) {
		panic(c.errorf("%s needs %s", c.name, strings.Join(parameters, " and ")))
	}
	return bound
}

// given fails if a required argument is missing.
func (c *call) given(argument value) value {
	if argument == nil {
		panic(c.errorf("%s needs more arguments", c.name))
	}
	return argument
}

// flag reads an argument that is false unless given.
func (c *call) flag(argument value) bool { return argument != nil && c.truth(argument) }

func orElse(argument, byDefault value) value {
	if argument == nil {
		return byDefault
	}
	return argument
}

// global returns what a name means if it is no variable.
func (r *renderer) global(name string, isolated bool) value {
	const ansibles = " groups group_names hostvars inventory_hostname inventory_hostname_short inventory_dir inventory_file play_hosts playbook_dir" +
		" role_name role_names role_path omit vars environment template_host template_path template_fullpath template_destpath template_mtime" +
		" template_uid template_run_date q now undef lipsum cycler joiner self varargs kwargs "
	switch {
	case name == "range":
		return function(rangeOf)
	case name == "dict" || name == "namespace":
		return function(func(c *call) value { return keywordsAs(name, c) })
	case isolated:
		return undefined{why: name + " is undefined; a template sees variables only if it is imported `with context`", foreign: true}
	case name == "lookup" || name == "query":
		return undefined{why: name + " is undefined, and only Ansible has it; a template reads no file and no environment, so pass the value with --vars", foreign: true}
	case name == "ansible_managed":
		return text("Ansible managed")
	case strings.HasPrefix(name, "ansible_") || strings.Contains(ansibles, " "+name+" "):
		return undefined{why: name + " is undefined, and only Ansible has it; declare it as a variable, or use a fact such as node.hostname", foreign: true}
	}
	return undefined{why: name + " is undefined; declare it in defaults or vars, or add `| default(...)`"}
}

func keywordsAs(kind string, c *call) value {
	if len(c.positional) > 0 {
		panic(c.errorf("%s is supported only with arguments such as name=value", kind))
	}
	d, names := newDict(), map[string]value{}
	for _, given := range c.keywords {
		c.put(d, text(given.name), given.value)
		names[given.name] = given.value
	}
	if kind == "dict" {
		return d
	}
	return &namespace{names}
}

func rangeOf(c *call) value {
	args := c.bind("", "", "")
	if args[1] == nil {
		args[0], args[1] = integer(0), c.given(args[0])
	}
	step := orElse(args[2], integer(1))
	if !c.truth(step) {
		panic(c.errorf("the step of a range cannot be zero"))
	}
	// The count is the distance divided by the step, rounded up.
	count := -c.intOf(c.arithmetic("//", c.arithmetic("-", args[0], args[1]), step))
	c.reserve(count, stepCost)
	items := make([]value, max(count, 0))
	for i := range items {
		items[i] = integer(c.intOf(args[0]) + i*c.intOf(step))
	}
	return c.newList(view, items...)
}
