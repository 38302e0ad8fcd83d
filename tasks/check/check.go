// Package check is the kind of task that tests the node with a probe at the end of a run. A
// check has no state and changes nothing.
package check

import (
	"context"
	"slices"

	"nodectl/internal/node/probe"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Desired is a probe that must pass.
type Desired struct {
	Probe probe.Probe `json:"probe"`
}

// Diff never finds anything to do.
func (*Desired) Diff(tasks.Situation) (tasks.Change, error) { return tasks.Change{}, nil }

// Content is empty.
func (*Desired) Content() []content.Digest { return nil }

type state struct{}

func (*state) Same(tasks.State) bool     { return true }
func (*state) Content() []content.Digest { return nil }
func (*state) View() tasks.View          { return tasks.View{} }

type kind struct{ tasks.Codec[*Desired, *state] }

// New returns the kind. It is a tasks.Payer.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New() tasks.Kind { return kind{} }

func (kind) Name() string { return "check" }

func (kind) Release(tasks.Situation) (tasks.Change, error) { return tasks.Change{}, nil }

func (kind) Observe(_ context.Context, subjects []tasks.Subject) []tasks.Observation {
	return slices.Repeat([]tasks.Observation{{State: &state{}}}, len(subjects))
}

func (kind) Apply(_ context.Context, ops []tasks.Op) []error { return make([]error, len(ops)) }

func (kind) Foresee(p tasks.Payment) tasks.Forecast {
	switch {
	case p.Want == nil:
		return tasks.Forecast{}
	case p.Offline:
		return tasks.Forecast{Action: tasks.Ran, Skip: "a probe needs a running system"}
	}
	return tasks.Forecast{Action: tasks.Ran, Silent: true}
}

func (kind) Pay(ctx context.Context, p tasks.Payment, _ tasks.Action) error {
	return p.Want.(*Desired).Probe.Wait(ctx, nil)
}

func (kind) Pulse(_ context.Context, _ tasks.ID, want tasks.Desired) (tasks.Pulse, error) {
	return tasks.Pulse{Expected: want != nil}, nil
}

func (kind) Examine(ctx context.Context, _ tasks.ID, want tasks.Desired) error {
	if want == nil {
		return nil
	}
	return want.(*Desired).Probe.Wait(ctx, nil)
}
