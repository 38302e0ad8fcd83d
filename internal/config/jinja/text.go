package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

func (c *call) textFilter(v value) value {
	switch c.name {
	case "string":
		c.bind()
		return text(c.str(v))
	case "lower", "upper", "capitalize":
		c.bind()
		return c.changeCase(c.name, c.str(v))
	case "trim":
		return c.strip("strip", c.str(v), c.bind("chars")[0])
	case "replace":
		args := c.bind("old", "new", "count")
		return c.replace(c.str(v), c.str(c.given(args[0])), c.str(c.given(args[1])), args[2])
	case "split":
		return c.callMethod(text(c.textOf(v)), c)
	case "format":
		c.keywordsAreUnsupported()
		return c.format(c.str(v), c.positional)
	case "indent":
		args := c.bind("width", "first", "blank")
		return c.indent(c.textOf(v), orElse(args[0], integer(4)), c.flag(args[1]), c.flag(args[2]))
	case "comment":
		return c.comment(c.textOf(v))
	case "quote":
		c.bind()
		return text(quoteForShell(c.strOrEmpty(v)))
	case "basename":
		c.bind()
		return text(c.textOf(v)[strings.LastIndex(c.textOf(v), "/")+1:])
	case "dirname":
		c.bind()
		folder := c.textOf(v)[:strings.LastIndex(c.textOf(v), "/")+1]
		if trimmed := strings.TrimRight(folder, "/"); trimmed != "" {
			return text(trimmed)
		}
		return text(folder)
	}
	return nil
}

func (c *call) keywordsAreUnsupported() {
	if len(c.keywords) > 0 {
		panic(c.errorf("%s: the argument %s is not supported", c.name, c.keywords[0].name))
	}
}

// strOrEmpty is str, but for none, which gives nothing.
func (r *renderer) strOrEmpty(v value) string {
	if is[none](v) {
		return ""
	}
	return r.str(v)
}

// isSpace is Python's idea of white space.
func isSpace(char rune) bool { return unicode.IsSpace(char) || char >= 0x1c && char <= 0x1f }

// hasSpecialCasing is true of the letters that Python may map to several, or by their place in a word.
func hasSpecialCasing(char rune) bool {
	isCased := unicode.IsUpper(char) || unicode.IsLower(char) || unicode.IsTitle(char)
	isCommon := char <= 'ž' && char != 'İ' && char != 'ŉ' || unicode.Is(unicode.Cyrillic, char)
	return isCased && !isCommon
}

// changeCase takes lower, upper or capitalize.
func (r *renderer) changeCase(how, s string) text {
	if strings.ContainsFunc(s, hasSpecialCasing) || how != "lower" && strings.Contains(s, "ß") {
		panic(r.errorf("changing case is supported for the common Latin and Cyrillic letters only"))
	}
	switch _, first := utf8.DecodeRuneInString(s); how {
	case "lower":
		return text(strings.ToLower(s))
	case "upper":
		return text(strings.ToUpper(s))
	default:
		return text(strings.ToUpper(s[:first]) + strings.ToLower(s[first:]))
	}
}

// strip takes strip, lstrip or rstrip.
func (r *renderer) strip(how, s string, chars value) text {
	goes := isSpace
	if chars != nil && !is[none](chars) {
		set := r.textOf(chars)
		goes = func(char rune) bool {
			r.spend(len(set) / 16)
			return strings.ContainsRune(set, char)
		}
	}
	if how != "rstrip" {
		s = strings.TrimLeftFunc(s, goes)
	}
	if how != "lstrip" {
		s = strings.TrimRightFunc(s, goes)
	}
	return text(s)
}

func (r *renderer) replace(s, old, replacement string, count value) text {
	limit := -1
	if count != nil && !is[none](count) {
		limit = r.intOf(count)
	}
	r.reserve(strings.Count(s, old), len(replacement))
	r.reserve(1, len(s))
	return text(strings.Replace(s, old, replacement, limit))
}

func (r *renderer) join(items []value, separator string) text {
	var out strings.Builder
	for i, item := range items {
		if i > 0 {
			r.write(&out, separator)
		}
		r.write(&out, r.str(item))
	}
	return text(out.String())
}

func (r *renderer) splitLines(s string) (lines []string) {
	for s != "" {
		r.spend(stepCost)
		end := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, s)
		}
		_, width := utf8.DecodeRuneInString(s[end:])
		if strings.HasPrefix(s[end:], "\r\n") {
			width = 2
		}
		lines, s = append(lines, s[:end]), s[end+width:]
	}
	return lines
}

func (r *renderer) indent(s string, width value, first, blank bool) text {
	if !is[text](width) {
		width = r.repeat(text(" "), r.intOf(width))
	}
	var out strings.Builder
	for i, line := range r.splitLines(s + "\n") {
		if i > 0 {
			r.write(&out, "\n")
		}
		if i == 0 && first || i > 0 && (blank || line != "") {
			r.write(&out, r.textOf(width))
		}
		r.write(&out, line)
	}
	return text(out.String())
}

func quoteForShell(s string) string {
	needsQuotes := func(char rune) bool {
		return char >= utf8.RuneSelf || !unicode.IsLetter(char) && !unicode.IsDigit(char) && !strings.ContainsRune("_@%+=:,./-", char)
	}
	if s != "" && !strings.ContainsFunc(s, needsQuotes) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'"'"'`) + "'"
}

// commentStyle is the first line of a comment, the start of each line within, and its last line.
type commentStyle struct{ beginning, decoration, end text }

func (c *call) comment(s string) text {
	if len(c.positional) > 1 {
		panic(c.errorf("comment takes only the style without a name"))
	}
	args := c.bind("style", "decoration", "beginning", "end", "prefix", "postfix", "prefix_count", "postfix_count")
	style, known := map[string]commentStyle{
		"plain": {decoration: "# "}, "erlang": {decoration: "% "}, "c": {decoration: "// "}, "cblock": {"/*", " * ", " */"}, "xml": {"<!--", " - ", "-->"},
	}[c.textOf(orElse(args[0], text("plain")))]
	if !known {
		panic(c.errorf("the style of a comment is plain, erlang, c, cblock or xml"))
	}
	decoration := c.textOf(orElse(args[1], style.decoration))
	bare := c.strip("rstrip", decoration, nil)
	var parts []value
	if beginning := c.textOf(orElse(args[2], style.beginning)); beginning != "" {
		parts = append(parts, text(beginning+"\n"))
	}
	if prefix := c.textOf(orElse(args[4], bare)); prefix != "" {
		if prefix != "\n" {
			prefix += "\n"
		}
		parts = append(parts, c.repeat(text(prefix), c.intOf(orElse(args[6], integer(1)))))
	}
	decorated := decoration + string(c.replace(s, "\n", "\n"+decoration, nil))
	parts = append(parts, c.replace(decorated, decoration+"\n", string(bare)+"\n", nil),
		c.repeat(text("\n"+c.textOf(orElse(args[5], bare))), c.intOf(orElse(args[7], integer(1)))))
	if end := c.textOf(orElse(args[3], style.end)); end != "" {
		parts = append(parts, text("\n"+end))
	}
	return c.join(parts, "")
}
