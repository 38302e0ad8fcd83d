package tree

import (
	"bytes"
	"fmt"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxBisected bounds the inputs that are parsed again to find an error's line.
const maxBisected = 1 << 20

// explainSyntax turns an error of the YAML library into its likely cause, at the right line.
func explainSyntax(data []byte, err error) ProblemError {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, found := strings.CutPrefix(message, "line "); found {
		number, text, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		message = text
	}
	if strings.Contains(message, "max depth") {
		return ProblemError{line, 1, tooDeep}
	}
	if offset := bytes.IndexFunc(data, forbidden); offset >= 0 && strings.Contains(message, "control characters") {
		return *problemAt(data, offset, `invalid YAML: a control character; remove it, or write it as an escape such as \x1b in double quotes`)
	}
	if len(data) <= maxBisected {
		line = firstFailingLine(data, err)
	}
	text := lineAt(data, line)
	// These lines are valid by themselves, as the start of a text that the next line breaks.
	for _, suspect := range []int{line, previousLine(data, line)} {
		if strings.HasPrefix(strings.TrimSpace(lineAt(data, suspect)), "//") {
			return ProblemError{suspect, 1, "JSON has no comments, and those of YAML start with #; remove this one"}
		}
		if before, _, found := strings.Cut(lineAt(data, suspect), "\u00a0"); found && (strings.TrimSpace(before) == "" || strings.ContainsAny(before[len(before)-1:], ":-")) {
			return ProblemError{suspect, utf8.RuneCountInString(before) + 1, "invalid YAML: a no-break space stands where a plain space belongs; type it again"}
		}
	}
	indent := text[:len(text)-len(strings.TrimLeftFunc(text, unicode.IsSpace))]
	if tab := strings.IndexByte(indent, '\t'); tab >= 0 {
		return ProblemError{line, tab + 1, "invalid YAML: this line is indented with a tab; indent with spaces"}
	}
	return ProblemError{line, len(indent) + 1, "invalid YAML: " + advise(message, text)}
}

func lineAt(data []byte, number int) string {
	for line := range bytes.Lines(data) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}

// previousLine returns the number of the last line above one that is neither blank nor a comment.
func previousLine(data []byte, below int) (previous int) {
	number := 0
	for line := range bytes.Lines(data) {
		if number++; number == below {
			break
		}
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			previous = number
		}
	}
	return previous
}

func forbidden(r rune) bool {
	return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\u0085", r) || r == 0xfffe || r == 0xffff
}

// firstFailingLine finds the shortest start of the input that fails in the same way.
// The library names the line where the enclosing block began, which may be far above.
func firstFailingLine(data []byte, failure error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(data) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		decoder := yaml.NewDecoder(bytes.NewReader(data[:ends[i]]))
		for {
			if err := decoder.Decode(new(yaml.Node)); err != nil {
				return err.Error() == failure.Error()
			}
		}
	})
}

func advise(message, line string) string {
	has := func(part string) bool { return strings.Contains(message, part) }
	var advice string
	switch {
	case has("unknown anchor"):
		// The library quotes the name, which may be a password that starts with a star.
		return "an alias names no anchor above it; put text that starts with * in quotes"
	case strings.HasPrefix(line, "<<<<<<<") || strings.HasPrefix(line, "=======") || strings.HasPrefix(line, ">>>>>>>"):
		return "a merge conflict marker; resolve the conflict"
	case strings.HasPrefix(line, "```"):
		return "a Markdown code fence; remove the lines that start with ```"
	case strings.ContainsAny(line, "“”‘’"):
		advice = "this line holds curly quotes, so type straight ones"
	case has("expected ','") && strings.Contains(line, "${"):
		advice = "inside [ ] or { }, put text with ${name} in quotes"
	case has("expected ','") && strings.Contains(line, "?"):
		advice = "inside [ ] or { }, put text with ? in quotes"
	case has("expected ','") || has("node content"):
		advice = "look for a missing comma or an unclosed bracket"
	case has("end of stream") || has("document indicator"):
		advice = "look for an unclosed quote"
	case has("escape") || has("hexdecimal"):
		advice = "in double quotes a backslash is doubled, or use single quotes"
	case has("mapping values"):
		advice = `check the indentation, and put text that holds ": " in quotes`
	case has("expected ':'"):
		advice = "a key needs a colon and a space after it, and a block of text must stay indented"
	case has("cannot start any token") || has("alphabetic or numeric"):
		advice = "put text that starts with punctuation in quotes"
	default:
		advice = "check the indentation and the quotes"
	}
	return fmt.Sprintf("%s; %s", message, advice)
}
