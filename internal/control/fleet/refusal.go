package fleet

import (
	"fmt"
	"strings"

	"nodectl/internal/remote/kube"
)

// RefusalError says why a node must not start a spec now.
type RefusalError struct {
	// SpecFailed means that the spec failed on some node. Otherwise this node only has to wait.
	SpecFailed bool
	// Stuck means that the wait may not end unless someone acts.
	Stuck bool
	Why   string
	// Blocked is for the node's report, if only nodes can know the cause. It holds no error text.
	Blocked string
}

func (r *RefusalError) Error() string { return r.Why }

func waiting(why string) *RefusalError {
	return &RefusalError{Why: "The new spec waits for its turn: " + why + "."}
}

// Blocker is something that holds a rollout up, and what ends that.
type Blocker struct{ Reason, Cure string }

func (b Blocker) String() string { return b.Reason + ". " + b.Cure }

func (b Blocker) refusal() *RefusalError { return waiting(b.String()) }

func (b Blocker) stuck() *RefusalError {
	refusal := b.refusal()
	refusal.Stuck = true
	return refusal
}

func (b Blocker) reported() *RefusalError {
	refusal := b.refusal()
	refusal.Blocked = b.String()
	return refusal
}

// blockerIn reads what String wrote.
func blockerIn(text string) Blocker {
	reason, cure, _ := strings.Cut(text, ". ")
	return Blocker{Reason: reason, Cure: cure}
}

// The blockers that a node finds in itself.
var (
	BlockedByDrain   = Blocker{"the drain cannot finish", "Let the pods move, for instance by a PodDisruptionBudget that allows it; `nodectl status` on the node names them"}
	BlockedByRelease = Blocker{"the revision would release more than half of the tasks", "If that is meant, set settings.allowRelease in it"}
	BlockedBySpec    = Blocker{"the revision cannot be read or prepared", "`nodectl plan` on the node says why, and `nodectl fleet rollback` goes back"}
)

func failed(failure *Failure) Blocker {
	return Blocker{"it " + failure.String(), "Change it, or run `nodectl fleet retry`"}
}

func paused(pause *Pause) Blocker {
	reason := "the fleet is paused by " + pause.User
	if pause.Message != "" {
		reason += " (" + pause.Message + ")"
	}
	return Blocker{reason, "`nodectl fleet unpause` ends that"}
}

func stalledOn(turn *kube.Lease) Blocker {
	return Blocker{turn.Spec.Holder + " stopped answering while it changed", "The rollout goes on when it is back, or after `nodectl fleet retry`"}
}

func soaking(turn *kube.Lease) Blocker {
	return Blocker{
		fmt.Sprintf("%s has it first, and must stay well for %s", turn.Spec.Holder, turn.Annotations[detailAnnotation]),
		"The rollout goes on with that node's first run after the soak",
	}
}

func haltedBy(node, trouble string) Blocker {
	return Blocker{
		fmt.Sprintf("the rollout is halted, because %s took the revision and %s", node, trouble),
		"It goes on once that node is well again. Otherwise run `nodectl fleet rollback`, or `nodectl fleet retry` to go on without it",
	}
}
