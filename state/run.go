package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"nodectl/internal/storage/effect"
)

// Summary is a run without its steps.
type Summary struct {
	Began
	// First and Last are the sequence numbers of its events.
	First    uint64    `json:"first"`
	Last     uint64    `json:"last"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	// Result is empty while the run is open.
	Result   Result    `json:"result,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	// Changed counts the tasks that people are told of.
	Changed int `json:"changed"`
	// Repeats counts later runs that failed the same way, and LastRepeat dates the newest.
	Repeats    int       `json:"repeats,omitempty"`
	LastRepeat time.Time `json:"lastRepeat,omitzero"`
}

// Run is the fold of one run's events.
type Run struct {
	Summary
	Steps    []Step
	Receipts []Receipt
	Evidence []Evidence
	Skipped  []Skipped
	// Resumes are the attempts to finish it after an interruption.
	Resumes []Actor
	// Rebooting is set while the run waits for a boot, and Reboots counts those that have come.
	Rebooting         *Rebooting
	Reboots           int
	FailingBeforeBoot []string
	// FirstBoot is the boot in which the run first owed a reboot.
	FirstBoot string
	// Undoing is why the run is being undone, if it is.
	Undoing   *Failure
	Committed bool
	// Paying are the targets whose owed actions the run began.
	Paying map[string]bool
	// UndoOwed are the actions that an undo owes, beyond those of the steps.
	UndoOwed []Debt

	// lastFormat is that of the newest event. A run may begin in one format and end in the next.
	lastFormat int
	effects    []effect.Effect
	cancelled  map[int]bool
	trails     map[string]*trail
	reported   map[string]bool
}

// Step is an intent and what became of it.
type Step struct {
	Intent
	// Wave is the sequence number of the intent's event.
	Wave     uint64
	Outcome  *Outcome
	Restored *Outcome
	// Unlogged means that the step began in a format with no undo log.
	Unlogged bool
}

// Succeeded reports whether the change is known to have been made.
func (s *Step) Succeeded() bool {
	return s.Outcome != nil && s.Outcome.Error == "" && !s.Outcome.Untouched && !s.Outcome.Stale
}

// Stands reports whether some of the change may be on the node.
func (s *Step) Stands() bool {
	untouched := s.Outcome != nil && s.Outcome.Untouched
	return !untouched && (s.Restored == nil || s.Restored.Error != "")
}

// trail is what one run did with one task.
type trail struct {
	reinstated *Record
	adopted    *Payload
	steps      []int
	released   *Release
	left       *Left
}

func newRun(e *Event) *Run {
	return &Run{
		Summary: Summary{Began: *e.Began, First: e.Seq, Started: e.Time},
		Paying:  map[string]bool{}, trails: map[string]*trail{}, reported: map[string]bool{}, cancelled: map[int]bool{},
	}
}

// Touched reports whether the run began anything that the spec asked for by name.
func (r *Run) Touched() bool {
	return len(r.Paying) > 0 || slices.ContainsFunc(r.Steps, func(s Step) bool {
		return !s.Implicit && (s.Outcome == nil || !s.Outcome.Untouched)
	})
}

// Reported lists, in order, the tasks that the run has changed, restarted or reloaded.
func (r *Run) Reported() []string { return slices.Sorted(maps.Keys(r.reported)) }

// LastStep returns the run's latest step for a task, or nil.
func (r *Run) LastStep(task string) *Step {
	if t := r.trails[task]; t != nil && len(t.steps) > 0 {
		return &r.Steps[t.steps[len(t.steps)-1]]
	}
	return nil
}

// FirstStep returns the run's earliest step for a task, or nil.
func (r *Run) FirstStep(task string) *Step {
	if t := r.trails[task]; t != nil && len(t.steps) > 0 {
		return &r.Steps[t.steps[0]]
	}
	return nil
}

func (r *Run) trail(task string) *trail {
	if r.trails[task] == nil {
		r.trails[task] = &trail{}
	}
	return r.trails[task]
}

