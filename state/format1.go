package state

import "fmt"

// The fold of format 1's events is frozen, because `verify` compares it byte for byte with
// what a release has stored. That fold holds the English below, which must never change.
// Later formats store causes, and no wording. Their additions to the
// fold all hang on event fields that format 1 does not have.

const format1PauseMessage = "run %d failed and was left in place"

func format1Reason(hold Hold) string {
	reason := "it was rolled back from"
	if hold.Undone {
		reason = "it failed and was undone"
	}
	if hold.Run == 0 {
		return reason
	}
	return fmt.Sprintf("%s in run %d", reason, hold.Run)
}
