package jinja

import (
	"slices"
	"strconv"
	"strings"
)

func (c *call) listFilter(v value) value {
	switch c.name {
	case "list":
		c.bind()
		return c.newList(plainList, c.itemsOf(v)...)
	case "first", "last":
		c.bind()
		return c.pick(c.itemsOf(v), func(items []value) value {
			if c.name == "first" {
				return items[0]
			}
			return items[len(items)-1]
		})
	case "min", "max":
		c.bind()
		return c.pick(c.itemsOf(v), func(items []value) value { return c.sorted(items, c.name == "max", c.ignoringCase)[0] })
	case "join":
		args := c.bind("d", "attribute")
		return c.join(mapped(c.itemsOf(v), c.getter(args[1])), c.str(orElse(args[0], text(""))))
	case "sum":
		args := c.bind("attribute", "start")
		total := orElse(args[1], integer(0))
		for _, item := range mapped(c.itemsOf(v), c.getter(args[0])) {
			if is[text](item) || is[float](item) {
				panic(c.misuse(item, "whole numbers or lists to sum"))
			}
			total = c.operate("+", total, item)
		}
		return total
	case "reverse":
		c.bind()
		reversed := slices.Clone(c.itemsOf(v))
		if slices.Reverse(reversed); is[text](v) {
			return c.join(reversed, "")
		}
		return c.newList(plainList, reversed...)
	}
	if items, known := c.listToList(v); known {
		return c.newList(plainList, items...)
	}
	return nil
}

func (c *call) pick(items []value, choose func([]value) value) value {
	if len(items) == 0 {
		return undefined{why: c.name + ": the list is empty"}
	}
	return choose(items)
}

func (c *call) listToList(v value) (items []value, known bool) {
	switch c.name {
	case "sort":
		args := c.bind("reverse", "case_sensitive", "attribute")
		// Jinja compares lists of keys, so equal keys need no order.
		key := c.sortKey(args[1], args[2])
		return c.sorted(c.itemsOf(v), c.flag(args[0]), func(item value) value { return c.newList(plainList, key(item)) }), true
	case "unique":
		args := c.bind("case_sensitive", "attribute")
		return c.unique(c.itemsOf(v), c.sortKey(args[0], args[1])), true
	case "union", "difference", "intersect":
		return c.setOperation(v, c.require("another list")[0]), true
	case "zip":
		c.keywordsAreUnsupported()
		return c.zip(append([]value{v}, c.positional...)), true
	case "flatten":
		return c.flatten(v, c.intOf(orElse(c.bind("levels")[0], integer(maxDepth)))), true
	case "map":
		return c.mapItems(c.itemsOrNothing(v)), true
	case "select", "reject", "selectattr", "rejectattr":
		return c.selectItems(c.itemsOrNothing(v)), true
	}
	return nil, false
}

// zip ends with the shortest list.
func (r *renderer) zip(lists []value) (tuples []value) {
	columns := make([][]value, len(lists))
	for i, l := range lists {
		columns[i] = r.itemsOf(l)
	}
	for i := range columns[0] {
		var row []value
		for _, items := range columns {
			if r.spend(stepCost); i >= len(items) {
				return tuples
			}
			row = append(row, items[i])
		}
		tuples = append(tuples, r.newList(tuple, row...))
	}
	return tuples
}

// itemsOrNothing takes any false value for an empty list, as map and select do.
func (r *renderer) itemsOrNothing(v value) []value {
	if !r.truth(v) {
		return nil
	}
	return r.itemsOf(v)
}

// getter follows a path such as "address.port" into an item. Without a path it returns the item.
func (c *call) getter(path value) func(value) value {
	if path == nil || is[none](path) {
		return func(item value) value { return item }
	}
	keys := []value{path}
	if dotted, ok := path.(text); ok {
		if strings.Contains(string(dotted), ",") {
			panic(c.errorf("%s is supported with one attribute only", c.name))
		}
		keys = mapped(c.listOfTexts(c.split(string(dotted), text("."), -1)).items, func(key value) value {
			if index, err := strconv.ParseUint(c.textOf(key), 10, 31); err == nil {
				return integer(index)
			}
			return key
		})
	}
	return func(item value) value {
		for _, key := range keys {
			item = c.item(item, key, func() string { return "the attribute that " + c.name + " reads" })
		}
		return item
	}
}

