package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// value is one of the types below. They behave as Python's do. Only a namespace can be changed.
type value interface{ kind() string }

type (
	none    struct{}
	boolean bool
	integer int64
	float   float64
	text    string

	list struct {
		items  []value
		flavor flavor
		bulk
	}

	// dict keeps its keys in the order in which they were added.
	dict struct {
		keys   []value
		values map[value]value
		bulk
	}

	// undefined fails when it is used, unless that use is a test for it or a default.
	undefined struct {
		why string
		// silent is the result of `a if b` where b is false. It prints as nothing.
		silent bool
		// foreign is something that Ansible defines. To call it undefined would give other bytes.
		foreign bool
	}

	namespace struct{ names map[string]value }
	// group stands for the variables whose names start with it and a dot.
	group    string
	function func(*call) value
)

type flavor int

const (
	plainList flavor = iota
	tuple
	// view is what range() and keys() give. Python iterates it as a list, but prints and compares it otherwise.
	view
)

// bulk is the size of a value with all that it holds, counting shared parts each time.
type bulk struct{ size, depth int }

func (none) kind() string       { return "none" }
func (boolean) kind() string    { return "a boolean" }
func (integer) kind() string    { return "a whole number" }
func (float) kind() string      { return "a decimal number" }
func (text) kind() string       { return "text" }
func (*dict) kind() string      { return "a map" }
func (undefined) kind() string  { return "undefined" }
func (*namespace) kind() string { return "a namespace" }
func (g group) kind() string    { return "the group of variables " + string(g) + ".*" }
func (function) kind() string   { return "a function" }
func (*loop) kind() string      { return "the loop" }

func (l *list) kind() string {
	return [...]string{"a list", "a tuple", "a range or a view (add `| list`)"}[l.flavor]
}

func unsupported(what string) undefined {
	return undefined{why: what + " is not supported", foreign: true}
}

func bulkOf(v value) bulk {
	switch v := v.(type) {
	case text:
		return bulk{size: 16 + len(v)}
	case *list:
		return v.bulk
	case *dict:
		return v.bulk
	}
	return bulk{size: 16}
}

func (r *renderer) grow(b *bulk, part value) {
	added := bulkOf(part)
	b.size, b.depth = b.size+added.size, max(b.depth, added.depth+1)
	if r.spend(stepCost); b.size > maxValueSize || b.depth > maxDepth {
		panic(r.errorf("a value grows larger than 16 MiB or deeper than %d levels, which are the limits", maxDepth))
	}
}

func (r *renderer) newList(f flavor, items ...value) *list {
	l := &list{items: items, flavor: f, bulk: bulk{size: 16}}
	for _, item := range items {
		r.grow(&l.bulk, item)
	}
	return l
}

func (r *renderer) listOfTexts(texts []string) *list {
	items := make([]value, len(texts))
	for i, s := range texts {
		items[i] = text(s)
	}
	return r.newList(plainList, items...)
}

func newDict() *dict { return &dict{values: map[value]value{}, bulk: bulk{size: 16}} }

// put is for a dict that is still being made.
func (r *renderer) put(d *dict, key, v value) {
	if r.get(d, key) == nil {
		d.keys = append(d.keys, key)
	}
	d.values[r.hash(key)] = v
	r.grow(&d.bulk, key)
	r.grow(&d.bulk, v)
}

// get returns nil if the key is missing.
func (r *renderer) get(d *dict, key value) value { return d.values[r.hash(key)] }

// hash makes equal keys the same: in Python, 1, 1.0 and true are one key.
func (r *renderer) hash(key value) value {
	r.spend(bulkOf(key).size / 16)
	switch key := key.(type) {
	case text, integer, none:
		return key
	case boolean:
		return integer(r.intOf(key))
	case float:
		if key == float(integer(key)) {
			return integer(key)
		}
		return key
	}
	panic(r.misuse(key, "a key"))
}

// misuse is the error for a value of the wrong type.
func (r *renderer) misuse(v value, expected string) *Error {
	if missing, ok := v.(undefined); ok {
		failure := r.errorf("%s", missing.why)
		failure.undefined = !missing.foreign && !missing.silent
		return failure
	}
	return r.errorf("expected %s, found %s", expected, v.kind())
}

