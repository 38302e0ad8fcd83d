package executor

import (
	"slices"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// actionsAtOnce bounds the load on the node, and how much a bad change restarts before it is noticed.
const actionsAtOnce = 64

// action is a bill that has something to do.
type action struct {
	*planner.Bill
	tasks.Coupling
	payer tasks.Payer

	// waitsFor are the actions that must end first.
	waitsFor []*action
	placed   bool
}

func (a *action) uses() []tasks.ID { return slices.Concat([]tasks.ID{a.Target}, a.Uses) }

// revivals returns the owed actions that bring some targets back after this one took them down.
func (a *action) revivals(targets []tasks.ID) []state.Debt {
	var debts []state.Debt
	for _, id := range targets {
		debts = append(debts, state.Debt{Target: string(id), Verb: string(tasks.Revive), Cause: string(a.Target), Repair: a.Repair})
	}
	return debts
}

// inRounds groups actions so that those of one round can run at the same time. It keeps their order where it can.
func inRounds(actions []*action) [][]*action {
	linkActions(actions)
	var rounds [][]*action
	for left := slices.Clone(actions); len(left) > 0; {
		round := nextRound(left)
		for _, a := range round {
			a.placed = true
		}
		rounds, left = append(rounds, round), slices.DeleteFunc(left, func(a *action) bool { return a.placed })
	}
	return rounds
}

func linkActions(actions []*action) {
	users := map[tasks.ID][]*action{}
	for _, a := range actions {
		for _, id := range a.uses() {
			users[id] = append(users[id], a)
		}
	}
	for _, a := range actions {
		for _, id := range a.After {
			a.waitsFor = append(a.waitsFor, users[id]...)
		}
		for _, id := range a.Interrupts {
			for _, later := range users[id] {
				later.waitsFor = append(later.waitsFor, a)
			}
		}
	}
}

// blocker returns an action that must end before this one and has no round yet, or nil.
func (a *action) blocker() *action {
	for _, other := range a.waitsFor {
		if other != a && !other.placed {
			return other
		}
	}
	return nil
}

func nextRound(left []*action) []*action {
	var round []*action
	inUse := map[tasks.ID]bool{}
	for _, a := range left {
		if len(round) == actionsAtOnce {
			break
		}
		if a.blocker() != nil || slices.ContainsFunc(a.uses(), func(id tasks.ID) bool { return inUse[id] }) {
			continue
		}
		round = append(round, a)
		for _, id := range a.uses() {
			inUse[id] = true
		}
	}
	if len(round) > 0 {
		return round
	}
	// All wait, so some wait for each other. One of those goes alone.
	a, visited := left[0], map[*action]bool{}
	for !visited[a] {
		visited[a] = true
		a = a.blocker()
	}
	return []*action{a}
}