func (r *Run) add(e *Event) error {
	r.Last, r.lastFormat = e.Seq, e.Format
	if e.Resumed != nil {
		r.Resumes = append(r.Resumes, e.Resumed.Actor)
	}
	r.addBoots(e)
	r.Evidence = append(r.Evidence, e.Evidence...)
	if err := cmp.Or(r.addEffects(e), r.addOutcomes(e)); err != nil {
		return err
	}
	for _, receipt := range e.Paid {
		r.Receipts = append(r.Receipts, receipt)
		if receipt.Action != "" && !receipt.Silent && !receipt.Undo {
			r.reported[receipt.Target] = true
		}
	}
	if e.Undoing != nil {
		r.Undoing = e.Undoing
	}
	r.addReinstated(e)
	for i := range e.Adopted {
		// Only what was seen ahead of the run's own change counts as found.
		if t := r.trail(e.Adopted[i].Task); t.adopted == nil && len(t.steps) == 0 {
			t.adopted = &e.Adopted[i].Seen
		}
	}
	for i := range e.Released {
		r.trail(e.Released[i].Task).released = &e.Released[i]
	}
	if e.Left != nil {
		for _, task := range e.Left.Tasks {
			r.trail(task).left = e.Left
		}
	}
	r.Committed = r.Committed || e.Committed
	r.Steps = slices.Grow(r.Steps, len(e.Intents))
	for _, intent := range e.Intents {
		r.addStep(Step{Intent: intent, Wave: e.Seq, Unlogged: e.Format < firstLoggedFormat})
	}
	for _, target := range e.Paying {
		r.Paying[target] = true
	}
	r.UndoOwed = append(r.UndoOwed, e.UndoOwed...)
	r.Changed = len(r.reported)
	if e.Ended != nil {
		r.Result, r.Failures, r.Skipped, r.Finished = e.Ended.Result, e.Ended.Failures, e.Ended.Skipped, e.Time
	}
	return nil
}

func (r *Run) addReinstated(e *Event) {
	// Most tasks of a large rollback go back to having no record.
	none := &Record{}
	for task, record := range e.Reinstated {
		if len(record.Tenures) == 0 {
			r.trail(task).reinstated = none
		} else {
			r.trail(task).reinstated = new(record)
		}
	}
}

func (r *Run) addBoots(e *Event) {
	r.FirstBoot = cmp.Or(r.FirstBoot, e.Boot)
	if e.Booted {
		r.Reboots++
	}
	if e.Booted || e.Undoing != nil || e.Ended != nil {
		r.Rebooting = nil
	}
	if e.Rebooting != nil {
		r.Rebooting, r.FailingBeforeBoot = e.Rebooting, e.Rebooting.Failing
	}
}

func (r *Run) addStep(step Step) {
	if !step.Restores {
		t := r.trail(step.Task)
		t.steps = append(t.steps, len(r.Steps))
	}
	r.Steps = append(r.Steps, step)
	switch {
	case step.PartOf != "":
		r.reported[step.PartOf] = true
	case !step.Implicit:
		r.reported[step.Task] = true
	}
}

// withdraw makes it as if a step had never been planned.
func (r *Run) withdraw(step int) {
	task := r.Steps[step].Task
	t := r.trail(task)
	t.steps, t.released = slices.DeleteFunc(t.steps, func(i int) bool { return i == step }), nil
	if len(t.steps) == 0 {
		delete(r.reported, task)
	}
}

func (r *Run) addEffects(e *Event) error {
	for i := range e.Effects {
		if step := e.Effects[i].Step; step < 0 || step >= len(r.Steps) {
			return fmt.Errorf("event %d has an effect with no intent", e.Seq)
		}
	}
	r.effects = append(r.effects, e.Effects...)
	for _, number := range e.Cancelled {
		r.cancelled[number] = true
	}
	return nil
}

func (r *Run) addOutcomes(e *Event) error {
	for _, outcomes := range [][]Outcome{e.Outcomes, e.Restored} {
		for _, outcome := range outcomes {
			if outcome.Step < 0 || outcome.Step >= len(r.Steps) {
				return fmt.Errorf("event %d has an outcome with no intent", e.Seq)
			}
		}
	}
	for i := range e.Outcomes {
		outcome := &e.Outcomes[i]
		r.Steps[outcome.Step].Outcome = outcome
		if outcome.Stale && outcome.Untouched {
			r.withdraw(outcome.Step)
		}
	}
	for i := range e.Restored {
		r.Steps[e.Restored[i].Step].Restored = &e.Restored[i]
	}
	return nil
}
