package jinja

import (
	"math"
	"math/big"
	"slices"
	"strings"
)

func (r *renderer) compare(operator string, a, b value) bool {
	switch operator {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	}
	return holds(operator, r.order(a, b))
}

// holds says whether an operator is true of two values, given their order.
func holds(operator string, order int) bool {
	switch {
	case order < 0:
		return operator[0] == '<' || operator == "!="
	case order > 0:
		return operator[0] == '>' || operator == "!="
	}
	return strings.HasSuffix(operator, "=") && operator != "!="
}

func (r *renderer) contains(container, v value) bool {
	switch container := container.(type) {
	case text:
		r.spend(len(container) / 4)
		return strings.Contains(string(container), r.textOf(v))
	case *dict:
		return r.get(container, v) != nil
	}
	r.checkComparable(v)
	return slices.ContainsFunc(r.itemsOf(container), func(item value) bool { return r.equal(item, v) })
}

func (r *renderer) operate(operator string, a, b value) value {
	first, _ := a.(*list)
	second, _ := b.(*list)
	switch {
	case operator == "~", operator == "+" && is[text](a) && is[text](b):
		return r.join([]value{a, b}, "")
	case operator == "+" && first != nil && second != nil && first.flavor == second.flavor && first.flavor != view:
		return r.newList(first.flavor, slices.Concat(first.items, second.items)...)
	case operator == "%" && is[text](a) && second != nil && second.flavor == tuple:
		return r.format(r.textOf(a), second.items)
	case operator == "%" && is[text](a):
		return r.format(r.textOf(a), []value{b})
	case operator == "*" && isWhole(a) && !isNumber(b):
		return r.repeat(b, r.intOf(a))
	case operator == "*" && isWhole(b) && !isNumber(a):
		return r.repeat(a, r.intOf(b))
	}
	return r.arithmetic(operator, a, b)
}

func (r *renderer) repeat(v value, count int) value {
	count = max(count, 0)
	if l, ok := v.(*list); ok && l.flavor != view {
		r.reserve(count, l.size)
		return r.newList(l.flavor, slices.Repeat(l.items, count)...)
	}
	r.reserve(count, len(r.textOf(v)))
	return text(strings.Repeat(r.textOf(v), count))
}

func (r *renderer) arithmetic(operator string, a, b value) value {
	for _, operand := range []value{a, b} {
		if is[undefined](operand) {
			panic(r.misuse(operand, ""))
		}
	}
	switch {
	case !isNumber(a) || !isNumber(b):
		panic(r.errorf("cannot apply %s to %s and %s; `| int` makes a number of text, and ~ joins anything as text", operator, a.kind(), b.kind()))
	case (operator[0] == '/' || operator == "%") && !r.truth(b):
		panic(r.errorf("division by zero"))
	case isWhole(a) && isWhole(b) && operator != "/":
		return r.wholeArithmetic(operator, int64(r.intOf(a)), int64(r.intOf(b)))
	}
	switch x, y := r.floatOf(a), r.floatOf(b); operator {
	case "+":
		return r.finite(x + y)
	case "-":
		return r.finite(x - y)
	case "*":
		return r.finite(x * y)
	case "/":
		return r.finite(x / y)
	}
	panic(r.errorf("%s is supported for whole numbers only; add `| int`", operator))
}

func (r *renderer) finite(f float64) float {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		panic(r.errorf("a number is infinite or not a number, which is not supported"))
	}
	return float(f)
}

func (r *renderer) wholeArithmetic(operator string, a, b int64) integer {
	x, y := big.NewInt(a), big.NewInt(b)
	switch operator {
	case "+":
		x.Add(x, y)
	case "-":
		x.Sub(x, y)
	case "*":
		x.Mul(x, y)
	case "**":
		if a < 0 || b < 0 || b > 64 {
			panic(r.errorf("** is supported for a base from 0 and a power from 0 to 64"))
		}
		x.Exp(x, y, nil)
	default:
		// Python rounds a quotient down, where Go rounds it towards zero.
		_, rest := x.QuoRem(x, y, new(big.Int))
		if rest.Sign()*y.Sign() < 0 {
			x.Sub(x, big.NewInt(1))
			rest.Add(rest, y)
		}
		if operator == "%" {
			x = rest
		}
	}
	if !x.IsInt64() {
		panic(r.errorf("a whole number needs more than 64 bits, which is not supported"))
	}
	return integer(x.Int64())
}
