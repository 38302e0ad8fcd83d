// Package module is the kind of task that loads a kernel module.
// The file that loads it at boot is a task of its own.
package module

import (
	"errors"
	"strings"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Loaded is the one thing that can be desired of a module. One that is built in counts.
type Loaded struct{}

// state says whether the kernel has a module.
type state struct {
	Loaded bool `json:"loaded,omitempty"`
	// pinned says why it must not be unloaded. It is looked up only for a module that has left the spec.
	pinned string
}

// ParseName returns a module's name as the kernel spells it.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
func ParseName(text string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if text == "" || text[0] == '-' || strings.Trim(text, allowed) != "" {
		return "", errors.New("it is not a name such as br_netfilter; parameters go in a file in /etc/modprobe.d")
	}
	return strings.ReplaceAll(text, "-", "_"), nil
}

// Content is nothing.
func (*Loaded) Content() []content.Digest { return nil }

// Diff asks for a module that is not there.
func (*Loaded) Diff(s tasks.Situation) (tasks.Change, error) {
	switch {
	case s.Offline:
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Create, Reason: "it needs a running kernel"}}}, nil
	case s.Observed.(*state).Loaded:
		return tasks.Change{}, nil
	}
	// A module brings sysctls with it.
	return tasks.Change{Action: tasks.Create, Reason: "not loaded", To: &state{Loaded: true}, Reveals: true}, nil
}

// Release unloads a module that was not found loaded, unless something has come to rely on it.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*state)
	if found, known := s.Past.Found().(*state); !known || found.Loaded || !seen.Loaded {
		return tasks.Change{}, nil
	}
	if seen.pinned != "" {
		return tasks.Change{Warnings: []string{staysLoaded + seen.pinned}}, nil
	}
	return tasks.Change{Action: tasks.Delete, Reason: "no longer in the spec", To: &state{}}, nil
}

const staysLoaded = "it stays loaded until the next boot: "

func (s *state) Same(other tasks.State) bool { return s.Loaded == other.(*state).Loaded }
func (*state) Content() []content.Digest     { return nil }
func (s *state) View() tasks.View            { return tasks.View{Absent: !s.Loaded} }
