package textedit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// lines is a text cut after each newline.
type lines []string

func linesOf(text string) lines {
	return slices.AppendSeq(make(lines, 0, strings.Count(text, "\n")+1), strings.Lines(text))
}

func (l lines) String() string { return strings.Join(l, "") }

// bare returns a line without its ending.
func bare(line string) string { return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") }

// ending is the one that the text's first line has.
func (l lines) ending() string {
	if len(l) > 0 && strings.HasSuffix(l[0], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// replace puts the lines of a value in the place of l[start:end], with the text's own ending.
func (l lines) replace(start, end int, value string) lines {
	ending, added := l.ending(), linesOf(value)
	for i := range added {
		added[i] = bare(added[i]) + ending
	}
	l = slices.Clone(l)
	if start > 0 && len(added) > 0 && !strings.HasSuffix(l[start-1], "\n") {
		l[start-1] += ending
	}
	return slices.Replace(l, start, end, added...)
}

// value returns some lines in the form of a part's value.
func (l lines) value() string {
	var value strings.Builder
	for _, line := range l {
		value.WriteString(bare(line) + "\n")
	}
	return value.String()
}

func (l lines) where(is func(line string) bool) (numbers []int) {
	for i, line := range l {
		if is(bare(line)) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func (l lines) matching(pattern string) ([]int, error) {
	if pattern == "" {
		return nil, nil
	}
	expression, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	// Most lines lack the pattern's start, and that is far quicker to see.
	start, _ := expression.LiteralPrefix()
	return l.where(func(line string) bool { return strings.Contains(line, start) && expression.MatchString(line) }), nil
}

// placeFor returns where a new line goes. With no hint that applies, that is the end.
func (l lines) placeFor(line string, h Hints) (int, error) {
	original := linesOf(h.Original)
	if was := original.where(func(old string) bool { return old == bare(line) }); len(was) > 0 {
		return l.placeAfter(original[:was[0]]), nil
	}
	before, err := l.matching(h.Before)
	if err != nil || len(before) > 0 {
		return append(before, 0)[0], err
	}
	after, err := l.matching(h.After)
	if len(after) > 0 {
		return after[len(after)-1] + 1, nil
	}
	return len(l), err
}

// placeAfter returns the place behind the last of some earlier lines that the text still has exactly once.
func (l lines) placeAfter(earlier lines) int {
	for _, anchor := range slices.Backward(earlier) {
		if found := l.where(func(line string) bool { return line == bare(anchor) }); len(found) == 1 {
			return found[0] + 1
		}
	}
	if len(earlier) == 0 {
		return 0
	}
	return len(l)
}

type lineEditor struct{}

// find returns the numbers of the selected lines.
func (lineEditor) find(l lines, s Selector, h Hints) ([]int, error) {
	own := l.where(func(line string) bool {
		return slices.ContainsFunc(h.Own, func(value string) bool { return len(value) == len(line)+1 && value == line+"\n" })
	})
	matched, err := l.matching(s.Match)
	switch {
	case err != nil:
		return nil, err
	case s.All && s.Match != "":
		return matched, nil
	case s.All:
		return own, nil
	case len(own) > 0 && (len(matched) == 0 || h.GivingBack):
		return own[len(own)-1:], nil
	case len(matched) > 1:
		return nil, fmt.Errorf("`match` must fit one line, and fits %d, such as lines %d and %d; make it narrower", len(matched), matched[0]+1, matched[1]+1)
	}
	return matched, nil
}

func (e lineEditor) get(text string, s Selector, h Hints) (string, error) {
	l := linesOf(text)
	found, err := e.find(l, s, h)
	var selected lines
	for _, i := range found {
		selected = append(selected, l[i])
	}
	return selected.value(), err
}

func (e lineEditor) set(text string, s Selector, value string, h Hints) (string, error) {
	l := linesOf(text)
	found, err := e.find(l, s, h)
	if err != nil {
		return "", err
	}
	if len(found) == 1 && !s.All {
		return l.replace(found[0], found[0]+1, value).String(), nil
	}
	for _, i := range slices.Backward(found) {
		l = l.replace(i, i+1, "")
	}
	for _, line := range linesOf(value) {
		at, err := l.placeFor(line, h)
		if err != nil {
			return "", err
		}
		l = l.replace(at, at, line)
	}
	return l.String(), nil
}
