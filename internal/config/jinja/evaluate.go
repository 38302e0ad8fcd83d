package jinja

import (
	"slices"
	"strconv"

	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

func (r *renderer) evaluate(n nodes.Node, f *frame) value {
	defer r.nest()()
	switch n := n.(type) {
	case *nodes.None:
		return none{}
	case *nodes.Bool:
		return boolean(n.Val)
	case *nodes.Integer:
		return integer(n.Val)
	case *nodes.Float:
		return float(n.Val)
	case *nodes.String:
		return text(n.Val)
	case *nodes.List:
		return r.newList(plainList, r.evaluateAll(n.Val, f)...)
	case *nodes.Tuple:
		return r.newList(tuple, r.evaluateAll(n.Val, f)...)
	case *nodes.Dict:
		d := newDict()
		for _, pair := range n.Pairs {
			r.put(d, r.evaluate(pair.Key, f), r.evaluate(pair.Value, f))
		}
		return d
	case *nodes.Name:
		r.at(n.Name.Line)
		return r.resolve(n.Name.Val, f)
	case *nodes.GetAttribute:
		if n.Attribute == "" {
			return r.item(r.evaluate(n.Node, f), integer(n.Index), describe(n))
		}
		return r.attribute(r.evaluate(n.Node, f), n.Attribute, describe(n))
	case *nodes.GetItem:
		return r.item(r.evaluate(n.Node, f), r.evaluate(n.Arg, f), describe(n))
	case *nodes.GetSlice:
		return r.slice(r.evaluate(n.Node, f), r.optional(n.Start, f), r.optional(n.End, f), r.optional(n.Step, f))
	case *nodes.Call:
		return r.evaluateCall(n, f)
	case *nodes.FilteredExpression:
		v := r.evaluate(n.Expression, f)
		for _, filter := range n.Filters {
			v = r.filter(v, r.newCall(filter.Name, filter.Args, filter.Kwargs, f))
		}
		return v
	case *nodes.Negation:
		return boolean(!r.truth(r.evaluate(n.Term, f)))
	case *nodes.UnaryExpression:
		if n.Negative {
			return r.arithmetic("*", r.evaluate(n.Term, f), integer(-1))
		}
	case *nodes.BinaryExpression:
		return r.evaluateBinary(n, f)
	}
	panic(r.errorf("syntax error: this kind of expression is not supported"))
}

// maxNesting bounds the stack. Each level of macros or variables may hold a deep expression.
const maxNesting = 2000

func (r *renderer) nest() (unnest func()) {
	r.spend(stepCost)
	if r.nesting++; r.nesting > maxNesting {
		panic(r.errorf("expressions are nested more than %d deep, which is the limit", maxNesting))
	}
	return func() { r.nesting-- }
}

func (r *renderer) evaluateAll(all []nodes.Expression, f *frame) []value {
	values := make([]value, len(all))
	for i, n := range all {
		values[i] = r.evaluate(n, f)
	}
	return values
}

func (r *renderer) optional(n nodes.Node, f *frame) value {
	if n == nil {
		return none{}
	}
	return r.evaluate(n, f)
}

// describe spells an expression for a message, without the values in it.
func describe(n nodes.Node) func() string {
	return func() string {
		switch n := n.(type) {
		case *nodes.Name:
			return n.Name.Val
		case *nodes.GetAttribute:
			if n.Attribute == "" {
				return describe(n.Node)() + "." + strconv.Itoa(n.Index)
			}
			return describe(n.Node)() + "." + n.Attribute
		case *nodes.GetItem:
			return describe(n.Node)() + "[" + describe(n.Arg)() + "]"
		case *nodes.String:
			return quoteAsPython(n.Val)
		case *nodes.Integer:
			return n.Location.Val
		}
		return "(...)"
	}
}

func (r *renderer) resolve(name string, f *frame) value {
	for scope := f; scope != nil; scope = scope.parent {
		if v := scope.names[name]; v != nil {
			return v
		}
	}
	if !f.isolated {
		if v := r.variable(name); v != nil {
			return v
		}
	}
	return r.global(name, f.isolated)
}

func isBrackets(n *nodes.Call) bool {
	name, ok := n.Func.(*nodes.Name)
	return ok && (name.Name.Val == bracketsName || name.Name.Val == tupleName)
}

func (r *renderer) evaluateCall(n *nodes.Call, f *frame) value {
	if isBrackets(n) && len(n.Kwargs) == 0 {
		if len(n.Args) == 1 && describe(n.Func)() == bracketsName {
			return r.evaluate(n.Args[0], f)
		}
		return r.newList(tuple, r.evaluateAll(n.Args, f)...)
	}
	var callee value
	if method, ok := n.Func.(*nodes.GetAttribute); ok {
		owner := r.evaluate(method.Node, f)
		if hasPythonAttribute(owner, method.Attribute) || is[*loop](owner) {
			return r.callMethod(owner, r.newCall(method.Attribute, n.Args, n.Kwargs, f))
		}
		callee = r.attribute(owner, method.Attribute, describe(method))
	} else {
		callee = r.evaluate(n.Func, f)
	}
	do, ok := callee.(function)
	if !ok {
		panic(r.misuse(callee, "a macro or a function"))
	}
	return do(r.newCall(describe(n.Func)(), n.Args, n.Kwargs, f))
}

// chain is a run of operators that bind equally, as in `a < b < c`. operators[i] stands after operands[i].
type chain struct {
	operands  []nodes.Node
	operators []string
}

func chainOf(n nodes.Node, kinds ...tokens.Type) (c chain) {
	for {
		binary, ok := n.(*nodes.BinaryExpression)
		if !ok || !slices.Contains(kinds, binary.Operator.Token.Type) {
			break
		}
		c.operands, c.operators, n = append(c.operands, binary.Right), append(c.operators, binary.Operator.Token.Val), binary.Left
	}
	c.operands = append(c.operands, n)
	slices.Reverse(c.operands)
	slices.Reverse(c.operators)
	return c
}

// cut splits a chain at one of its operators.
func (c chain) cut(i int) (before, after chain) {
	return chain{c.operands[:i+1], c.operators[:i]}, chain{c.operands[i+1:], c.operators[i+1:]}
}

func (r *renderer) evaluateBinary(n *nodes.BinaryExpression, f *frame) value {
	comparisons := []tokens.Type{tokens.Equals, tokens.Ne, tokens.LowerThan, tokens.LowerThanOrEqual, tokens.GreaterThan, tokens.GreaterThanOrEqual}
	switch operator := n.Operator.Token; {
	case operator.Type == tokens.Or:
		c := chainOf(n, tokens.Or)
		r.checkElses(c.operators)
		return r.evaluateConditional(c, f)
	case operator.Type == tokens.And:
		if left := r.evaluate(n.Left, f); !r.truth(left) {
			return left
		}
		return r.evaluate(n.Right, f)
	case slices.Contains(comparisons, operator.Type):
		c := chainOf(n, comparisons...)
		r.spend(len(c.operands))
		left := r.evaluate(c.operands[0], f)
		for i, comparison := range c.operators {
			right := r.evaluate(c.operands[i+1], f)
			if !r.compare(comparison, left, right) {
				return boolean(false)
			}
			left = right
		}
		return boolean(true)
	default:
		return r.operate(operator.Val, r.evaluate(n.Left, f), r.evaluate(n.Right, f))
	}
}

func (r *renderer) checkElses(operators []string) {
	hasIf := false
	for _, operator := range operators {
		if operator == "else" && !hasIf {
			panic(r.errorf("syntax error: an else has no if"))
		}
		hasIf = operator == "if" || hasIf && operator == "or"
	}
}

// evaluateConditional evaluates a chain of or, if and else.
func (r *renderer) evaluateConditional(c chain, f *frame) value {
	defer r.nest()()
	r.spend(len(c.operands))
	head, otherwise := c, chain{}
	if i := slices.Index(c.operators, "else"); i >= 0 {
		head, otherwise = c.cut(i)
	}
	for i, operator := range slices.Backward(head.operators) {
		if operator != "if" {
			continue
		}
		switch chosen, condition := head.cut(i); {
		case r.truth(r.evaluateConditional(condition, f)):
			return r.evaluateConditional(chosen, f)
		case otherwise.operands != nil:
			return r.evaluateConditional(otherwise, f)
		}
		return undefined{why: "the condition is false, and has no else", silent: true}
	}
	for _, operand := range c.operands[:len(c.operators)] {
		if v := r.evaluate(operand, f); r.truth(v) {
			return v
		}
	}
	return r.evaluate(c.operands[len(c.operators)], f)
}
