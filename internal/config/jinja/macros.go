package jinja

import (
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/nodes"
)

type macroStatement struct {
	node
	name, location string
	parameters     []string
	defaults       map[string]nodes.Expression
	body           []nodes.Node
}

func (p *statementParser) parseMacro() statement {
	signature, ok := p.operand().(*nodes.Call)
	if !ok {
		panic(p.errorf("syntax error: expected a macro's name and its parameters in brackets"))
	}
	nameOf := func(n nodes.Node) string {
		name, ok := n.(*nodes.Name)
		if !ok {
			panic(p.errorf("syntax error: expected a name"))
		}
		return name.Name.Val
	}
	s := &macroStatement{name: nameOf(signature.Func), location: p.template.location, defaults: signature.Kwargs}
	for _, parameter := range signature.Args {
		s.parameters = append(s.parameters, nameOf(parameter))
	}
	s.parameters = append(s.parameters, inWrittenOrder(signature.Kwargs)...)
	s.body, _ = p.body("endmacro")
	return s
}

func (s *macroStatement) run(r *renderer, f *frame, _ *strings.Builder) {
	f.names[s.name] = function(func(c *call) value {
		defer r.descend()()
		given := c.bind(s.parameters...)
		defer r.enter(s.location)()
		inner := newFrame(f)
		for i, name := range s.parameters {
			inner.names[name] = orElse(given[i], undefined{why: s.name + " was not given " + name})
		}
		for i, name := range s.parameters {
			if given[i] == nil && s.defaults[name] != nil {
				inner.names[name] = r.evaluate(s.defaults[name], inner)
			}
		}
		return r.capture(s.body, inner)
	})
}

// inWrittenOrder returns the names of keyword arguments, whose order gonja does not keep.
func inWrittenOrder(arguments map[string]nodes.Expression) []string {
	names := make([]string, 0, len(arguments))
	for name := range arguments {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b string) int { return arguments[a].Position().Pos - arguments[b].Position().Pos })
	return names
}
