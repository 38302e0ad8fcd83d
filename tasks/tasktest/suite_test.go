package tasktest

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/tasks"
)

// node is a machine with one setting, whose change needs power and leaves a scratch file if it is cut short.
type node struct {
	value, scratch string
	unpowered      bool
	restarts       int
}

// setting is a kind that keeps every promise but the one that its fault names.
type setting struct {
	tasks.Codec[*wanted, *value]
	node  *node
	fault string
	// planned is state in memory, which only a faulty kind relies on.
	planned bool
}

type wanted struct{ Value, Fault string }

type value struct {
	Value, Fault string
	unpowered    bool
	unstored     bool
}

func (*wanted) Content() []tasks.Digest { return nil }
func (*value) View() tasks.View         { return tasks.View{} }

func (v *value) Content() []tasks.Digest {
	if v.Fault == "content is not stored" {
		return []tasks.Digest{tasks.Sum([]byte("never added"))}
	}
	return nil
}

func (v *value) Same(other tasks.State) bool {
	o := other.(*value)
	return v.Fault == "all states are the same" || v.Value == o.Value && v.unstored == o.unstored
}

func (w *wanted) Diff(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*value)
	change := tasks.Change{Action: tasks.Update, Reason: "it differs", To: &value{Value: w.Value, Fault: w.Fault, unstored: w.Fault == "a field is not stored"}}
	switch {
	case seen.Value == w.Value && w.Fault != "never done", s.Past.Last() != nil && w.Fault == "trusts the journal":
		return tasks.Change{}, nil
	case w.Fault == "gives no reason":
		change.Reason = ""
	case seen.unpowered && (w.Fault == "defers for ever" || !s.Final && w.Fault != "does not defer"):
		change.Deferred = true
	}
	return change, nil
}

func (*setting) Name() string { return "setting" }

func (k *setting) Observe(context.Context, []tasks.Subject) []tasks.Observation {
	if k.planned = true; k.fault == "observing writes" {
		k.node.scratch = "probe"
	}
	return []tasks.Observation{{State: &value{Value: k.node.value, Fault: k.fault, unpowered: k.node.unpowered}}}
}

func (k *setting) Release(s tasks.Situation) (tasks.Change, error) {
	change := tasks.Change{Action: tasks.Update, Reason: "it left the spec", To: s.Past.Found()}
	switch {
	case k.fault == "a release does nothing" && !s.Rollback, k.fault == "a rollback does nothing" && s.Rollback:
		return tasks.Change{}, nil
	case k.fault == "what remains stays for good":
		return tasks.Change{Remains: true}, nil
	case k.fault == "a release always resets":
		change.To = &value{Value: "old"}
	}
	return change, nil
}

func (k *setting) Apply(_ context.Context, ops []tasks.Op) []error {
	from, to, undoing := ops[0].From.(*value), ops[0].To.(*value), ops[0].Want == nil
	switch {
	case k.fault == "applying does nothing", k.fault == "cannot undo" && undoing, k.fault == "needs its memory" && !k.planned:
		return []error{nil}
	case k.fault == "toggles" && k.node.value == to.Value:
		k.node.value = from.Value
		return []error{nil}
	case k.fault == "applying restarts":
		k.node.restarts++
	}
	if k.node.value = to.Value; k.fault != "leaves its scratch file" {
		k.node.scratch = ""
	}
	return []error{nil}
}

func (k *setting) Foresee(p tasks.Payment) tasks.Forecast {
	if k.fault == "foreseeing restarts" {
		k.node.restarts++
	}
	if k.fault == "drops a restart that was begun" && p.Attempted || k.fault == "drops a restart in an undo" && p.Undoing {
		return tasks.Forecast{}
	}
	return tasks.Forecast{Action: tasks.Restarted}
}

func (k *setting) Pay(context.Context, tasks.Payment, tasks.Action) error {
	if k.fault != "paying does nothing" {
		k.node.restarts++
	}
	return nil
}

