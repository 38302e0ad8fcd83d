// Package swap is the kind of task that turns swap off in the running kernel.
// The link that keeps it off at boot is a task of its own.
package swap

import (
	"cmp"
	"slices"
	"strings"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Off asks for no swap to be in use.
type Off struct{}

// state is the swap in use.
type state struct {
	Areas []area `json:"areas,omitempty"`
	// returns has a sentence for each way in which swap may be on again after a boot. It is not stored.
	returns []string
}

// area is a device or a file.
type area struct {
	Path string `json:"path"`
	// Priority is negative where the kernel chose it.
	Priority int `json:"priority"`
}

// Content is nothing.
func (*Off) Content() []content.Digest { return nil }

// Diff asks for a change while any swap is in use.
func (*Off) Diff(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*state)
	var change tasks.Change
	if s.Offline {
		change = skipped()
	} else if len(seen.Areas) > 0 {
		change = tasks.Change{Action: tasks.Update, Reason: "swap is on", To: &state{}}
	}
	change.Warnings = seen.returns
	return change, nil
}

// Release turns on again what was found on, and leaves on whatever has been turned on since.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*state)
	found, known := s.Past.Found().(*state)
	if !known || len(found.without(seen)) == 0 {
		return tasks.Change{}, nil
	}
	if s.Offline {
		return skipped(), nil
	}
	to := &state{Areas: slices.Concat(seen.Areas, found.without(seen))}
	return tasks.Change{Action: tasks.Update, Reason: "no longer in the spec; the swap found is turned on again", To: to}, nil
}

func skipped() tasks.Change {
	return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Update, Reason: "it needs a running kernel"}}}
}

// without returns the areas that other lacks, most preferred first: the order in which the kernel numbers them.
func (s *state) without(other *state) []area {
	areas := slices.DeleteFunc(slices.Clone(s.Areas), func(a area) bool {
		return slices.ContainsFunc(other.Areas, func(b area) bool { return a.Path == b.Path })
	})
	slices.SortStableFunc(areas, func(a, b area) int { return cmp.Compare(b.Priority, a.Priority) })
	return areas
}

func (s *state) Same(other tasks.State) bool {
	o := other.(*state)
	return len(s.without(o))+len(o.without(s)) == 0
}

func (*state) Content() []content.Digest { return nil }

func (s *state) View() tasks.View {
	paths := make([]string, len(s.Areas))
	for i, a := range s.Areas {
		paths[i] = a.Path
	}
	return tasks.View{Fields: []tasks.Field{{Name: "in use", Value: cmp.Or(strings.Join(paths, ", "), "none")}}}
}
