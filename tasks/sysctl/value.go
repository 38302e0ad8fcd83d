package sysctl

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// syntax is how the kernel reads a key's value. It shows a value in its own spelling, whatever was written.
type syntax int

const (
	// wordList is words and numbers in order.
	wordList syntax = iota
	// wordSet is words in any order.
	wordSet
	// rangeList is a set of numbers, such as 9100,30000-32767.
	rangeList
	// hexMask is a mask of CPUs in hexadecimal, with a comma after every 32 bits.
	hexMask
)

func (k Key) syntax() syntax {
	switch k {
	case "net/ipv4/tcp_allowed_congestion_control", "kernel/seccomp/actions_logged":
		return wordSet
	case "net/ipv4/ip_local_reserved_ports", "net/ipv6/icmp/ratemask", "kernel/watchdog_cpumask":
		return rangeList
	case "net/core/flow_limit_cpu_bitmap", "net/core/rps_default_mask":
		return hexMask
	}
	return wordList
}

// Spell returns a value in a form that the kernel takes for k. A list of ranges, for one, must have no spaces.
func (k Key) Spell(value string) string { return k.syntax().spell(value) }

func (s syntax) spell(value string) string {
	if s == rangeList && number(value) == nil {
		return spellRanges(value)
	}
	return value
}

func (s syntax) same(a, b string) bool {
	first, second := strings.Fields(s.spell(a)), strings.Fields(s.spell(b))
	read := number
	switch s {
	case wordSet:
		slices.Sort(first)
		slices.Sort(second)
		first, second = slices.Compact(first), slices.Compact(second)
	case hexMask:
		read = mask
	}
	return slices.EqualFunc(first, second, func(a, b string) bool {
		x, y := read(a), read(b)
		return a == b || x != nil && y != nil && x.Cmp(y) == 0
	})
}

// number reads decimal, octal and hexadecimal, as the kernel does. Some values need all of 64 bits.
func number(word string) *big.Int {
	n, _ := new(big.Int).SetString(word, 0)
	return n
}

func mask(word string) *big.Int {
	var digits strings.Builder
	for group := range strings.SplitSeq(word, ",") {
		fmt.Fprintf(&digits, "%08s", group)
	}
	n, _ := new(big.Int).SetString(digits.String(), 16)
	return n
}

// span is the numbers from first to last.
type span struct{ first, last uint64 }

// spellRanges sorts and joins ranges as the kernel does. It leaves a value that it cannot read for the kernel to refuse.
func spellRanges(value string) string {
	var spans []span
	for item := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ' ' }) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 0, 32)
		last, lastErr := strconv.ParseUint(to, 0, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return value
		}
		spans = append(spans, span{first, last})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var joined []span
	for _, next := range spans {
		if end := len(joined) - 1; end >= 0 && next.first <= joined[end].last+1 {
			joined[end].last = max(joined[end].last, next.last)
		} else {
			joined = append(joined, next)
		}
	}
	items := make([]string, len(joined))
	for i, s := range joined {
		items[i] = strconv.FormatUint(s.first, 10)
		if s.last > s.first {
			items[i] += "-" + strconv.FormatUint(s.last, 10)
		}
	}
	return strings.Join(items, ",")
}
