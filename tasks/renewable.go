package tasks

import "time"

// Renewable is a Kind whose tasks expire, as certificates do. The status shows
// when they do, and rotate can ask for one to be made anew with Situation.Force.
type Renewable interface {
	Kind
	// Expiry returns when a state stops being valid, or zero if it holds nothing that expires.
	Expiry(State) time.Time
}

// Renewable returns the kind of a task if that kind is Renewable, and otherwise nil.
func (kinds Kinds) Renewable(id ID) Renewable {
	kind, _ := kinds.Of(id)
	renewable, _ := kind.(Renewable)
	return renewable
}
