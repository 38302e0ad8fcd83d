package tasktest

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/tasks"
)

// session takes one case through the steps of one check.
type session struct {
	Case
	t *testing.T
	// failures is told when the kind breaks a promise. It is t, except in the suite's own tests.
	failures require.TestingT
	// op is the planned change, and found is the snapshot from before it.
	op    tasks.Op
	found string
}

func newSession(t *testing.T, failures require.TestingT, c Case) *session {
	t.Helper()
	require.NotNil(failures, c.Snapshot, "the case has no Snapshot, so the suite could not see what the kind does")
	require.Equal(failures, c.Kind.Name(), c.ID.Kind(), "the task's ID must start with the kind's name")
	s := &session{Case: c, t: t, failures: failures}
	stored := s.encode(c.Want)
	var err error
	s.Want, err = c.Kind.DecodeDesired([]byte(stored))
	require.NoError(failures, err)
	require.JSONEq(failures, stored, s.encode(s.Want), "the Desired does not survive JSON")
	return s
}

// plan works out and records the task's change, and does not make it.
func (s *session) plan() {
	s.found = s.snapshot()
	situation := s.situation(s.Want, Past{})
	change := s.diff(situation)
	require.NotEmpty(s.failures, change.Action, "the case has nothing to do")
	require.NotEmpty(s.failures, change.Reason, "a change must say why")
	s.op = s.prepare(situation, change)
	require.False(s.failures, s.op.From.Same(s.op.To), "Same does not tell the state before the change from the state after it")
	require.Equal(s.failures, s.found, s.snapshot(), "planning changed the node")
}

func (s *session) planAndApply() {
	s.plan()
	s.apply(s.op)
	require.NotEqual(s.failures, s.found, s.snapshot(), "the change does not show in the snapshot")
	s.requireAt(s.op.To)
}

func (s *session) diff(situation tasks.Situation) tasks.Change {
	change, err := s.Want.Diff(situation)
	require.NoError(s.failures, err)
	require.False(s.failures, situation.Final && change.Deferred, "a final diff must not be deferred")
	return s.join(situation, s.Want, change)
}

// join has a tasks.Joint kind rewrite a change. want is nil in a release.
func (s *session) join(situation tasks.Situation, want tasks.Desired, change tasks.Change) tasks.Change {
	joint, ok := s.Kind.(tasks.Joint)
	if !ok || change.Deferred || change.Action == "" && !situation.Rollback {
		return change
	}
	joining := &tasks.Joining{
		Parts:    []tasks.Part{{ID: s.ID, Past: situation.Past, Want: want, Former: situation.Previous, Change: change}},
		Rollback: situation.Rollback,
	}
	if situation.Rollback {
		joining.Since = []tasks.Op{s.op}
	}
	require.NoError(s.failures, joint.Join(s.t.Context(), joining))
	require.NoError(s.failures, joining.Parts[0].Err)
	return joining.Parts[0].Change
}

// prepare turns a change of the declared task into an operation.
func (s *session) prepare(situation tasks.Situation, change tasks.Change) tasks.Op {
	if preparer, ok := s.Kind.(tasks.Preparer); ok {
		prepared, err := preparer.Prepare(s.t.Context(), tasks.Op{ID: s.ID, From: stateBefore(situation, change), To: change.To, Want: s.Want})
		require.NoError(s.failures, err)
		change.To = prepared.To
	}
	return s.record(situation, change, s.Want)
}

func stateBefore(situation tasks.Situation, change tasks.Change) tasks.State {
	if change.From != nil {
		return change.From
	}
	return situation.Observed
}

// record returns a change as a resumed run would find it in the journal.
func (s *session) record(situation tasks.Situation, change tasks.Change, want tasks.Desired) tasks.Op {
	return tasks.Op{ID: s.ID, From: s.store(stateBefore(situation, change)), To: s.store(change.To), Want: want}
}

func (s *session) store(state tasks.State) tasks.State {
	require.NotNil(s.failures, state, "a change needs the state to apply")
	require.NoError(s.failures, s.Host.Content.Persist(s.t.Context(), state.Content()), "a state names content that was not added to the store")
	decoded, err := s.Kind.DecodeState([]byte(s.encode(state)))
	require.NoError(s.failures, err)
	require.True(s.failures, state.Same(decoded) && decoded.Same(state), "the State does not survive JSON")
	require.Equal(s.failures, state.View(), decoded.View(), "the State's view does not survive JSON")
	require.ElementsMatch(s.failures, state.Content(), decoded.Content(), "the State's content does not survive JSON")
	return decoded
}

