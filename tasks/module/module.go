// Package module is the kind of task that loads a kernel module.
// The file that loads it at boot is a task of its own.
package module

import (
	"errors"
	"slices"
	"strings"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Loaded asks for a module to be loaded. One that is built into the kernel counts as loaded.
type Loaded struct{}

// state says whether the kernel has a module.
type state struct {
	Loaded bool `json:"loaded,omitempty"`
	// pinned says why it must not be unloaded. It is looked up only for a module that has left the spec.
	pinned string
	// blacklistedIn names the file that keeps it from loading at boot, if one does.
	blacklistedIn string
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
	seen := s.Observed.(*state)
	var change tasks.Change
	switch {
	case s.Offline:
		change.Skipped = []tasks.Skip{{Action: tasks.Create, Reason: "it needs a running kernel"}}
	case !seen.Loaded:
		// A module brings sysctls with it, so they must be looked at again.
		change = tasks.Change{Action: tasks.Create, Reason: "not loaded", To: &state{Loaded: true}, Reveals: true}
	}
	// A change to a file that the module comes after may take it off the blacklist.
	mayBeLifted := slices.ContainsFunc(s.Upstream, func(u tasks.Upstream) bool { return u.ID.Name() == seen.blacklistedIn })
	if seen.blacklistedIn != "" && !mayBeLifted {
		change.Warnings = []string{notAtBoot(seen.blacklistedIn)}
	}
	return change, nil
}

func notAtBoot(blacklist string) string {
	return "it will not be loaded at boot, because it is blacklisted in " + blacklist + "; remove it there"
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
