package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// maxProblems bounds the list of problems. A longer one would only hide the first.
const maxProblems = 200

// findings gathers problems or warnings.
type findings struct {
	list []*ProblemError
	// seen holds the text of each finding, since an alias repeats the findings of its anchor.
	seen map[string]bool
	// count includes the repeats.
	count    int
	overflow bool
}

func (f *findings) at(n *tree.Node, format string, args ...any) {
	f.add(positionOf(n), positionOf(n).Errorf(format, args...))
}

// add takes an error, or joined errors. Those without a place get the fallback.
func (f *findings) add(fallback Position, err error) {
	if err == nil {
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			f.add(fallback, one)
		}
		return
	}
	f.count++
	if errors.Is(err, errUnreadableVariable) {
		return
	}
	problem := &ProblemError{Err: err}
	if errors.As(err, &problem); problem.At.File == "" {
		problem.At = fallback
	}
	if f.seen == nil {
		f.seen = map[string]bool{}
	}
	if text := problem.Error(); len(f.list) == maxProblems {
		f.overflow = true
	} else if !f.seen[text] {
		f.seen[text], f.list = true, append(f.list, problem)
	}
}

// sorted returns the findings in the order of the inputs and their lines.
func (f *findings) sorted(inputs []Input) []error {
	order := map[string]int{}
	for i, input := range inputs {
		order[input.Name] = i
	}
	slices.SortStableFunc(f.list, func(a, b *ProblemError) int {
		return cmp.Or(order[a.At.File]-order[b.At.File], a.At.Line-b.At.Line, a.At.Column-b.At.Column)
	})
	var all []error
	for _, problem := range f.list {
		all = append(all, problem)
	}
	if f.overflow {
		all = append(all, Position{}.Errorf("there are more; only the first %d are shown", maxProblems))
	}
	return all
}

// checklist gathers what a check method finds in one struct.
type checklist struct {
	at    Position
	found []error
}

// refuse reports a problem at a key's value if the condition holds.
func (c *checklist) refuse(condition bool, key, message string) {
	if condition {
		c.found = append(c.found, c.at.Of(key).Errorf("%s", message))
	}
}

// forbid reports each of the keys that was given.
func (c *checklist) forbid(reason string, keys ...string) {
	for _, key := range keys {
		if value := c.at.find(key); value != nil && !isOff(value) {
			c.refuse(true, key, fmt.Sprintf("%s %s; remove it", key, reason))
		}
	}
}

// given returns those of the keys that were given.
func (c *checklist) given(keys ...string) (given []string) {
	for _, key := range keys {
		if c.at.Has(key) {
			given = append(given, key)
		}
	}
	return given
}

func (c *checklist) err() error { return errors.Join(c.found...) }

// isOff recognises a bare false, which generated specs give for keys that do not apply.
func isOff(n *tree.Node) bool { return n.Bare && n.Text == "false" }

// nearest returns the known word that was most likely meant, or nothing.
func nearest(word string, known []string) string {
	fold := strings.NewReplacer("_", "", "-", "")
	word = strings.ToLower(fold.Replace(word))
	best, least := "", min(max((len(word)+2)/4, 1), 3)+1
	for _, candidate := range known {
		if len(word) > len(candidate)+3 {
			continue
		}
		if d := distance(word, strings.ToLower(fold.Replace(candidate))); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, row[j]+1, old[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// either lists words as in "a, b or c".
func either(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}
