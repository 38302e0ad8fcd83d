package tasktest

import (
	"github.com/stretchr/testify/require"

	"nodectl/tasks"
)

func converges(s *session) {
	s.planAndApply()
	s.requireNothingToDo()
}

func isIdempotent(s *session) {
	s.planAndApply()
	once := s.snapshot()
	s.apply(s.op)
	s.requireAt(s.op.To)
	require.Equal(s.failures, once, s.snapshot(), "the second apply changed the node")
}

func repairsDrift(s *session) {
	s.planAndApply()
	// The undo stands in for someone who takes the change back by hand.
	s.undo()
	situation := s.situation(s.Want, s.owned())
	change := s.diff(situation)
	require.NotEmpty(s.failures, change.Action, "the diff does not see that the change was taken back")
	s.apply(s.prepare(situation, change))
	require.NotEqual(s.failures, s.found, s.snapshot(), "the repair does not show in the snapshot")
}

func undoes(s *session) {
	s.planAndApply()
	s.undo()
}

func undoesWhatWasNeverDone(s *session) {
	s.plan()
	s.undo()
}

func releases(s *session) {
	s.planAndApply()
	if change := s.release(s.owned(), false); change.Remains || change.Retain {
		// What stays, such as a running unit, must still go in a rollback.
		s.release(s.owned(), true)
	}
	s.requireAsFound()
}

func rollsBack(s *session) {
	s.planAndApply()
	s.release(s.owned(), true)
	s.requireAsFound()
}

// releasesWhatWasAdopted has nodectl find the node already as declared.
func releasesWhatWasAdopted(s *session) {
	s.planAndApply()
	before := s.snapshot()
	adopted := s.store(s.situation(s.Want, Past{}).Observed)
	s.release(Past{AsFound: adopted, AsLeft: adopted}, false)
	require.Equal(s.failures, before, s.snapshot(), "the release took away what nodectl did not create")
}

func finishesHalfDone(s *session) {
	s.plan()
	s.interrupt()
	s.apply(s.op)
	s.requireAt(s.op.To)
	s.requireNothingToDo()
	// Whatever the crash left must be gone too.
	s.undo()
}

func undoesHalfDone(s *session) {
	s.plan()
	s.interrupt()
	s.undo()
}

// needsNoMemory gives each step to a new kind, which has only what the journal recorded.
func needsNoMemory(s *session) {
	s.plan()
	s.Kind = s.NewKind()
	s.apply(s.op)
	s.Kind = s.NewKind()
	s.requireAt(s.op.To)
	s.Kind = s.NewKind()
	s.undo()
}

func defers(s *session) {
	provide := s.Withhold(s.t)
	before := s.snapshot()
	situation := s.situation(s.Want, Past{})
	situation.Final = false
	change := s.diff(situation)
	require.True(s.failures, change.Deferred, "the change is not deferred, though something that it needs is missing")
	require.NotEmpty(s.failures, change.Action, "a deferred change must have an action, for the plan to show")
	require.NotEmpty(s.failures, change.Reason, "a deferred change must say why")

	situation.Final = true
	if change, err := s.Want.Diff(situation); err == nil {
		require.False(s.failures, change.Deferred, "a final diff must give a change or an error, and not defer again")
	}
	require.Equal(s.failures, before, s.snapshot(), "planning changed the node")

	provide()
	converges(s)
}

func restarts(s *session) {
	s.plan()
	before := s.Restart.Count(s.t)
	s.apply(s.op)
	require.Equal(s.failures, before, s.Restart.Count(s.t), "Apply must leave the restart to Pay, or a crash between them loses it")
	payment := tasks.Payment{Want: s.Want, Goal: s.op.To}
	s.pay(payment)
	// A run that was killed during a restart restarts again.
	payment.Attempted = true
	s.pay(payment)
}

func restartsInUndo(s *session) {
	s.planAndApply()
	s.pay(tasks.Payment{Want: s.Want, Goal: s.op.To})
	s.undo()
	s.pay(tasks.Payment{Want: s.Want, Goal: s.op.From, Attempted: true, Undoing: true})
}
