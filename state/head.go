package state

import (
	"slices"
	"time"
)

// Head is the part of the fold that does not grow with the spec or the history.
type Head struct {
	// Seq and Hash are those of the newest event.
	Seq  uint64 `json:"seq"`
	Hash string `json:"hash"`
	// LastRun is the highest run number given out.
	LastRun int `json:"lastRun"`
	// OpenAt is the first event of a run that has not ended, or 0.
	OpenAt  uint64  `json:"openAt,omitempty"`
	InForce InForce `json:"inForce"`
	// Applied is the spec last applied with success, whose sources are the default ones.
	Applied Spec `json:"applied,omitzero"`

	Debts []Debt `json:"debts,omitempty"`
	// Boot is the one in which a reboot was last owed, for as long as anything is owed.
	Boot string `json:"boot,omitempty"`
	// Attempted are targets whose owed action was begun and not seen to succeed.
	Attempted []string `json:"attempted,omitempty"`

	Held  []Hold `json:"held,omitempty"`
	Pause *Pause `json:"pause,omitempty"`
	Trial *Trial `json:"trial,omitempty"`
	// Claims are the guards that have not been released, oldest first.
	Claims []Claim `json:"claims,omitempty"`
	// Stray is set while a failed run has left the node between two specs.
	Stray *Stray `json:"stray,omitempty"`
	// Forgotten are tasks of the spec in force that were given up.
	Forgotten []string `json:"forgotten,omitempty"`
	// Concealed are the tasks that became secret after some of their content had been recorded, and those that
	// were given up with a secret. path:FILE stands for a file in which a part was secret.
	Concealed []string `json:"concealed,omitempty"`

	// Refused is the last spec that failed to come into force, and Failing are
	// the tasks whose repair fails. Both pace the timer's retries.
	Refused *Streak  `json:"refused,omitempty"`
	Failing []Streak `json:"failing,omitempty"`
	// Latest is the newest numbered run that has ended.
	Latest *Summary `json:"latest,omitempty"`
}

// InForce is the spec last applied with success or rolled back to.
type InForce struct {
	Spec
	// Run is the run that brought it, or 0 if that had nothing to change.
	Run int `json:"run,omitempty"`
	// Before is the last event under the spec before it.
	Before uint64 `json:"before,omitempty"`
}

// Trial is a run that is to be reverted unless it is confirmed.
type Trial struct {
	Run      int       `json:"run"`
	Deadline time.Time `json:"deadline"`
	BootID   string    `json:"bootID"`
	// Before is the last event before the trial, and Applied what Head.Applied was then.
	Before  uint64 `json:"before"`
	Applied Spec   `json:"applied,omitzero"`
}

// Stray is a failed run that was not undone, or not wholly.
type Stray struct {
	Run  int  `json:"run"`
	Spec Spec `json:"spec"`
	// Before is the last event before the node left the spec in force.
	Before uint64 `json:"before"`
}

// Streak counts the failures in a row of a task, or of a spec by its identity.
type Streak struct {
	Of      string    `json:"of"`
	Count   int       `json:"count"`
	Last    time.Time `json:"last"`
	Message string    `json:"message"`
}

func (h *Head) owe(debts []Debt) {
	if len(debts) == 0 {
		return
	}
	seen := map[Debt]bool{}
	h.Debts = slices.DeleteFunc(append(h.Debts, debts...), func(debt Debt) bool {
		twice := seen[debt]
		seen[debt] = true
		return twice
	})
}

func (h *Head) clearPaid(receipts []Receipt) {
	cleared := map[string]bool{}
	for _, receipt := range receipts {
		cleared[receipt.Target] = receipt.Error == "" || receipt.Waived
	}
	h.Debts = slices.DeleteFunc(h.Debts, func(debt Debt) bool { return cleared[debt.Target] })
	h.Attempted = slices.DeleteFunc(h.Attempted, func(target string) bool { return cleared[target] })
}

// carryDebts hands what is still owed on to later runs.
func (h *Head) carryDebts() {
	debts := h.Debts
	h.Debts = nil
	for i := range debts {
		debts[i].Repair = true
	}
	h.owe(debts)
	h.Attempted = slices.DeleteFunc(h.Attempted, func(target string) bool {
		return !slices.ContainsFunc(h.Debts, func(debt Debt) bool { return debt.Target == target })
	})
}
