package jinja

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"
)

func (c *call) regexFilter(v value) value {
	switch c.name {
	case "regex_replace":
		args := c.bind("pattern", "replacement", "ignorecase", "multiline")
		s := c.str(v)
		return c.regexReplace(c.compile(c.given(args[0]), s, args[2], args[3]), s, c.textOf(orElse(args[1], text(""))))
	case "regex_escape":
		c.bind()
		var escaped strings.Builder
		for _, char := range c.textOf(v) {
			// These are the characters that Python's re.escape escapes.
			if strings.ContainsRune("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", char) {
				escaped.WriteByte('\\')
			}
			escaped.WriteRune(char)
		}
		return text(escaped.String())
	case "regex_search":
		if len(c.positional) != 1 {
			panic(c.errorf("regex_search is supported with a pattern alone; take a group out with regex_replace"))
		}
		args, s := c.bind("regex", "ignorecase", "multiline"), c.str(v)
		if at := c.compile(args[0], s, args[1], args[2]).FindStringIndex(s); at != nil {
			return text(s[at[0]:at[1]])
		}
		return none{}
	}
	return nil
}

// compile refuses a pattern that Python and Go would match differently against s.
func (c *call) compile(written value, s string, ignoreCase, multiline value) *regexp.Regexp {
	pattern, flags := c.textOf(written), ""
	if c.flag(ignoreCase) {
		flags += "(?i)"
	}
	if c.flag(multiline) {
		flags += "(?m)"
	}
	has := func(parts ...string) bool {
		for _, part := range parts {
			if strings.Contains(flags+pattern, part) {
				return true
			}
		}
		return false
	}
	isUnusual := func(char rune) bool { return char >= utf8.RuneSelf || char == '\v' || char >= 0x1c && char <= 0x1f }
	parsed, err := syntax.Parse(flags+pattern, syntax.Perl)
	switch {
	case err != nil || len(pattern) > 1000 || has("{,", "[[:", "[^[:", `\p`, `\P`, `\z`, `\Q`, `\x{`, `\B`, "(?U", "(?<"):
		panic(c.errorf("%s: the pattern is invalid or not supported; it must suit both Python and RE2, which has no lookaround or backreference", c.name))
	case strings.ContainsFunc(s+pattern, isUnusual) && has(`\d`, `\D`, `\w`, `\W`, `\s`, `\S`, `\b`, "(?i"):
		panic(c.errorf(`%s: \d, \w, \s, \b and ignorecase are supported for ASCII text only`, c.name))
	case strings.HasSuffix(s, "\n") && uses(parsed, func(part *syntax.Regexp) bool { return part.Op == syntax.OpEndText }):
		panic(c.errorf("%s: $ is not supported for text that ends in a line break; add `| trim` or multiline=true", c.name))
	case uses(parsed, repeatsEmpty):
		panic(c.errorf("%s: repeating a group that can be empty is not supported", c.name))
	}
	c.spend(300*stepCost + programSize(parsed)*(len(s)+stepCost))
	return regexp.MustCompile(flags + pattern)
}

func uses(re *syntax.Regexp, matches func(*syntax.Regexp) bool) bool {
	for _, part := range re.Sub {
		if uses(part, matches) {
			return true
		}
	}
	return matches(re)
}

func programSize(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)
	for _, part := range re.Sub {
		size += programSize(part) * max(re.Min, re.Max, 1)
	}
	return size
}

func repeatsEmpty(re *syntax.Regexp) bool {
	return (re.Op == syntax.OpStar || re.Op == syntax.OpPlus || re.Op == syntax.OpRepeat) && canBeEmpty(re.Sub[0])
}

func canBeEmpty(re *syntax.Regexp) bool {
	empty := 0
	for _, part := range re.Sub {
		if canBeEmpty(part) {
			empty++
		}
	}
	switch re.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpStar, syntax.OpQuest:
		return true
	case syntax.OpAlternate:
		return empty > 0
	}
	return empty == len(re.Sub) || re.Op == syntax.OpRepeat && re.Min == 0
}

func (c *call) regexReplace(re *regexp.Regexp, s, replacement string) text {
	// Python also replaces an empty match that follows another match, and Go does not.
	parsed, _ := syntax.Parse(re.String(), syntax.Perl) // It has compiled.
	if canBeEmpty(parsed) && !matchesOncePerLine(parsed) {
		panic(c.errorf("regex_replace: a pattern that can match nothing is supported only as ^, as $, or between the two"))
	}
	// A mistake in the replacement must show even if nothing matches.
	c.writeReplacement(&strings.Builder{}, re, replacement, "", make([]int, 2*re.NumSubexp()+2))
	var out strings.Builder
	done := 0
	for _, match := range re.FindAllStringSubmatchIndex(s, maxMatches+1) {
		c.spend(templateBudget / maxMatches)
		c.write(&out, s[done:match[0]])
		c.writeReplacement(&out, re, replacement, s, match)
		done = match[1]
	}
	c.write(&out, s[done:])
	return text(out.String())
}

// maxMatches is as many as a template's whole budget pays for.
const maxMatches = 200_000

func matchesOncePerLine(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpBeginText, syntax.OpBeginLine, syntax.OpEndText, syntax.OpEndLine:
		return true
	case syntax.OpConcat:
		first, last := re.Sub[0].Op, re.Sub[len(re.Sub)-1].Op
		crossesLines := uses(re, func(part *syntax.Regexp) bool {
			return part.Op != syntax.OpAnyCharNotNL && len(part.Sub) == 0 && !canBeEmpty(part)
		})
		return first == syntax.OpBeginText && last == syntax.OpEndText || first == syntax.OpBeginLine && last == syntax.OpEndLine && !crossesLines
	}
	return false
}

func (c *call) writeReplacement(out *strings.Builder, re *regexp.Regexp, replacement, s string, match []int) {
	for {
		plain, escape, found := strings.Cut(replacement, `\`)
		if c.write(out, plain); !found {
			return
		}
		c.spend(stepCost)
		if escape != "" && strings.ContainsAny(escape[:1], `\nt`) {
			c.write(out, strings.NewReplacer("n", "\n", "t", "\t").Replace(escape[:1]))
			replacement = escape[1:]
			continue
		}
		var name string
		if rest, named := strings.CutPrefix(escape, "g<"); named && strings.Contains(rest, ">") {
			name, replacement, _ = strings.Cut(rest, ">")
		} else if replacement = strings.TrimLeft(escape, "0123456789"); len(escape)-len(replacement) == 1 && escape[0] != '0' {
			name = escape[:1]
		}
		number, err := strconv.Atoi(name)
		if err != nil {
			number = re.SubexpIndex(name)
		}
		if number < 0 || number > re.NumSubexp() {
			panic(c.errorf(`regex_replace: the replacement supports \\, \n, \t, and \1 or \g<name> for a group that the pattern has`))
		}
		if match[2*number] >= 0 {
			c.write(out, s[match[2*number]:match[2*number+1]])
		}
	}
}
