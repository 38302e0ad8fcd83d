package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// yamlWriter writes block style as PyYAML does. No Go library indents, quotes and folds in the same way.
type yamlWriter struct {
	*renderer
	out         strings.Builder
	step, width int
	sortKeys    bool
	column      int
	// fresh says that the line has only indentation and dashes so far.
	fresh bool
	seen  map[value]bool
}

func (r *renderer) toYAML(v value, step, width int, sortKeys bool) text {
	if !is[*list](v) && !is[*dict](v) {
		panic(r.misuse(v, "a list or a map for to_nice_yaml"))
	}
	if step < 2 || step > 9 || width <= 2*step {
		panic(r.errorf("to_nice_yaml is supported with an indent from 2 to 9, and a width of more than twice that"))
	}
	w := &yamlWriter{renderer: r, step: step, width: width, sortKeys: sortKeys, fresh: true, seen: map[value]bool{}}
	w.value(v, -step, false)
	return text(w.out.String() + "\n")
}

func (w *yamlWriter) emit(s string) {
	w.write(&w.out, s)
	w.column += utf8.RuneCountInString(s)
}

func (w *yamlWriter) breakLine() {
	w.emit("\n")
	w.column, w.fresh = 0, true
}

func (w *yamlWriter) indentTo(indent int) {
	if !w.fresh || w.column > indent {
		w.breakLine()
	}
	w.emit(strings.Repeat(" ", indent-w.column))
}

// value writes what follows a key or a dash that stands at indent.
func (w *yamlWriter) value(v value, indent int, afterKey bool) {
	w.checkComparable(v)
	if is[*list](v) || is[*dict](v) {
		if w.seen[v] {
			panic(w.errorf("to_nice_yaml is not supported for a value that holds the same list or map twice, since Ansible then writes an alias"))
		}
		w.seen[v] = true
		if len(w.itemsOf(v)) > 0 {
			w.collection(v, indent, afterKey)
			return
		}
	}
	if w.column > 0 {
		w.emit(" ")
	}
	w.single(v, indent+w.step, true)
}

func (w *yamlWriter) collection(v value, indent int, afterKey bool) {
	if d, ok := v.(*dict); ok {
		for _, key := range w.keysOf(d, w.sortKeys) {
			if s := w.scalar(key); s == "" || len(s) > 100 || strings.Contains(s, "\n") {
				panic(w.errorf("to_nice_yaml is not supported for a key that is empty, very long or more than one line"))
			}
			w.indentTo(indent + w.step)
			w.single(key, 0, false)
			w.emit(":")
			w.value(w.get(d, key), indent+w.step, true)
		}
		return
	}
	// A list under a key is not indented.
	if !afterKey {
		indent += w.step
	}
	for _, item := range w.itemsOf(v) {
		w.indentTo(indent)
		w.emit("-")
		w.value(item, indent, false)
	}
}

func (w *yamlWriter) single(v value, indent int, mayFold bool) {
	w.fresh = false
	s, isText := v.(text)
	switch {
	case is[float](v) && !strings.Contains(w.str(v), "."):
		w.emit(strings.Replace(w.str(v), "e", ".0e", 1))
	case !isText:
		w.emit(strings.Replace(w.scalar(v), "()", "[]", 1))
	case strings.ContainsFunc(string(s), func(char rune) bool { return char != '\n' && !unicode.IsPrint(char) || char > 0xfffd }),
		strings.Contains(string(s), " \n"), strings.Contains(string(s), "\n "):
		panic(w.errorf("to_nice_yaml is not supported for text with tabs, unusual characters, or a space beside a line break; use to_nice_json, which is YAML too"))
	case needsNoQuotes(string(s)):
		w.fold(string(s), indent, mayFold)
	default:
		w.emit("'")
		w.fold(strings.ReplaceAll(string(s), "'", "''"), indent, mayFold)
		w.emit("'")
		w.fresh = false
	}
}

// fold writes text, and breaks it at single spaces once the line is past its width.
func (w *yamlWriter) fold(s string, indent int, mayFold bool) {
	for i, char := range s {
		afterBreak := i > 0 && s[i-1] == '\n'
		isLoneSpace := char == ' ' && i > 0 && i < len(s)-1 && s[i-1] != ' ' && s[i+1] != ' '
		switch {
		case char == '\n':
			// One line break in quotes reads as a space, so the first of a run is doubled.
			if !afterBreak {
				w.breakLine()
			}
			w.breakLine()
		case isLoneSpace && mayFold && w.column > w.width:
			w.indentTo(indent)
		default:
			if afterBreak {
				w.indentTo(indent)
			}
			w.emit(string(char))
			w.fresh = false
		}
	}
	if strings.HasSuffix(s, "\n") {
		w.indentTo(indent)
	}
}

func needsNoQuotes(s string) bool {
	if s == "" || yamlTypeOf(s) != yamlText {
		return false
	}
	spaced := s + " "
	startsWithIndicator := strings.ContainsAny(s[:1], " #,[]{}&*!|>'\"%@`") || strings.ContainsAny(s[:1], "?-") && spaced[1] == ' ' ||
		strings.HasPrefix(s, "---") || strings.HasPrefix(s, "...")
	return !startsWithIndicator && !strings.HasSuffix(s, " ") && !strings.Contains(spaced, ": ") && !strings.Contains(s, " #") && !strings.Contains(s, "\n")
}
