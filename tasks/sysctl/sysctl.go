// Package sysctl is the kind of task that sets a parameter of the running kernel.
// The file that sets it at boot is a task of its own.
package sysctl

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

const (
	offline = "it needs a running kernel"
	locked  = "the kernel keeps its present value until the next boot"
)

// Desired is the value that a key is to have.
type Desired struct {
	Value string `json:"value"`
}

// state is a key's value, with single spaces between its words.
type state struct {
	Value string `json:"value,omitempty"`
	// Rival is the value of the key's rival, if that is in effect and has made this key 0.
	Rival string `json:"rival,omitempty"`
	// Absent means that the kernel has no such key, or could not be asked.
	Absent bool `json:"absent,omitempty"`
	// Awaited is true of an absent key that will come with its network interface.
	Awaited bool `json:"awaited,omitempty"`

	// syntax is known only in a state that was observed. It is not stored.
	syntax syntax
}

// Content is nothing: a value is short, and is stored as it is.
func (*Desired) Content() []content.Digest { return nil }

// Diff compares values as the kernel reads them, however they are spelled.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*state)
	switch {
	case s.Offline:
		return skip(offline), nil
	case seen.Awaited:
		return skip("its interface is not there; udev sets it when the interface appears"), nil
	case seen.Absent && len(s.Upstream) > 0 && !s.Final:
		return tasks.Change{Action: tasks.Update, Reason: "the key may come with a module", To: d.over(seen), Deferred: true}, nil
	case seen.Absent:
		return tasks.Change{}, errors.New("the kernel has no such key; check its spelling, or add the module that brings it to kernelModules")
	}
	to := d.over(seen)
	if seen.Same(to) {
		return tasks.Change{}, nil
	}
	key, err := ParseKey(s.ID.Name())
	change := tasks.Change{Action: tasks.Update, Reason: "value differs", To: to, Reveals: key.Sweeping()}
	// If the key did not exist when nodectl took it on, release puts back the first value that it showed.
	if found, ok := s.Past.Found().(*state); ok && found.Absent {
		change.Found = seen
		if last, ok := s.Past.Last().(*state); ok && !last.Absent {
			change.Found = last
		}
	}
	return change, err
}

// over returns the state after the value is written over another: the kernel keeps the rest of a list of numbers.
func (d *Desired) over(seen *state) *state {
	words, old := strings.Fields(seen.syntax.spell(d.Value)), strings.Fields(seen.Value)
	if len(words) > 0 && len(words) < len(old) && !slices.ContainsFunc(old, func(word string) bool { return number(word) == nil }) {
		words = append(words, old[len(words):]...)
	}
	return &state{Value: strings.Join(words, " ")}
}

// Release puts back the value that was found.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	found, known := s.Past.Found().(*state)
	key, err := ParseKey(s.ID.Name())
	switch seen := s.Observed.(*state); {
	case !known || found.Absent:
		return tasks.Change{}, nil
	case s.Offline:
		return skip(offline), nil
	case seen.Absent || seen.Same(found):
		return tasks.Change{}, nil
	case err == nil && key.lockedAt(seen.Value):
		return tasks.Change{Warnings: []string{locked}}, nil
	}
	return tasks.Change{Action: tasks.Update, Reason: "no longer in the spec; the value found is put back", To: found}, err
}

func skip(reason string) tasks.Change {
	return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Update, Reason: reason}}}
}

func (s *state) Same(other tasks.State) bool {
	o := other.(*state)
	return s.Absent == o.Absent && cmp.Or(s.syntax, o.syntax).same(s.Value, o.Value)
}

func (*state) Content() []content.Digest { return nil }

func (s *state) View() tasks.View {
	if s.Absent {
		return tasks.View{Absent: true}
	}
	return tasks.View{Fields: []tasks.Field{{Name: "value", Value: s.Value}}}
}
