// Package admission decides whether a spec may start, and how. It does no I/O and reads no clock.
package admission

import (
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/state"
	"nodectl/tasks"
)

// Command is a command that can start a spec.
type Command int

// The commands. A plan asks what Apply and Reconcile would do.
const (
	Apply Command = iota
	Reconcile
	Rotate
)

// Question is everything that the decision depends on.
type Question struct {
	Command Command
	Head    *state.Head
	Now     time.Time
	// Spec is the spec that the sources hold today.
	Spec state.Spec
	// SourcesNamed is true if the operator gave -f.
	SourcesNamed bool
	// AllowRelease is true if a flag or the spec lets a run release most of the tasks.
	AllowRelease bool
	// RebootFlag, if it is set, overrules SpecMayReboot.
	RebootFlag    *bool
	SpecMayReboot bool
	// InFleet is true if the spec comes from a fleet whose nodes take turns.
	InFleet bool
	// Proven is true if the fleet has proven the spec, and WayBack if the fleet returns to one that it ran before.
	Proven, WayBack bool
}

// Obstacle is what keeps a spec from starting. The journal's head has the details.
type Obstacle string

// The obstacles, in the order in which they are looked for.
const (
	None       Obstacle = ""
	Paused     Obstacle = "paused"
	Held       Obstacle = "held"
	OnTrial    Obstacle = "on trial"
	BackingOff Obstacle = "backing off"
)

// Decision says whether the spec may start, and on what terms.
type Decision struct {
	Obstacle Obstacle
	Mode     state.Mode
	// LimitsRelease refuses the run if it would release more than half of the tasks.
	LimitsRelease bool
	LiftsHolds    bool
	MayReboot     bool
	// NeedsTurn means that the fleet must agree too.
	NeedsTurn bool
}

// Decide answers the question.
func Decide(q Question) Decision {
	d := Decision{Obstacle: q.obstacle(), Mode: state.Repair, LiftsHolds: q.Command == Apply}
	if q.changesSpec() || q.Command == Rotate {
		d.Mode = state.Change
	}
	d.NeedsTurn = q.takesTurns() && q.changesSpec()
	// Drift that comes back with each boot would otherwise keep the node rebooting, and all nodes of a fleet at once.
	d.MayReboot = q.SpecMayReboot && q.changesSpec()
	if q.RebootFlag != nil {
		d.MayReboot = *q.RebootFlag
	}
	// An operator who applies the same sources again has edited them on purpose.
	deliberate := q.Command == Apply && slices.Equal(q.Spec.Sources, q.Head.InForce.Sources)
	d.LimitsRelease = !q.AllowRelease && !deliberate && !q.WayBack
	return d
}

// Request returns the executor's request for a spec that was just read from its sources.
func (d Decision) Request(spec state.Spec, goal tasks.Set) executor.Request {
	return executor.Request{
		Began: state.Began{Mode: d.Mode, Spec: spec, FromSources: true, Cluster: true, LiftsHolds: d.LiftsHolds, MayReboot: d.MayReboot},
		Goal:  goal, GuardRelease: d.LimitsRelease,
	}
}

// changesSpec is false if the run only has to keep the node on the spec in force.
func (q Question) changesSpec() bool {
	if !q.Head.InForce.Same(q.Spec) {
		return true
	}
	// After a failure that was left in place, the node has to be brought back to that spec.
	// A rotation must not have to wait for anyone's permission to do so.
	return q.Head.Stray != nil && q.Command != Rotate
}

// takesTurns is false of a new machine with a proven spec. It serves nothing yet, and its failure is its own.
func (q Question) takesTurns() bool { return q.InFleet && (!q.Proven || q.Head.InForce.Identity != "") }

func (q Question) obstacle() Obstacle {
	paused := ActivePause(q.Head, q.Now) != nil
	if paused && q.Command == Reconcile {
		return Paused
	}
	if !q.changesSpec() {
		return None
	}
	// An operator who asks for this very spec overrides whatever only stops the timer.
	requested := q.Command == Apply || q.Command == Rotate && q.SourcesNamed
	hold := q.Head.HoldOn(q.Spec.Identity)
	// A fleet keeps its own record of a failure, so that `fleet retry` reaches this node's timer too.
	fleetDecides := q.Command == Reconcile && q.takesTurns() && hold != nil && hold.Undone
	obeysHolds := !requested && !fleetDecides
	// A pause is often there to keep an edit of the usual sources back, and a rotation must not let it in.
	obeysPause := !requested || q.Command == Rotate && slices.Equal(q.Spec.Sources, q.Head.InForce.Sources)
	failures := q.Head.Refused
	switch {
	case paused && obeysPause:
		return Paused
	case hold != nil && obeysHolds:
		return Held
	case q.Head.Trial != nil:
		return OnTrial
	case obeysHolds && failures != nil && failures.Of == q.Spec.Identity && tooSoon(failures, q.Now):
		return BackingOff
	}
	return None
}

// ActivePause returns the pause that holds at a time, or nil.
func ActivePause(head *state.Head, now time.Time) *state.Pause {
	if pause := head.Pause; pause != nil && (pause.Until.IsZero() || now.Before(pause.Until)) {
		return pause
	}
	return nil
}