// owned is what the journal knows once the change has been made.
func (s *session) owned() Past { return Past{AsFound: s.op.From, AsLeft: s.op.To} }

// situation observes the task. want is nil if the task has left the spec.
func (s *session) situation(want tasks.Desired, past Past) tasks.Situation {
	subject := tasks.Subject{ID: s.ID, Want: want, Past: past}
	if want == nil {
		subject.Former = s.Want
	}
	seen := s.Kind.Observe(s.t.Context(), []tasks.Subject{subject})
	require.Len(s.failures, seen, 1, "Observe must answer once for each subject")
	require.NoError(s.failures, seen[0].Err)
	situation := tasks.Situation{ID: s.ID, Observed: seen[0].State, Past: past, Now: s.Host.Now(), Offline: s.Host.Offline, Final: true}
	if past.AsLeft != nil {
		situation.Previous = s.Want
	}
	return situation
}

func (s *session) apply(op tasks.Op) {
	if vetter, ok := s.Kind.(tasks.Vetter); ok && op.Want != nil {
		before := s.snapshot()
		require.NoError(s.failures, vetter.Vet(s.t.Context(), op))
		// Vet may clear away what a crash left, so only an untouched node must stay as it is.
		require.True(s.failures, before != s.found || before == s.snapshot(), "Vet changed the node")
	}
	errs := s.Kind.Apply(s.t.Context(), []tasks.Op{op})
	require.Len(s.failures, errs, 1, "Apply must answer once for each operation")
	require.NoError(s.failures, errs[0])
}

// undo applies the state from before the change, and requires the node to be as it was.
func (s *session) undo() {
	s.apply(tasks.Op{ID: s.ID, From: s.op.To, To: s.op.From})
	s.requireAsFound()
}

// release gives the task up, and makes the change that the kind asks for, if any.
func (s *session) release(past Past, rollback bool) tasks.Change {
	situation := s.situation(nil, past)
	situation.Rollback, situation.MayUninstall = rollback, rollback
	change, err := s.Kind.Release(situation)
	require.NoError(s.failures, err)
	if change = s.join(situation, nil, change); change.Action != "" {
		require.NotEmpty(s.failures, change.Reason, "a release must say why")
		s.apply(s.record(situation, change, nil))
	}
	return change
}

func (s *session) interrupt() {
	s.Interrupt(s.t, s.op)
	require.NotEqual(s.failures, s.found, s.snapshot(), "Interrupt left the node as it was; leave it nil if the change is atomic")
}

// pay has the kind predict and carry out the case's restart, which must then have happened once.
func (s *session) pay(payment tasks.Payment) {
	payer, ok := s.Kind.(tasks.Payer)
	require.True(s.failures, ok, "the case has a Restart, but the kind is not a tasks.Payer")
	payment.Target, payment.Verbs, payment.Offline = s.ID, []tasks.Verb{s.Restart.Verb}, s.Host.Offline
	payment.Observed = s.situation(s.Want, s.owned()).Observed
	before := s.Restart.Count(s.t)
	forecast := payer.Foresee(payment)
	require.True(s.failures, forecast.Action != "" && forecast.Skip == "", "the owed %s is dropped: %+v", s.Restart.Verb, forecast)
	if vetter, ok := s.Kind.(tasks.PaymentVetter); ok {
		require.NoError(s.failures, vetter.VetPayment(s.t.Context(), payment, forecast.Action))
	}
	require.Equal(s.failures, before, s.Restart.Count(s.t), "the %s happened before Pay", s.Restart.Verb)
	require.NoError(s.failures, payer.Pay(s.t.Context(), payment, forecast.Action))
	require.Equal(s.failures, before+1, s.Restart.Count(s.t), "Pay must make the %s happen once", s.Restart.Verb)
}

func (s *session) snapshot() string { return s.Snapshot(s.t) }

func (s *session) requireAt(state tasks.State) {
	seen := s.situation(s.Want, s.owned()).Observed
	require.True(s.failures, seen.Same(state), "the node shows %s\nand not %s", s.encode(seen), s.encode(state))
}

func (s *session) requireAsFound() {
	require.Equal(s.failures, s.found, s.snapshot(), "the node is not as it was found")
	s.requireAt(s.op.From)
}

func (s *session) requireNothingToDo() {
	change := s.diff(s.situation(s.Want, s.owned()))
	require.Empty(s.failures, change.Action, "there is still work: %s", change.Reason)
}

// encode takes a tasks.State or a tasks.Desired.
func (s *session) encode(value interface{ Content() []tasks.Digest }) string {
	data, err := json.Marshal(value)
	require.NoError(s.failures, err)
	return string(data)
}