// isUndefined fails for what only Ansible defines.
func (r *renderer) isUndefined(v value) bool {
	missing, is := v.(undefined)
	if is && missing.foreign {
		panic(r.misuse(v, ""))
	}
	return is
}

func (r *renderer) truth(v value) bool {
	switch v := v.(type) {
	case none:
		return false
	case boolean, integer, float:
		return !r.equal(v, integer(0))
	case text:
		return v != ""
	case *list:
		return len(v.items) > 0
	case *dict:
		return len(v.keys) > 0
	case undefined:
		if v.silent {
			return false
		}
	}
	panic(r.misuse(v, "a value that is true or false"))
}

func (r *renderer) textOf(v value) string {
	s, ok := v.(text)
	if !ok {
		panic(r.misuse(v, "text"))
	}
	return string(s)
}

func (r *renderer) intOf(v value) int {
	switch v := v.(type) {
	case integer:
		return int(v)
	case boolean:
		if v {
			return 1
		}
		return 0
	}
	panic(r.misuse(v, "a whole number"))
}

func (r *renderer) floatOf(v value) float64 {
	if f, ok := v.(float); ok {
		return float64(f)
	}
	if !isNumber(v) {
		panic(r.misuse(v, "a number"))
	}
	whole := float64(r.intOf(v))
	if math.Abs(whole) >= 1<<53 {
		panic(r.errorf("a whole number is too large to be used as a decimal one"))
	}
	return whole
}

func (r *renderer) dictOf(v value) *dict {
	d, ok := v.(*dict)
	if !ok {
		panic(r.misuse(v, "a map"))
	}
	return d
}

func isNumber(v value) bool { return isWhole(v) || is[float](v) }
func isWhole(v value) bool  { return is[integer](v) || is[boolean](v) }

func is[T value](v value) bool {
	_, ok := v.(T)
	return ok
}

// itemsOf returns what a loop over a value gives. The caller must not change it.
func (r *renderer) itemsOf(v value) []value {
	switch v := v.(type) {
	case *list:
		return v.items
	case *dict:
		return v.keys
	case text:
		r.reserve(utf8.RuneCountInString(string(v)), stepCost)
		var chars []value
		for _, char := range v {
			chars = append(chars, text(char))
		}
		return chars
	}
	panic(r.misuse(v, "a list, a map or text"))
}

func (r *renderer) checkComparable(v value) {
	switch v := v.(type) {
	case none, boolean, integer, float, text, *dict:
		return
	case *list:
		if v.flavor != view {
			return
		}
	}
	panic(r.misuse(v, "a value to compare"))
}

func (r *renderer) equal(a, b value) bool {
	r.spend(stepCost / 8)
	r.checkComparable(a)
	r.checkComparable(b)
	if isNumber(a) && isNumber(b) {
		return r.order(a, b) == 0
	}
	switch a := a.(type) {
	case *list:
		other, ok := b.(*list)
		return ok && a.flavor == other.flavor && slices.EqualFunc(a.items, other.items, r.equal)
	case *dict:
		other, ok := b.(*dict)
		return ok && len(a.keys) == len(other.keys) && !slices.ContainsFunc(a.keys, func(key value) bool {
			return r.get(other, key) == nil || !r.equal(r.get(a, key), r.get(other, key))
		})
	}
	r.spend(bulkOf(a).size / 16)
	return a == b
}

func (r *renderer) order(a, b value) int {
	r.spend(stepCost / 8)
	r.checkComparable(a)
	r.checkComparable(b)
	first, _ := a.(*list)
	second, _ := b.(*list)
	switch {
	case isWhole(a) && isWhole(b):
		return cmp.Compare(r.intOf(a), r.intOf(b))
	case isNumber(a) && isNumber(b):
		return cmp.Compare(r.floatOf(a), r.floatOf(b))
	case is[text](a) && is[text](b):
		r.spend(bulkOf(a).size / 16)
		return strings.Compare(r.textOf(a), r.textOf(b))
	case first != nil && second != nil && first.flavor == second.flavor:
		return slices.CompareFunc(first.items, second.items, func(x, y value) int {
			if r.equal(x, y) {
				return 0
			}
			return r.order(x, y)
		})
	}
	panic(r.errorf("cannot tell which is greater of %s and %s", a.kind(), b.kind()))
}
