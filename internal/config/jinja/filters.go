package jinja

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// filter applies a filter, or a test that regroup has spelt as one.
func (r *renderer) filter(v value, c *call) value {
	if name, negated := strings.CutPrefix(c.name, negatedPrefix); negated {
		c.name = name
		return boolean(!c.test(v))
	}
	if name, isTest := strings.CutPrefix(c.name, testPrefix); isTest {
		c.name = name
		return boolean(c.test(v))
	}
	if result := c.choiceFilter(v); result != nil {
		return r.unrolled(result)
	}
	if is[undefined](v) {
		panic(r.misuse(v, ""))
	}
	// Each of these may read the whole value, and returns nil for a name that is not its own.
	r.spend(bulkOf(v).size / 4)
	for _, family := range []func(value) value{c.numberFilter, c.textFilter, c.listFilter, c.dictFilter, c.encodingFilter, c.regexFilter} {
		if result := family(v); result != nil {
			r.reserve(1, bulkOf(result).size)
			return result
		}
	}
	if other := map[string]string{"to_yaml": "to_nice_yaml", "tojson": "to_json"}[c.name]; other != "" {
		panic(r.errorf("the filter %q is not supported; %s gives the same data in another layout", c.name, other))
	}
	panic(r.errorf("the filter %.40q is not supported", c.name))
}

// choiceFilter has the filters that only look at a value.
func (c *call) choiceFilter(v value) value {
	switch c.name {
	case "default", "d":
		args := c.bind("default_value", "boolean")
		if c.isUndefined(v) || c.flag(args[1]) && !c.truth(v) {
			return orElse(args[0], text(""))
		}
		return v
	case "mandatory":
		message := c.bind("msg")[0]
		if c.isUndefined(v) {
			failure := c.errorf("a mandatory value is missing: %s", v.(undefined).why)
			failure.Remark = c.str(orElse(message, text("")))
			panic(failure)
		}
		return v
	case "ternary":
		args := c.bind("true_val", "false_val", "none_val")
		c.given(args[0])
		c.given(args[1])
		switch {
		case is[none](v) && args[2] != nil && !is[none](args[2]):
			return args[2]
		case c.truth(v):
			return args[0]
		}
		return args[1]
	case "length", "count":
		c.bind()
		if s, ok := v.(text); ok {
			c.spend(len(s) / 4)
			return integer(utf8.RuneCountInString(string(s)))
		}
		return integer(len(c.itemsOf(v)))
	}
	return nil
}

// unrolled makes a list of a view, as Ansible does with the result of every filter.
func (r *renderer) unrolled(v value) value {
	if l, ok := v.(*list); ok && l.flavor == view {
		return r.newList(plainList, l.items...)
	}
	return v
}

func (c *call) numberFilter(v value) value {
	switch c.name {
	case "bool":
		c.bind()
		return c.toBool(v)
	case "int":
		return c.toInt(v, orElse(c.bind("default")[0], integer(0)))
	case "float":
		return c.toFloat(v, orElse(c.bind("default")[0], float(0)))
	case "abs":
		if c.bind(); is[float](v) {
			return float(math.Abs(c.floatOf(v)))
		}
		return c.arithmetic("*", v, integer(c.order(v, integer(0))))
	case "round":
		args := c.bind("precision", "method")
		return c.round(v, c.intOf(orElse(args[0], integer(0))), c.textOf(orElse(args[1], text("common"))))
	}
	return nil
}

func (r *renderer) toBool(v value) value {
	switch v := v.(type) {
	case none, boolean:
		return v
	case text:
		word := strings.ToLower(string(v))
		return boolean(word == "yes" || word == "on" || word == "1" || word == "true")
	}
	return boolean(r.equal(v, integer(1)))
}

func (r *renderer) toInt(v, byDefault value) value {
	if isWhole(v) {
		return integer(r.intOf(v))
	}
	if s, ok := v.(text); ok {
		if whole, err := strconv.ParseInt(strings.TrimSpace(string(s)), 10, 64); err == nil {
			return integer(whole)
		}
	}
	f, ok := r.toFloat(v, none{}).(float)
	if !ok {
		return byDefault
	}
	if math.Abs(float64(f)) >= 1<<53 {
		panic(r.errorf("a number is too large for int"))
	}
	return integer(f)
}

var (
	decimalNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`) })
	// unusualNumber matches what else Python may read as a number.
	unusualNumber = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^[-+]?(inf|infinity|nan|[\p{Nd}.][\p{Nd}_.e+-]*)$`)
	})
)

func (r *renderer) toFloat(v, byDefault value) value {
	if r.checkComparable(v); isNumber(v) {
		return float(r.floatOf(v))
	}
	s, _ := v.(text)
	digits := strings.TrimFunc(string(s), isSpace)
	switch {
	case decimalNumber().MatchString(digits):
		f, _ := strconv.ParseFloat(digits, 64) // A number out of range comes back as infinite.
		return r.finite(f)
	case unusualNumber().MatchString(digits) && strings.Trim(digits, "0123456789.eE+-") != "":
		panic(r.errorf("a number is spelt in a way that is not supported"))
	}
	return byDefault
}

func (r *renderer) round(v value, precision int, method string) value {
	if precision < 0 || precision > 15 {
		panic(r.errorf("round is supported with a precision from 0 to 15"))
	}
	scale := math.Pow10(precision)
	scaled := r.floatOf(r.arithmetic("*", v, integer(scale)))
	switch {
	case method == "common" && isWhole(v):
		return integer(r.intOf(v))
	case method == "common":
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(r.floatOf(v), 'f', precision, 64), 64) // It reads what it has written.
		return float(rounded)
	case method == "ceil":
		return r.arithmetic("/", r.toInt(float(math.Ceil(scaled)), nil), integer(scale))
	case method == "floor":
		return r.arithmetic("/", r.toInt(float(math.Floor(scaled)), nil), integer(scale))
	}
	panic(r.errorf("the method of round is common, ceil or floor"))
}
