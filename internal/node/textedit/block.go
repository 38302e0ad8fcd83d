package textedit

import (
	"fmt"
	"strings"
)

func (s Selector) markers() (begin, end string) {
	return s.Comment + " BEGIN nodectl " + s.Block, s.Comment + " END nodectl " + s.Block
}

// BlockValue returns the value of a block that holds some text. It includes the markers.
func BlockValue(s Selector, text string) string {
	begin, end := s.markers()
	return begin + "\n" + linesOf(text).value() + end + "\n"
}

type blockEditor struct{}

// find returns the block as l[start:end], which is empty if there is none.
func (blockEditor) find(l lines, s Selector) (start, end int, err error) {
	begin, finish := s.markers()
	is := func(marker string) func(string) bool {
		return func(line string) bool { return strings.TrimSpace(line) == marker }
	}
	switch begins, ends := l.where(is(begin)), l.where(is(finish)); {
	case len(begins)+len(ends) == 0:
		return 0, 0, nil
	case len(begins) == 1 && len(ends) == 1 && begins[0] < ends[0]:
		return begins[0], ends[0] + 1, nil
	}
	return 0, 0, fmt.Errorf("it must have the line %q once, and after it %q once; mend that by hand", begin, finish)
}

func (e blockEditor) get(text string, s Selector, _ Hints) (string, error) {
	l := linesOf(text)
	start, end, err := e.find(l, s)
	return l[start:end].value(), err
}

func (e blockEditor) set(text string, s Selector, value string, h Hints) (string, error) {
	l := linesOf(text)
	start, end, err := e.find(l, s)
	if err == nil && start == end {
		begin, _ := s.markers()
		start, err = l.placeFor(begin, h)
		end = start
	}
	return l.replace(start, end, value).String(), err
}
