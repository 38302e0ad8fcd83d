package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"nodectl/internal/control/outcome"
	"nodectl/internal/remote/kube"
)

// statusOf says how far today's revision has got, and what holds it up.
func (b *board) statusOf(fleet string, today *Spec, nodes []*member) *RolloutStatus {
	r := &RolloutStatus{
		Name: fleet, Revision: today.Revision, Proven: b.verdict.proves(today.Revision), Failure: b.verdict.failureOf(today.Revision),
		Paused: b.ledger.Pause != nil, turns: map[string]*kube.Lease{}, halts: map[string]string{},
	}
	if r.Failure != nil {
		r.Blockers = append(r.Blockers, failed(r.Failure))
	}
	if r.Paused {
		r.Blockers = append(r.Blockers, paused(b.ledger.Pause))
	}
	byName := map[string]*member{}
	for _, m := range nodes {
		byName[m.Name] = m
	}
	for _, turn := range b.turns {
		r.addTurn(turn, byName[turn.Spec.Holder])
	}
	behind := slices.DeleteFunc(slices.Clone(nodes), func(m *member) bool { return m.Fleet != fleet || m.Revision == today.Revision })
	// Once all have the revision, there is nothing left to halt.
	for i := 0; r.Proven && len(behind) > 0 && i < len(nodes); i++ {
		if m := nodes[i]; r.halts[m.Name] == "" {
			r.addHalt(m.Name, b.troubleOf(m, fleet, Rollout{Revision: today.Revision, Edition: today.Edition}))
		}
	}
	r.addNodesBehind(behind)
	return r
}

func (r *RolloutStatus) addHalt(node, trouble string) {
	if trouble != "" {
		r.halts[node], r.Blockers = trouble, append(r.Blockers, haltedBy(node, trouble))
	}
}

// addTurn is given nil for a holder that has no Node.
func (r *RolloutStatus) addTurn(turn *kube.Lease, node *member) {
	holder, same := turn.Spec.Holder, turn.Annotations[revisionAnnotation] == r.Revision
	if isKept(turn) && !same {
		// The next node to start frees it.
		return
	}
	r.turns[holder] = turn
	switch {
	case same && awayOf(turn) == unwell:
		r.addHalt(holder, turn.Annotations[detailAnnotation])
	case node == nil && (same || !looksStalled(turn)):
		if looksStalled(turn) {
			r.Stalled = append(r.Stalled, holder)
		}
		r.Blockers = append(r.Blockers, Blocker{holder + " holds a turn, and has no Node", "If the machine is gone, `nodectl fleet retry` frees the turn"})
	case same && looksStalled(turn):
		r.Stalled, r.Blockers = append(r.Stalled, holder), append(r.Blockers, stalledOn(turn))
	case awayOf(turn) == onSoak && node.NotReady:
		r.addHalt(holder, notReady)
	case awayOf(turn) == onSoak:
		r.Blockers = append(r.Blockers, soaking(turn))
	case awayOf(turn) == rebooting && !looksStalled(turn):
		r.Blockers = append(r.Blockers, Blocker{
			fmt.Sprintf("%s has been rebooting for %s", holder, time.Since(turn.Spec.Renewed.Time).Round(time.Second)),
			fmt.Sprintf("If it does not come back, `nodectl fleet retry` frees its turn after %s, or once its Node is deleted", rebootWithin),
		})
	}
}

// addNodesBehind adds what the nodes that lack the revision say of themselves.
func (r *RolloutStatus) addNodesBehind(behind []*member) {
	nodes := map[Blocker][]string{}
	for _, m := range behind {
		var blocker Blocker
		switch informed := m.Seen == r.Revision; {
		case r.turns[m.Name] != nil || r.Failure != nil:
		case m.Result == outcome.Paused:
			blocker = Blocker{"the timer is paused", "Run `nodectl unpause` there"}
		case time.Since(m.Sent) > 4*Heartbeat:
			blocker = Blocker{"no report has come for over an hour", "See `nodectl status` there, or delete the Node if the machine is gone"}
		case informed && m.Blocked != "":
			blocker = blockerIn(m.Blocked)
		case informed && m.Hold != "" && m.Hold != HoldOfFleet:
			blocker = Blocker{"the revision is held, because " + m.Hold, "Run `nodectl apply` there, or push another"}
		case informed && (m.Result.IsFailure() || m.Result == outcome.RolledBack && m.Revision == ""):
			blocker = Blocker{"the last run failed", "`nodectl status` there says why"}
		}
		if blocker != (Blocker{}) {
			nodes[blocker] = append(nodes[blocker], m.Name)
		}
	}
	for _, blocker := range slices.SortedFunc(maps.Keys(nodes), func(a, b Blocker) int { return cmp.Compare(a.Reason, b.Reason) }) {
		r.Blockers = append(r.Blockers, Blocker{"on " + someOf(nodes[blocker]) + ", " + blocker.Reason, blocker.Cure})
	}
}
