package tasks

import (
	"context"
	"slices"
	"time"
)

// Payer is a Kind whose tasks can be owed something.
type Payer interface {
	// Foresee says what paying would do. It is pure.
	Foresee(Payment) Forecast
	// Pay does what was foreseen, and returns once it has been seen to succeed.
	// Payments to different targets run at the same time.
	Pay(context.Context, Payment, Action) error
}

// PaymentVetter is a Payer that can reject a payment without beginning it, so
// that an undo knows the target was never touched.
type PaymentVetter interface {
	VetPayment(context.Context, Payment, Action) error
}

// Payment is all that is owed to one target.
type Payment struct {
	Target ID
	Verbs  []Verb
	// Want is nil for what the spec does not declare.
	Want Desired
	// Former is, where Want is nil, what the spec being left declared, if anything.
	Former Desired
	// Observed is the target now. It is nil for a Refresh and a judge.
	Observed State
	// Goal is the state that this run, or its undo, gave the target, if it changed it.
	Goal State
	// Attempted is true if paying was begun before and not seen to succeed, or
	// is being undone. A unit that is down may then be down because of nodectl.
	Attempted bool
	// Undoing and Rollback say that the node is going back.
	Undoing, Rollback bool
	// Exposed is, in an undo, when the change being undone began. It is set only
	// if nodectl never had the target pick that change up: one that has been
	// running since before then needs nothing.
	Exposed time.Time
	Offline bool
}

// Has reports whether verb is owed.
func (p Payment) Has(verb Verb) bool { return slices.Contains(p.Verbs, verb) }

// Forecast is what a payment comes to. With no Action, the debt is simply cleared.
type Forecast struct {
	Action Action
	// Skip says why the action cannot be done here. The debt is cleared.
	Skip string
	// Silent payments, such as the start of a new unit, are not reported as changes.
	Silent bool
}
