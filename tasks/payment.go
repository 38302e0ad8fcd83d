package tasks

import (
	"context"
	"slices"
	"time"
)

// Payer is a Kind that can carry out owed actions, such as restarts.
type Payer interface {
	// Foresee predicts what the owed actions come to. It is pure.
	Foresee(Payment) Forecast
	// Pay carries out the predicted action, and returns once it has been seen to succeed.
	// Calls for different targets may run at the same time.
	Pay(context.Context, Payment, Action) error
}

// PaymentVetter is a Payer that can reject an action without beginning it, so
// that an undo knows that the target was never touched.
type PaymentVetter interface {
	VetPayment(context.Context, Payment, Action) error
}

// PaymentInspector is a Payer whose targets live under a manager, as units do under systemd.
// Its methods ask the node and change nothing. Calls may run at the same time.
type PaymentInspector interface {
	// NeedsRefresh reports whether the manager may hold an outdated definition of any of the targets.
	NeedsRefresh(context.Context, []ID) (bool, error)
	// Obstacle says why an action can never succeed, and is empty if it can. A change of spec
	// that asks for such an action is refused. In any other run the action is skipped.
	Obstacle(context.Context, Payment, Action) (string, error)
	// Coupling says which other targets an action involves.
	Coupling(context.Context, Payment, Action) (Coupling, error)
}

// Coupling tells the executor which actions must not overlap, and what to record before one begins.
type Coupling struct {
	// Uses are the targets that the action works on, under their real names.
	// Two actions that use the same target never run at the same time.
	Uses []ID
	// After are targets whose actions go first, if any are due.
	After []ID
	// Interrupts are running targets that go down with this one. Their actions
	// go later, and each is owed a Revive before this action begins.
	Interrupts []ID
	// Displaces are running targets that the action stops for good. Only an undo owes them a Revive.
	Displaces []ID
}

// Payment is all the actions that are owed to one target.
type Payment struct {
	Target ID
	Verbs  []Verb
	// Want is nil if the spec does not declare the target.
	Want Desired
	// Former is set only where Want is nil. It is what the previous spec declared, if anything.
	Former Desired
	// Observed is the target's state now. It is nil for a Refresh and for a check.
	Observed State
	// Goal is the state that this run, or its undo, gave the target. It is nil if the run did not change it.
	Goal State
	// Attempted is true if the action was begun before and was not seen to succeed, or
	// is being undone. If the unit is down, nodectl may be the cause.
	Attempted bool
	// Undoing and Rollback say that the node is going back to an earlier state.
	Undoing, Rollback bool
	// Exposed is when the undone change began. A unit that started earlier needs no restart.
	// It is set only in an undo, and only if nodectl never restarted or reloaded the target.
	Exposed time.Time
	Offline bool
}

// Has reports whether verb is owed.
func (p Payment) Has(verb Verb) bool { return slices.Contains(p.Verbs, verb) }

// Only reports whether verb is all that is owed.
func (p Payment) Only(verb Verb) bool { return len(p.Verbs) == 1 && p.Verbs[0] == verb }

// Forecast is the one action that a Payment comes to. With no Action, nothing is done and nothing stays owed.
type Forecast struct {
	Action Action
	// Skip says why the action cannot be done here. It is reported, and does not stay owed.
	Skip string
	// Silent actions, such as the first start of a new unit, are not reported as changes.
	Silent bool
	// Warning tells the user why there is no Action, where the spec leads them to expect one.
	Warning string
}
