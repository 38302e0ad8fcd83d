package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// printed returns what {{ }} prints. Ansible prints none as nothing, and a view as a list.
func (r *renderer) printed(v value) string { return r.strOrEmpty(r.unrolled(v)) }

// str is Python's str.
func (r *renderer) str(v value) string {
	if s, ok := v.(text); ok {
		return string(s)
	}
	if missing, ok := v.(undefined); ok && missing.silent {
		return ""
	}
	var out strings.Builder
	r.writeRepr(&out, v)
	return out.String()
}

// writeRepr is Python's repr.
func (r *renderer) writeRepr(out *strings.Builder, v value) {
	switch v := v.(type) {
	case none:
		r.write(out, "None")
	case boolean:
		r.write(out, [...]string{"False", "True"}[r.intOf(v)])
	case integer:
		r.write(out, strconv.FormatInt(int64(v), 10))
	case float:
		r.write(out, v.String())
	case text:
		r.write(out, quoteAsPython(string(v)))
	case *list:
		r.writeListRepr(out, v)
	case *dict:
		r.write(out, "{")
		for i, key := range v.keys {
			if i > 0 {
				r.write(out, ", ")
			}
			r.writeRepr(out, key)
			r.write(out, ": ")
			r.writeRepr(out, r.get(v, key))
		}
		r.write(out, "}")
	default:
		panic(r.misuse(v, "a value to print"))
	}
}

func (r *renderer) writeListRepr(out *strings.Builder, l *list) {
	opening, closing := "[", "]"
	switch {
	case l.flavor == view:
		panic(r.misuse(l, "a value to print"))
	case l.flavor == tuple && len(l.items) == 1:
		opening, closing = "(", ",)"
	case l.flavor == tuple:
		opening, closing = "(", ")"
	}
	r.write(out, opening)
	for i, item := range l.items {
		if i > 0 {
			r.write(out, ", ")
		}
		r.writeRepr(out, item)
	}
	r.write(out, closing)
}

func (f float) String() string {
	if size := math.Abs(float64(f)); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(float64(f), 'e', -1, 64)
	}
	digits := strconv.FormatFloat(float64(f), 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits
}

func quoteAsPython(s string) string {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	var out strings.Builder
	out.WriteRune(quote)
	for _, char := range s {
		switch known := strings.IndexRune("\n\r\t", char); {
		case char == quote || char == '\\':
			out.WriteString(`\` + string(char))
		case known >= 0:
			out.WriteString(`\` + "nrt"[known:known+1])
		case unicode.IsPrint(char):
			out.WriteRune(char)
		case char < 0x100:
			fmt.Fprintf(&out, `\x%02x`, char)
		case char < 0x10000:
			fmt.Fprintf(&out, `\u%04x`, char)
		default:
			fmt.Fprintf(&out, `\U%08x`, char)
		}
	}
	out.WriteRune(quote)
	return out.String()
}

var conversion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)%(-|0)?([1-9][0-9]{0,2})?(\.[0-9]{1,2})?(.?)`) })

// format is Python's % on text, for %s, %d, %x and %f.
func (r *renderer) format(layout string, arguments []value) text {
	var out strings.Builder
	done := 0
	r.reserve(strings.Count(layout, "%"), 4*stepCost)
	for _, at := range conversion().FindAllStringIndex(layout, -1) {
		r.write(&out, layout[done:at[0]])
		written := layout[at[0]:at[1]]
		if done = at[1]; written == "%%" {
			r.write(&out, "%")
			continue
		}
		if len(arguments) == 0 {
			panic(r.errorf("the format has more conversions than there are values"))
		}
		switch verb, _ := utf8.DecodeLastRuneInString(written); {
		case verb == 's' && written[1] != '0':
			r.write(&out, fmt.Sprintf(written, r.str(arguments[0])))
		case (verb == 'd' || verb == 'x') && !strings.Contains(written, "."):
			r.write(&out, fmt.Sprintf(written, r.intOf(arguments[0])))
		case verb == 'f':
			r.write(&out, fmt.Sprintf(written, r.floatOf(arguments[0])))
		default:
			panic(r.errorf("a format supports only %%s, %%d, %%x and %%f, with a width and a precision"))
		}
		arguments = arguments[1:]
	}
	if len(arguments) > 0 {
		panic(r.errorf("the format has fewer conversions than there are values"))
	}
	r.write(&out, layout[done:])
	return text(out.String())
}
