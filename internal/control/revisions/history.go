// Package revisions is the operator's side of a fleet's spec: it pushes revisions, keeps a copy of each, and returns to them.
//
// The fleet's Secret stays the only thing that says what is to run, so one that is replaced with kubectl works as well.
// Beside it are a Secret with the history, and immutable ones with the copies and with the parts of large specs.
package revisions

import (
	"fmt"
	"slices"
	"time"
)

// kept is how many entries the history has, besides those of the proven revisions.
const kept = 20

// entry is one time that a revision was put in the fleet's Secret. Its JSON is stored in the cluster.
type entry struct {
	Number   int       `json:"number"`
	Revision string    `json:"revision"`
	Time     time.Time `json:"time"`
	// User is empty where the Secret was replaced by other means. Account is the user's name in the cluster.
	User    string `json:"user,omitempty"`
	Account string `json:"account,omitempty"`
	Message string `json:"message,omitempty"`
	// ReturnsTo is the entry that a rollback went back to, and Before the one that the next rollback goes to.
	ReturnsTo int `json:"returnsTo,omitempty"`
	Before    int `json:"before,omitempty"`
	// Failed means that the revision was held for the fleet when the next one came.
	Failed bool `json:"failed,omitempty"`
}

// history is oldest first.
type history []entry

func (h history) last() entry {
	if len(h) == 0 {
		return entry{}
	}
	return h[len(h)-1]
}

func (h history) find(number int) *entry {
	if i := slices.IndexFunc(h, func(e entry) bool { return e.Number == number }); i >= 0 {
		return &h[i]
	}
	return nil
}

// with numbers an entry, and adds it.
func (h history) with(e entry) history {
	e.Number, e.Before = h.last().Number+1, h.last().Number
	if target := h.find(e.ReturnsTo); target != nil {
		e.Before = target.Before
	}
	return append(slices.Clip(h), e)
}

// previous is where a rollback goes. It passes over the revisions that failed.
func (h history) previous() *entry {
	e := h.find(h.last().Before)
	for e != nil && (e.Failed || e.Revision == h.last().Revision) {
		e = h.find(e.Before)
	}
	return e
}

// named finds an entry by its number, or by the start of its revision.
func (h history) named(name string) *entry {
	const shortest = 6
	for i, e := range slices.Backward(h) {
		if name == fmt.Sprint(e.Number) || len(name) >= shortest && len(name) <= len(e.Revision) && e.Revision[:len(name)] == name {
			return &h[i]
		}
	}
	return nil
}

// trimmed drops old entries, but not the last one of a revision that new machines may be given.
func (h history) trimmed(proven []string) history {
	var rest history
	for i, e := range h {
		isLast := !slices.ContainsFunc(h[i+1:], func(later entry) bool { return later.Revision == e.Revision })
		if i >= len(h)-kept || isLast && slices.Contains(proven, e.Revision) {
			rest = append(rest, e)
		}
	}
	return rest
}
