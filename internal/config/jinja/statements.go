package jinja

import (
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// statement is what a {% %} tag does.
type statement interface {
	nodes.Node
	run(r *renderer, f *frame, out *strings.Builder)
}

// node makes a statement a nodes.Node. The block around it has the position.
type node struct{}

func (node) String() string          { return "a statement" }
func (node) Position() *tokens.Token { return nil }

// frame holds the names that a template has set in one scope.
type frame struct {
	parent *frame
	names  map[string]value
	// isolated hides the variables, as an import without context does.
	isolated bool
	// page is the template that is being rendered, with those that it extends.
	page *page
}

func newFrame(parent *frame) *frame {
	f := &frame{parent: parent, names: map[string]value{}}
	if parent != nil {
		f.isolated, f.page = parent.isolated, parent.page
	}
	return f
}

func (r *renderer) run(body []nodes.Node, f *frame, out *strings.Builder) {
	for _, n := range body {
		r.spend(stepCost)
		switch n := n.(type) {
		case *nodes.Data:
			r.write(out, n.Data.Val)
		case *nodes.Output:
			r.at(n.Start.Line)
			r.write(out, r.printed(r.evaluate(n.Expression, f)))
		case *nodes.ControlStructureBlock:
			r.at(n.Location.Line)
			n.ControlStructure.(statement).run(r, f, out)
		}
	}
}

func (r *renderer) write(out *strings.Builder, s string) {
	if r.spend(len(s)); out.Len()+len(s) > maxValueSize {
		panic(r.errorf("the result grows larger than 16 MiB, which is the limit"))
	}
	out.WriteString(s)
}

// capture returns what a body prints.
func (r *renderer) capture(body []nodes.Node, f *frame) text {
	var out strings.Builder
	r.run(body, f, &out)
	return text(out.String())
}

type ifStatement struct {
	node
	branches []branch
}

// branch has no condition if it is the else.
type branch struct {
	condition nodes.Node
	body      []nodes.Node
}

func (p *statementParser) parseIf() statement {
	s := &ifStatement{}
	for tag := "elif"; tag != "endif"; {
		var b branch
		if tag == "elif" {
			b.condition = p.expression()
			b.body, tag = p.body("elif", "else", "endif")
		} else {
			b.body, tag = p.body("endif")
		}
		s.branches = append(s.branches, b)
	}
	return s
}

func (s *ifStatement) run(r *renderer, f *frame, out *strings.Builder) {
	for _, b := range s.branches {
		if b.condition == nil || r.truth(r.evaluate(b.condition, f)) {
			r.run(b.body, f, out)
			return
		}
	}
}

type forStatement struct {
	node
	target, items, condition nodes.Node
	body, ifEmpty            []nodes.Node
}

func (p *statementParser) parseFor() statement {
	s := &forStatement{target: p.several(p.operand)}
	p.expect("in")
	if s.items = p.several(p.expression); p.accept("if") {
		s.condition = p.expression()
	}
	var end string
	if s.body, end = p.body("else", "endfor"); end == "else" {
		s.ifEmpty, _ = p.body("endfor")
	}
	return s
}

func (s *forStatement) run(r *renderer, f *frame, out *strings.Builder) {
	bind := func(item value) *frame {
		r.spend(4 * stepCost)
		inner := newFrame(f)
		r.assign(s.target, item, inner)
		return inner
	}
	items := r.itemsOf(r.evaluate(s.items, f))
	if s.condition != nil {
		items = slices.DeleteFunc(slices.Clone(items), func(item value) bool { return !r.truth(r.evaluate(s.condition, bind(item))) })
	}
	for i, item := range items {
		inner := bind(item)
		inner.names["loop"] = &loop{items: items, index: i}
		r.run(s.body, inner, out)
	}
	if len(items) == 0 {
		r.run(s.ifEmpty, newFrame(f), out)
	}
}

// loop is the variable of that name.
type loop struct {
	items []value
	index int
}

func (l *loop) attribute(name string) value {
	count := len(l.items)
	switch name {
	case "index":
		return integer(l.index + 1)
	case "index0":
		return integer(l.index)
	case "revindex":
		return integer(count - l.index)
	case "revindex0":
		return integer(count - l.index - 1)
	case "first":
		return boolean(l.index == 0)
	case "last":
		return boolean(l.index == count-1)
	case "length":
		return integer(count)
	case "previtem":
		return l.item(l.index - 1)
	case "nextitem":
		return l.item(l.index + 1)
	}
	return unsupported("loop." + name)
}

func (l *loop) item(i int) value {
	if i < 0 || i >= len(l.items) {
		return undefined{why: "the loop has no such item"}
	}
	return l.items[i]
}

// setStatement has a body if it has no value.
type setStatement struct {
	node
	target, value nodes.Node
	body          []nodes.Node
}

func (p *statementParser) parseSet() statement {
	s := &setStatement{target: p.several(p.operand)}
	if p.accept("=") {
		s.value = p.several(p.expression)
	} else {
		s.body, _ = p.body("endset")
	}
	return s
}

func (s *setStatement) run(r *renderer, f *frame, _ *strings.Builder) {
	if s.value == nil {
		r.assign(s.target, r.capture(s.body, newFrame(f)), f)
		return
	}
	r.assign(s.target, r.evaluate(s.value, f), f)
}

func (r *renderer) assign(target nodes.Node, v value, f *frame) {
	switch target := target.(type) {
	case *nodes.Name:
		f.names[target.Name.Val] = v
		return
	case *nodes.GetAttribute:
		if holder, ok := r.evaluate(target.Node, f).(*namespace); ok {
			holder.names[target.Attribute] = v
			return
		}
	case *nodes.Call:
		if isBrackets(target) && len(target.Args) > 1 {
			r.assign(&nodes.Tuple{Val: target.Args}, v, f)
			return
		}
	case *nodes.Tuple:
		items := r.itemsOf(v)
		if len(items) != len(target.Val) {
			panic(r.errorf("cannot unpack %d values into %d names", len(items), len(target.Val)))
		}
		for i, item := range items {
			r.assign(target.Val[i], item, f)
		}
		return
	}
	panic(r.errorf("only a name, or an attribute of a namespace(), can be set"))
}
