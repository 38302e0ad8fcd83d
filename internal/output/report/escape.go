package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// dangerous is true of what a terminal would obey, or would reorder the text for.
func dangerous(r rune) bool {
	return r != '\t' && unicode.IsControl(r) || r >= 0x200e && unicode.Is(unicode.Bidi_Control, r)
}

// Line makes text safe to print as one line of a terminal.
func Line(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, dangerous) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1 || dangerous(r) && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case dangerous(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// Lines is Line for text that keeps its line breaks.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// JSON writes a value, also escaping the control characters that JSON allows raw.
func JSON[T any](w io.Writer, value T) error {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	text := plain.String()
	raw := func(r rune) bool { return r != '\n' && dangerous(r) }
	for {
		i := strings.IndexFunc(text, raw)
		if i < 0 {
			_, err := io.WriteString(w, text)
			return err
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if _, err := fmt.Fprintf(w, `%s\u%04x`, text[:i], r); err != nil {
			return err
		}
		text = text[i+size:]
	}
}
