package jinja

import (
	"regexp"
	"strconv"
	"sync"
)

// test answers `v is NAME`.
func (c *call) test(v value) bool {
	if operator := comparisonNamed(c.name); operator != "" {
		return c.compare(operator, v, c.require("a value to compare with")[0])
	}
	switch c.name {
	case "in":
		return c.contains(c.require("seq")[0], v)
	case "contains":
		return c.contains(v, c.require("value")[0])
	case "divisibleby":
		return !c.truth(c.arithmetic("%", v, c.require("num")[0]))
	case "sameas":
		other := c.require("other")[0]
		if !is[none](other) && !is[boolean](other) {
			panic(c.errorf("sameas is supported with true, false and none"))
		}
		return !c.isUndefined(v) && v.kind() == other.kind() && v == other
	case "version", "version_compare":
		args := c.bind("version", "operator")
		return c.compareVersions(v, c.given(args[0]), c.textOf(orElse(args[1], text("eq"))))
	case "match", "search", "regex":
		args, s := c.bind("pattern", "ignorecase", "multiline"), c.str(v)
		at := c.compile(c.given(args[0]), s, args[1], args[2]).FindStringIndex(s)
		return at != nil && (at[0] == 0 || c.name != "match")
	}
	c.bind()
	return c.testAlone(v)
}

// testAlone has the tests that take no argument.
func (c *call) testAlone(v value) bool {
	switch missing := c.isUndefined(v); c.name {
	case "defined":
		return !missing
	case "undefined":
		return missing
	case "none":
		return is[none](v)
	case "boolean":
		return is[boolean](v)
	case "true", "false":
		return is[boolean](v) && c.truth(v) == (c.name == "true")
	case "integer":
		return is[integer](v)
	case "float":
		return is[float](v)
	case "number":
		return isNumber(v)
	case "string":
		return is[text](v)
	case "mapping":
		return is[*dict](v) || is[group](v)
	case "iterable", "sequence":
		c.checkComparable(v)
		return is[text](v) || is[*list](v) || is[*dict](v)
	case "truthy", "falsy":
		return c.truth(v) == (c.name == "truthy")
	case "odd", "even":
		return c.truth(c.arithmetic("%", v, integer(2))) == (c.name == "odd")
	}
	panic(c.errorf("the test %.40q is not supported", c.name))
}

func comparisonNamed(name string) (operator string) {
	switch name {
	case "==", "eq", "equalto":
		return "=="
	case "!=", "ne":
		return "!="
	case "<", "lt", "lessthan":
		return "<"
	case "<=", "le":
		return "<="
	case ">", "gt", "greaterthan":
		return ">"
	case ">=", "ge":
		return ">="
	}
	return ""
}

var versionPart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]+|[a-z]+|[^0-9a-z.]+`) })

// compareVersions compares loosely: runs of digits as numbers, and the rest as text.
func (c *call) compareVersions(a, b value, written string) bool {
	operator := comparisonNamed(written)
	if alias := map[string]string{"=": "==", "<>": "!="}[written]; alias != "" {
		operator = alias
	}
	if operator == "" || len(written) > 2 {
		panic(c.errorf("version: the operator is one of ==, !=, <, <=, > and >="))
	}
	parts := func(version value) *list {
		if !c.truth(version) || len(c.str(version)) > 1000 {
			panic(c.errorf("version: a version is empty or very long"))
		}
		return c.newList(plainList, mapped(c.listOfTexts(versionPart().FindAllString(c.str(version), -1)).items, func(part value) value {
			digits := c.textOf(part)
			if digits[0] < '0' || digits[0] > '9' {
				return part
			}
			number, err := strconv.ParseInt(digits, 10, 64)
			if err != nil {
				panic(c.errorf("version: a number in it is too large"))
			}
			return integer(number)
		})...)
	}
	return holds(operator, c.order(parts(a), parts(b)))
}