func caseWith(t *testing.T, fault string) Case {
	n := &node{value: "old"}
	newKind := func() tasks.Kind { return &setting{node: n, fault: fault} }
	c := Case{
		Kind: newKind(), NewKind: newKind, Host: NewHost(t), ID: "setting:a", Want: &wanted{Value: "new", Fault: fault},
		Snapshot:  func(*testing.T) string { return n.value + " " + n.scratch },
		Interrupt: func(*testing.T, tasks.Op) { n.scratch = "half" },
		Restart:   &Restart{Verb: tasks.Restart, Count: func(*testing.T) int { return n.restarts }},
		Withhold: func(*testing.T) func() {
			n.unpowered = true
			return func() { n.unpowered = false }
		},
	}
	switch fault {
	case "the case has no snapshot":
		c.Snapshot = nil
	case "the snapshot is blind":
		c.Snapshot = func(*testing.T) string { return "" }
	case "the interrupt does nothing":
		c.Interrupt = func(*testing.T, tasks.Op) {}
	}
	return c
}

// recorder keeps a check's failure from failing the test.
type recorder struct{ text string }

func (r *recorder) Errorf(format string, args ...any) { r.text += fmt.Sprintf(format, args...) }
func (*recorder) FailNow()                            { runtime.Goexit() }

func failureOf(t *testing.T, c check, given Case) string {
	var r recorder
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.run(newSession(t, &r, given)) //nolint:testifylint // Its assertions go to the recorder, which ends only this goroutine.
	}()
	<-done
	return r.text
}

func TestASoundKindPasses(t *testing.T) {
	setups := 0
	Run(t, func(t *testing.T) Case {
		setups++
		return caseWith(t, "")
	})
	assert.Equal(t, len(checks)+1, setups, "a case with every field gets every check")
}

func TestEveryCheckFailsOnABrokenKind(t *testing.T) {
	type breach struct{ fault, message string }
	breaches := map[string][]breach{
		"planning changes nothing and survives JSON": {
			{"observing writes", "planning changed the node"},
			{"a field is not stored", "does not survive JSON"},
			{"content is not stored", "was not added to the store"},
			{"all states are the same", "Same does not tell"},
			{"gives no reason", "must say why"},
			{"the case has no snapshot", "has no Snapshot"},
		},
		"after apply there is nothing to do": {
			{"never done", "there is still work"},
			{"applying does nothing", "does not show in the snapshot"},
			{"the snapshot is blind", "does not show in the snapshot"},
		},
		"applying twice equals applying once":         {{"toggles", "the node shows"}},
		"drift is seen and repaired":                  {{"trusts the journal", "does not see that the change was taken back"}},
		"an undo restores the node":                   {{"cannot undo", "not as it was found"}},
		"undoing what was never done changes nothing": {{"toggles", "not as it was found"}},
		"a release restores the node or says what remains": {
			{"a release does nothing", "not as it was found"},
			{"what remains stays for good", "not as it was found"},
		},
		"a rollback restores the node":            {{"a rollback does nothing", "not as it was found"}},
		"a release leaves what was already there": {{"a release always resets", "took away what nodectl did not create"}},
		"a half-done apply can be finished": {
			{"leaves its scratch file", "not as it was found"},
			{"the interrupt does nothing", "Interrupt left the node as it was"},
		},
		"a half-done apply can be undone":   {{"leaves its scratch file", "not as it was found"}},
		"a new process can finish and undo": {{"needs its memory", "the node shows"}},
		"a change waits for what it needs": {
			{"does not defer", "is not deferred"},
			{"defers for ever", "not defer again"},
		},
		"an owed restart happens when it is paid": {
			{"applying restarts", "must leave the restart to Pay"},
			{"foreseeing restarts", "happened before Pay"},
			{"paying does nothing", "happen once"},
			{"drops a restart that was begun", "is dropped"},
		},
		"an undo restarts again": {{"drops a restart in an undo", "is dropped"}},
	}
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			require.NotEmpty(t, breaches[c.name], "no broken kind shows that this check can fail")
			require.Empty(t, failureOf(t, c, caseWith(t, "")))
			for _, b := range breaches[c.name] {
				assert.Contains(t, failureOf(t, c, caseWith(t, b.fault)), b.message, b.fault)
			}
		})
	}
}
