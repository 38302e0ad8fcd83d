package textedit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// iniEditor works line by line, so it keeps comments and layout. A key outside any section has a path of one.
type iniEditor struct{}

// iniLine is a section's heading, a key with its value, or neither.
type iniLine struct {
	section   string
	isHeading bool
	key       string
	// continues means that the line carries on the value above it.
	continues bool
	// prefix is all before the value. comment is what follows it, with its leading space.
	prefix, value, comment string
}

func parseINI(l lines) ([]iniLine, error) {
	parsed, section := make([]iniLine, len(l)), ""
	for i := range l {
		line := bare(l[i])
		trimmed := strings.TrimSpace(line)
		inValue := i > 0 && (parsed[i-1].key != "" || parsed[i-1].continues)
		isIndented := strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
		switch name, value, assigns := strings.Cut(line, "="); {
		case trimmed == "" || strings.ContainsAny(trimmed[:1], "#;!."):
		case inValue && (strings.HasSuffix(bare(l[i-1]), `\`) || isIndented && !assigns && trimmed[0] != '['):
			parsed[i].continues = true
		case trimmed[0] == '[' && strings.Contains(trimmed, "]"):
			section = strings.TrimSpace(trimmed[1:strings.IndexByte(trimmed, ']')])
			parsed[i].isHeading = true
		case strings.ContainsAny(trimmed[:1], `[{<"=`) || !assigns && strings.ContainsAny(trimmed, " \t:"):
			return nil, fmt.Errorf("it is not valid INI at line %d; mend it, or correct `format`", i+1)
		case assigns:
			value = strings.TrimLeft(value, " \t")
			parsed[i] = iniLine{key: strings.TrimSpace(name), prefix: strings.TrimSuffix(line, value)}
			parsed[i].value, parsed[i].comment = cutComment(value)
		default:
			// A key alone, as MySQL has them.
			parsed[i] = iniLine{key: trimmed, prefix: line + " = "}
		}
		parsed[i].section = section
	}
	return parsed, nil
}

// cutComment splits at a # or ; that follows a space outside quotes.
func cutComment(text string) (value, comment string) {
	var quote byte
	for i := range len(text) {
		switch c := text[i]; {
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case (c == '#' || c == ';') && i > 0 && (text[i-1] == ' ' || text[i-1] == '\t'):
			value = strings.TrimRight(text[:i], " \t")
			return value, text[len(value):]
		}
	}
	value = strings.TrimRight(text, " \t")
	return value, text[len(value):]
}

func iniValueOfJSON(value hujson.Value) (string, error) {
	literal, isLiteral := value.Value.(hujson.Literal)
	switch text := literal.String(); {
	case !isLiteral:
		return "", errors.New("INI has no lists; give the text that the program expects")
	case strings.ContainsAny(text, "\r\n") || text != strings.TrimSpace(text):
		return "", errors.New("an INI value is one line, with no space at its ends")
	default:
		return text + "\n", nil
	}
}

func checkINIKeys(s Selector) error {
	section, key := iniPath(s)
	switch {
	case len(s.path()) > 2 || s.Table && len(s.path()) > 1:
		return errors.New("INI has sections and keys, and nothing deeper")
	case strings.ContainsAny(section, "]\r\n") || section != strings.TrimSpace(section):
		return errors.New("it cannot be a section's name")
	case !s.Table && (key == "" || key != strings.TrimSpace(key) || strings.ContainsAny(key, "=\r\n") || strings.ContainsAny(key[:1], `#;!.[{<"`)):
		return errors.New("it cannot be an INI key")
	}
	return nil
}

func iniPath(s Selector) (section, key string) {
	switch path := s.path(); {
	case s.Table:
		return path[0], ""
	case len(path) == 1:
		return "", path[0]
	default:
		return path[0], path[1]
	}
}

func headingOf(parsed []iniLine, section string) int {
	return slices.IndexFunc(parsed, func(line iniLine) bool { return line.isHeading && line.section == section })
}

// find returns the line of the key or of the heading, or -1.
func (iniEditor) find(parsed []iniLine, s Selector) (int, error) {
	section, key := iniPath(s)
	if s.Table {
		return headingOf(parsed, section), nil
	}
	if section == "" && headingOf(parsed, key) >= 0 {
		return -1, fmt.Errorf("%s is a section; name its keys", key)
	}
	found := -1
	for i, line := range parsed {
		if line.section != section || line.key != key {
			continue
		}
		if found >= 0 {
			return -1, fmt.Errorf("it has %s twice, at lines %d and %d; remove one, or use `line`", s, found+1, i+1)
		}
		if found = i; i+1 < len(parsed) && parsed[i+1].continues {
			return -1, fmt.Errorf("the value of %s goes on over several lines, from line %d; make it one", s, i+1)
		}
	}
	return found, nil
}

func (e iniEditor) get(text string, s Selector, h Hints) (string, error) {
	parsed, err := parseINI(linesOf(text))
	if err != nil {
		return "", err
	}
	switch i, err := e.find(parsed, s); {
	case i < 0:
		return "", err
	case s.Table:
		return emptyTable, nil
	default:
		return parsed[i].withoutComment(h).value + "\n", nil
	}
}

// withoutComment takes what looks like a comment for a part of the value, if the caller wrote it.
func (line iniLine) withoutComment(h Hints) iniLine {
	if slices.Contains(h.Own, line.value+line.comment+"\n") {
		line.value, line.comment = line.value+line.comment, ""
	}
	return line
}

func (e iniEditor) set(text string, s Selector, value string, h Hints) (string, error) {
	l := linesOf(text)
	parsed, err := parseINI(l)
	if err != nil {
		return "", err
	}
	section, key := iniPath(s)
	switch i, err := e.find(parsed, s); {
	case err != nil:
		return "", err
	case value == "" && s.Table:
		return withoutEmptySection(l, section), nil
	case value == "":
		l = l.replace(i, i+1, "")
		if original, err := parseINI(linesOf(h.Original)); h.GivingBack && err == nil && headingOf(original, section) < 0 {
			return withoutEmptySection(l, section), nil
		}
		return l.String(), nil
	case i >= 0 && h.GivingBack && value == "\n" && e.originalLine(s, value, h) != "":
		return l.replace(i, i+1, e.originalLine(s, value, h)).String(), nil
	case i >= 0:
		line := parsed[i].withoutComment(h)
		return l.replace(i, i+1, line.prefix+bare(value)+line.comment+"\n").String(), nil
	}
	added := ""
	if !s.Table {
		added = strings.TrimRight(key+separatorOf(parsed)+bare(value), " ") + "\n"
		added = cmp.Or(e.originalLine(s, value, h), added)
	}
	at := endOfSection(parsed, section)
	if at < 0 {
		if at, added = len(l), "["+section+"]\n"+added; at > 0 && bare(l[at-1]) != "" {
			added = "\n" + added
		}
	}
	return l.replace(at, at, added).String(), nil
}

// originalLine returns a key's line as it once was, if it had that value then. A key alone is not the same as `key=`.
func (e iniEditor) originalLine(s Selector, value string, h Hints) string {
	l := linesOf(h.Original)
	parsed, _ := parseINI(l)
	if i, _ := e.find(parsed, s); i >= 0 && parsed[i].value+"\n" == value {
		return l[i]
	}
	return ""
}

// separatorOf follows the file's first key. Without spaces, every reader takes it.
func separatorOf(parsed []iniLine) string {
	if i := slices.IndexFunc(parsed, func(line iniLine) bool { return line.key != "" }); i >= 0 && strings.HasSuffix(parsed[i].prefix, " ") {
		return " = "
	}
	return "="
}

// endOfSection returns the place after a section's last key, or -1 if there is no such section.
func endOfSection(parsed []iniLine, section string) int {
	for i, line := range slices.Backward(parsed) {
		if line.section == section && (line.key != "" || line.isHeading || line.continues) {
			return i + 1
		}
	}
	if section != "" {
		return -1
	}
	if first := slices.IndexFunc(parsed, func(line iniLine) bool { return line.isHeading }); first >= 0 {
		return first
	}
	return len(parsed)
}

// withoutEmptySection removes a heading that has nothing under it, and the blank line above it.
func withoutEmptySection(l lines, section string) string {
	parsed, _ := parseINI(l)
	start := headingOf(parsed, section)
	for i := range parsed {
		if start < 0 || parsed[i].section == section && i != start && strings.TrimSpace(l[i]) != "" {
			return l.String()
		}
	}
	end := start + 1
	if start > 0 && bare(l[start-1]) == "" {
		start--
	}
	return l.replace(start, end, "").String()
}
