package report

import (
	"fmt"
	"strings"
)

// Summarise leaves one line for each change.
func (r *Report) Summarise() {
	for i := range r.Changes {
		r.Changes[i].Fields, r.Changes[i].Diffs = nil, nil
	}
}

// Abridge shortens new content, so that a first plan stays readable. The more files are new, the less is shown of each.
func (r *Report) Abridge() {
	const mostOfOne, mostOfAll, headerLines = 20, 400, 3
	var created []*Diff
	for i := range r.Changes {
		for j := range r.Changes[i].Diffs {
			if diff := &r.Changes[i].Diffs[j]; strings.HasPrefix(diff.Unified, "--- /dev/null\n") {
				created = append(created, diff)
			}
		}
	}
	for _, diff := range created {
		lines, shown := strings.Split(strings.TrimSuffix(diff.Unified, "\n"), "\n"), min(mostOfOne, mostOfAll/len(created))
		switch left := len(lines) - headerLines - shown; {
		case shown == 0:
			diff.Unified, diff.Omitted = "", count(left, "new line")+"; --verbose shows them"
		case left > 1:
			diff.Unified = fmt.Sprintf("%s\n... and %d more lines; --verbose shows them\n", strings.Join(lines[:headerLines+shown], "\n"), left)
		}
	}
}
