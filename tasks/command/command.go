// Package command is the kind of task that runs a program unless a guard says that its work is done.
package command

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Desired is a command with its guard and its undo. A state names it as content, since an undo has no spec at hand.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Desired struct {
	Run  []string `json:"run"`
	Undo []string `json:"undo,omitempty"`
	// The work is done if Unless succeeds, or if Creates exists.
	Unless  []string `json:"unless,omitempty"`
	Creates string   `json:"creates,omitempty"`

	User string `json:"user,omitempty"`
	Dir  string `json:"dir,omitempty"`
	// Env has NAME=VALUE pairs. They are secret.
	Env     []string      `json:"env,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Content implements tasks.Desired.
func (*Desired) Content() []content.Digest { return nil }

// job is one declaration of a command. Its JSON is a stored format.
type job struct {
	// Work stands for what the guard looks for. An edit of the rest of the declaration leaves it the same.
	Work content.Digest `json:"work"`
	// Declaration is the Desired, and Line its Run as people are shown it.
	Declaration content.Digest `json:"declaration"`
	Line        content.Digest `json:"line"`
	HasUndo     bool           `json:"hasUndo,omitempty"`
}

func (d *Desired) job(store *content.Store) job {
	// Strings and numbers always encode.
	guard, _ := json.Marshal(Desired{Unless: d.Unless, Creates: d.Creates, User: d.User, Dir: d.Dir})
	whole, _ := json.Marshal(d)
	words := slices.Clone(d.Run)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			words[i] = strconv.Quote(word)
		}
	}
	return job{Work: content.Sum(guard), Declaration: store.Add(whole), Line: store.Add([]byte(strings.Join(words, " ") + "\n")), HasUndo: len(d.Undo) > 0}
}

type jobs []job

func (all jobs) has(j job) bool {
	return slices.ContainsFunc(all, func(other job) bool { return other.Work == j.Work })
}

func (all jobs) without(others jobs) jobs { return slices.DeleteFunc(slices.Clone(all), others.has) }

// state says whether a command's work is done. Its JSON is a stored format.
type state struct {
	Job  job  `json:"job,omitzero"`
	Done bool `json:"done,omitempty"`
	// Made is the work that did not exist until nodectl ran a command for it, oldest first. Only that is ever undone.
	Made jobs `json:"made,omitempty"`

	// why is known of an observed state only. It says how the guard failed.
	why string
}

// stateOf returns an empty state for nil.
func stateOf(s tasks.State) *state {
	if known, ok := s.(*state); ok {
		return known
	}
	return &state{}
}

func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	return s.Done == o.Done || s.Job.Work != o.Job.Work
}

func (s *state) Content() (digests []content.Digest) {
	for _, j := range append(jobs{s.Job}, s.Made...) {
		if j.Declaration != "" {
			digests = append(digests, j.Declaration, j.Line)
		}
	}
	return digests
}

func (s *state) View() tasks.View {
	if !s.Done {
		return tasks.View{Absent: true}
	}
	return tasks.View{Texts: []tasks.Text{{Name: "run", Digest: s.Job.Line}}}
}

const offline = "commands are not run under --root"

// Diff implements tasks.Desired.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	now, last := stateOf(s.Observed), stateOf(s.Past.Last())
	to := &state{Job: now.Job, Done: true, Made: now.Made}
	if s.Rollback {
		// What the task has made since, under another declaration, is taken back.
		later := now.Made.without(stateOf(s.Past.Earlier()).Made).without(jobs{now.Job})
		to.Made = now.Made.without(later)
	}
	switch {
	case now.Done && len(to.Made) == len(now.Made):
		return tasks.Change{}, nil
	case s.Offline:
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Ran, Reason: offline}}}, nil
	case now.Done:
		return tasks.Change{Action: tasks.Update, Reason: "what a later declaration made is undone", To: to}, nil
	}
	// Work that was there before nodectl does not become nodectl's by a repair.
	if wasThere := last.Done && last.Job.Work == now.Job.Work; !wasThere && !to.Made.has(now.Job) {
		to.Made = append(slices.Clip(to.Made), now.Job)
	}
	// The guard is asked again just before the command: a service that it needs may not be up yet.
	return tasks.Change{Action: tasks.Ran, Reason: now.why, To: to, Deferred: !s.Final, Reveals: true}, nil
}

// Release runs the undo of all that the task has made.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	now := stateOf(s.Observed)
	switch {
	case len(now.Made) == 0:
		return tasks.Change{}, nil
	case !slices.ContainsFunc(now.Made, func(j job) bool { return j.HasUndo }) && s.Rollback:
		// The report has this from the run that made it.
		return tasks.Change{}, nil
	case !slices.ContainsFunc(now.Made, func(j job) bool { return j.HasUndo }):
		return tasks.Change{Remains: true, Warnings: []string{"it has no `undo`, so what it did stays"}}, nil
	case s.Offline:
		return tasks.Change{Remains: true, Skipped: []tasks.Skip{{Action: tasks.Delete, Reason: offline}}}, nil
	}
	return tasks.Change{Action: tasks.Delete, Reason: "it left the spec, and its undo is run", To: &state{Job: now.Job, Done: now.Done && !now.Made.has(now.Job)}}, nil
}
