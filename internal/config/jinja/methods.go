package jinja

import (
	"slices"
	"strings"
)

// callMethod calls one of the methods of Python's own types.
func (r *renderer) callMethod(owner value, c *call) value {
	c.keywordsAreUnsupported()
	var result value
	switch owner := owner.(type) {
	case text:
		r.spend(len(owner))
		result = c.textMethod(string(owner))
	case *dict:
		result = c.dictMethod(owner)
	case *list:
		if r.checkComparable(owner); c.name == "index" {
			wanted := c.require("value")[0]
			if i := slices.IndexFunc(owner.items, func(item value) bool { return r.equal(item, wanted) }); i >= 0 {
				return integer(i)
			}
			panic(r.errorf("index: the value is not in the list"))
		}
	case *loop:
		if c.name == "cycle" && len(c.positional) > 0 {
			result = c.positional[owner.index%len(c.positional)]
		}
	}
	switch {
	case result != nil:
		return result
	case slices.Contains([]string{"append", "extend", "update", "pop", "insert", "remove", "setdefault"}, c.name):
		panic(r.errorf("%s is not supported, since values cannot be changed; use a namespace, as in `set ns.all = ns.all + [x]`", c.name))
	}
	panic(r.errorf("the method %s of %s is not supported", c.name, owner.kind()))
}

func (c *call) textMethod(s string) value {
	switch c.name {
	case "lower", "upper", "capitalize":
		c.bind()
		return c.changeCase(c.name, s)
	case "strip", "lstrip", "rstrip":
		return c.strip(c.name, s, c.bind("chars")[0])
	case "startswith":
		return c.hasAffix(s, strings.HasPrefix)
	case "endswith":
		return c.hasAffix(s, strings.HasSuffix)
	case "replace":
		args := c.bind("old", "new", "count")
		return c.replace(s, c.textOf(c.given(args[0])), c.textOf(c.given(args[1])), args[2])
	case "split":
		args := c.bind("sep", "maxsplit")
		return c.listOfTexts(c.split(s, orElse(args[0], none{}), c.intOf(orElse(args[1], integer(-1)))))
	case "splitlines":
		c.bind()
		return c.listOfTexts(c.splitLines(s))
	case "join":
		items := c.itemsOf(c.require("items")[0])
		for _, item := range items {
			c.textOf(item)
		}
		return c.join(items, s)
	}
	return nil
}

func (c *call) hasAffix(s string, has func(s, affix string) bool) boolean {
	affixes := c.require("the text to look for")
	if several, ok := affixes[0].(*list); ok && several.flavor == tuple {
		affixes = several.items
	}
	c.spend(len(affixes) * (stepCost + len(s)/16))
	return boolean(slices.ContainsFunc(affixes, func(affix value) bool { return has(s, c.textOf(affix)) }))
}

// split cuts at white space if the separator is none. A negative limit means any number of cuts.
func (r *renderer) split(s string, separator value, limit int) (parts []string) {
	if is[none](separator) {
		for s = strings.TrimLeftFunc(s, isSpace); s != ""; limit-- {
			r.spend(stepCost)
			end := strings.IndexFunc(s, isSpace)
			if end < 0 || limit == 0 {
				return append(parts, s)
			}
			parts, s = append(parts, s[:end]), strings.TrimLeftFunc(s[end:], isSpace)
		}
		return parts
	}
	if r.textOf(separator) == "" {
		panic(r.errorf("split: the separator is empty"))
	}
	r.reserve(strings.Count(s, r.textOf(separator)), stepCost)
	if limit < 0 || limit > len(s) {
		return strings.Split(s, r.textOf(separator))
	}
	return strings.SplitN(s, r.textOf(separator), limit+1)
}

func (c *call) dictMethod(d *dict) value {
	if c.name == "get" {
		args := c.bind("key", "default")
		return orElse(c.get(d, c.given(args[0])), orElse(args[1], none{}))
	}
	c.bind()
	switch c.name {
	case "keys":
		return c.newList(view, d.keys...)
	case "values":
		return c.newList(view, mapped(d.keys, func(key value) value { return c.get(d, key) })...)
	case "items":
		return c.newList(view, c.pairsOf(d)...)
	}
	return nil
}

func (r *renderer) pairsOf(d *dict) []value {
	return mapped(d.keys, func(key value) value { return r.newList(tuple, key, r.get(d, key)) })
}

func mapped(items []value, convert func(value) value) []value {
	converted := make([]value, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
