// Package sysctl is the kind of task that sets a parameter of the running kernel.
// The file that sets it at boot is a task of its own.
package sysctl

import (
	"errors"
	"math/big"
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
	// Rival is, for a key that is 0 because its rival is in effect, the rival's value.
	Rival string `json:"rival,omitempty"`
	// Absent means that the kernel has no such key, or could not be asked.
	Absent bool `json:"absent,omitempty"`
	// Awaited is true of an absent key that will come with its network interface.
	Awaited bool `json:"awaited,omitempty"`
}

// Content is nothing: a value is short, and is stored as it is.
func (*Desired) Content() []content.Digest { return nil }

// Diff compares values word by word, and numbers by what they are worth.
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
	// A key that was taken on before it existed is given back with the first value it showed.
	if found, ok := s.Past.Found().(*state); ok && found.Absent {
		change.Found = seen
		if last, ok := s.Past.Last().(*state); ok && !last.Absent {
			change.Found = last
		}
	}
	return change, err
}

// over returns what writing the value leaves: the kernel keeps the rest of a list of numbers.
func (d *Desired) over(seen *state) *state {
	words, old := strings.Fields(d.Value), strings.Fields(seen.Value)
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
	return s.Absent == o.Absent && slices.EqualFunc(strings.Fields(s.Value), strings.Fields(o.Value), func(a, b string) bool {
		if a == b {
			return true
		}
		x, y := number(a), number(b)
		return x != nil && y != nil && x.Cmp(y) == 0
	})
}

// number reads decimal, octal and hexadecimal, as the kernel does. Some values need all of 64 bits.
func number(word string) *big.Int {
	n, _ := new(big.Int).SetString(word, 0)
	return n
}

func (*state) Content() []content.Digest { return nil }

func (s *state) View() tasks.View {
	if s.Absent {
		return tasks.View{Absent: true}
	}
	return tasks.View{Fields: []tasks.Field{{Name: "value", Value: s.Value}}}
}
