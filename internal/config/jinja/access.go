package jinja

import (
	"slices"
	"strings"
)

// The attributes that Python's own types have. In Jinja, `a.keys` finds these before the key of that name.
const (
	dictAttributes = " clear copy fromkeys get items keys pop popitem setdefault update values "
	listAttributes = " append clear copy count extend index insert pop remove reverse sort start stop step mapping isdisjoint "
	textAttributes = " capitalize casefold center count encode endswith expandtabs find format format_map index isalnum isalpha isascii isdecimal" +
		" isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix" +
		" removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title translate upper zfill "
	numberAttributes = " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag is_integer numerator real to_bytes "
)

func hasPythonAttribute(v value, name string) bool {
	var names string
	switch v.(type) {
	case *dict:
		names = dictAttributes
	case *list:
		names = listAttributes
	case text:
		names = textAttributes
	case boolean, integer, float:
		names = numberAttributes
	}
	return strings.Contains(names, " "+name+" ") || strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__")
}

// attribute evaluates owner.name. described spells the whole expression.
func (r *renderer) attribute(owner value, name string, described func() string) value {
	if hasPythonAttribute(owner, name) {
		return methodAsValue(described)
	}
	return r.item(owner, text(name), described)
}

func methodAsValue(described func() string) value {
	return undefined{why: described() + " names a method of Python's; for a key of that name, write it as ['name']", foreign: true}
}

// item evaluates owner[key].
func (r *renderer) item(owner, key value, described func() string) value {
	if is[undefined](owner) {
		return owner
	}
	r.hash(key)
	name, isName := key.(text)
	var found value
	switch owner := owner.(type) {
	case *dict:
		found = r.get(owner, key)
	case group:
		found = r.variable(string(owner) + "." + r.str(key))
	case *namespace:
		return owner.attribute(r.textOf(key))
	case *loop:
		return owner.attribute(r.textOf(key))
	case *list, text:
		if r.checkComparable(owner); isWhole(key) {
			items := r.itemsOf(owner)
			if i := r.intOf(key); i >= -len(items) && i < len(items) {
				found = items[(i+len(items))%len(items)]
			}
		}
	case function:
		panic(r.misuse(owner, "a map or a list"))
	}
	switch {
	case found != nil:
		return found
	case isName && hasPythonAttribute(owner, string(name)):
		return methodAsValue(described)
	}
	return undefined{why: described() + " is undefined"}
}

func (n *namespace) attribute(name string) value {
	if v := n.names[name]; v != nil {
		return v
	}
	return undefined{why: "the namespace or the imported template has no such name"}
}

func (r *renderer) slice(owner, from, to, step value) value {
	l, isList := owner.(*list)
	if !is[text](owner) && (!isList || l.flavor == view) {
		panic(r.misuse(owner, "a list or text to slice"))
	}
	items, stride := r.itemsOf(owner), 1
	if !is[none](step) {
		stride = max(min(r.intOf(step), len(items)+1), -len(items)-1)
	}
	// Python keeps both ends between the first place and the last, and those differ for a backward step.
	lowest, highest := 0, len(items)
	if stride < 0 {
		lowest, highest = -1, len(items)-1
	} else if stride == 0 {
		panic(r.errorf("the step of a slice cannot be zero"))
	}
	place := func(v value, byDefault int) int {
		if is[none](v) {
			return byDefault
		}
		i := r.intOf(v)
		if i < 0 {
			i += len(items)
		}
		return max(lowest, min(i, highest))
	}
	var chosen []value
	if stride > 0 {
		for i, end := place(from, lowest), place(to, highest); i < end; i += stride {
			chosen = append(chosen, items[i])
		}
	} else {
		for i, end := place(from, highest), place(to, lowest); i > end; i += stride {
			chosen = append(chosen, items[i])
		}
	}
	if isList {
		return r.newList(l.flavor, slices.Clip(chosen)...)
	}
	return r.join(chosen, "")
}
