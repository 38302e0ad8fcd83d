package state

import (
	"encoding/json"
	"slices"
	"time"
)

// Claim records that a guard, such as a turn in a fleet, is about to be acquired.
// It stays in the head until the guard has been released, so that no crash can leak one.
type Claim struct {
	// ID is the number that the claim's event had when it was written.
	ID uint64 `json:"id"`
	// Guard is the name of the guard's type.
	Guard string `json:"guard"`
	// Data is what that guard needs for its release. The journal does not look inside. It must hold no secret.
	Data json.RawMessage `json:"data,omitempty"`
}

// AddClaim makes a claim durable, and gives it its ID.
func (j *Journal) AddClaim(now time.Time, actor Actor, claim Claim) error {
	claim.ID = j.fold.Seq + 1
	return j.Append(Event{Time: now, Note: &Note{Actor: actor, Claim: &claim}})
}

// EndClaim records that a claim's guard has been released.
func (j *Journal) EndClaim(now time.Time, actor Actor, claim Claim) error {
	return j.Append(Event{Time: now, Note: &Note{Actor: actor, EndsClaim: claim.ID}})
}

// ConcernsGuard reports whether an event only adds or ends a claim.
func (e *Event) ConcernsGuard() bool {
	return e.Note != nil && (e.Note.Claim != nil || e.Note.EndsClaim != 0)
}

// foldClaims never edits the list in place, since copies of the head share it.
func (h *Head) foldClaims(note *Note) {
	if note.Claim != nil {
		h.Claims = append(slices.Clip(h.Claims), *note.Claim)
	}
	if note.EndsClaim != 0 {
		h.Claims = slices.DeleteFunc(slices.Clone(h.Claims), func(claim Claim) bool { return claim.ID == note.EndsClaim })
		if len(h.Claims) == 0 {
			h.Claims = nil
		}
	}
}