func (r *renderer) ignoringCase(v value) value {
	if s, ok := v.(text); ok {
		return r.changeCase("lower", string(s))
	}
	return v
}

func (c *call) sortKey(caseSensitive, attribute value) func(value) value {
	get := c.getter(attribute)
	if c.flag(caseSensitive) {
		return get
	}
	return func(item value) value { return c.ignoringCase(get(item)) }
}

func (r *renderer) sorted(items []value, reverse bool, key func(value) value) []value {
	keys, places := mapped(items, key), make([]int, len(items))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int {
		if reverse {
			a, b = b, a
		}
		return r.order(keys[a], keys[b])
	})
	result := make([]value, len(items))
	for i, place := range places {
		result[i] = items[place]
	}
	return result
}

func (r *renderer) unique(items []value, key func(value) value) (kept []value) {
	// Ansible compares the items themselves, case and all, once one of them is a list or a map.
	if slices.ContainsFunc(items, func(item value) bool { return is[*list](key(item)) || is[*dict](key(item)) }) {
		for _, item := range items {
			if !is[*list](item) && !is[*dict](item) || bulkOf(key(item)) != bulkOf(item) {
				panic(r.errorf("unique is not supported for a mix of single values, lists and maps"))
			}
			if !slices.ContainsFunc(kept, func(other value) bool { return r.equal(item, other) }) {
				kept = append(kept, item)
			}
		}
		return kept
	}
	seen := map[value]bool{}
	for _, item := range items {
		if hash := r.hash(key(item)); !seen[hash] {
			seen[hash], kept = true, append(kept, item)
		}
	}
	return kept
}

func (c *call) setOperation(a, b value) []value {
	for _, operand := range []value{a, b} {
		if l, ok := operand.(*list); !ok || l.flavor != plainList {
			panic(c.misuse(operand, "a list"))
		}
	}
	items := slices.Concat(c.itemsOf(a), c.itemsOf(b))
	if c.name != "union" {
		items = slices.DeleteFunc(slices.Clone(c.itemsOf(a)), func(item value) bool { return c.contains(b, item) == (c.name == "difference") })
	}
	return c.unique(items, c.getter(nil))
}

func (r *renderer) flatten(v value, levels int) (flat []value) {
	for _, item := range r.itemsOf(v) {
		switch {
		case r.equal(item, none{}) || r.equal(item, text("None")) || r.equal(item, text("null")):
		case is[*list](item) && levels > 0:
			flat = append(flat, r.flatten(item, levels-1)...)
		default:
			flat = append(flat, item)
		}
	}
	return flat
}

// inner returns the call that map and select make for each item: the first argument names it, and the rest are its own.
func (c *call) inner(arguments []value) call {
	name := strings.TrimPrefix(c.textOf(arguments[0]), "ansible.builtin.")
	return call{renderer: c.renderer, name: name, positional: arguments[1:], keywords: c.keywords}
}

func (c *call) mapItems(items []value) []value {
	if len(c.positional) > 0 {
		each := c.inner(c.positional)
		return mapped(items, func(item value) value {
			defer c.nest()()
			again := each
			return c.filter(item, &again)
		})
	}
	args := c.bind("attribute", "default")
	get := c.getter(c.given(args[0]))
	return mapped(items, func(item value) value {
		found := get(item)
		if args[1] != nil && !is[none](args[1]) && c.isUndefined(found) {
			if strings.Contains(c.str(args[0]), ".") {
				panic(c.errorf("map: default is not supported for an attribute with dots; add `| map('default', ...)`"))
			}
			return args[1]
		}
		return found
	})
}

func (c *call) selectItems(items []value) []value {
	arguments, get := c.positional, c.getter(nil)
	if strings.HasSuffix(c.name, "attr") {
		if len(arguments) == 0 {
			panic(c.errorf("%s needs an attribute", c.name))
		}
		arguments, get = arguments[1:], c.getter(arguments[0])
	}
	passes := c.truth
	if len(arguments) > 0 {
		each := c.inner(arguments)
		passes = each.test
	}
	return slices.DeleteFunc(slices.Clone(items), func(item value) bool {
		c.spend(stepCost)
		return passes(get(item)) == strings.HasPrefix(c.name, "reject")
	})
}
