package service

import (
	"cmp"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Foresee turns all that a unit is owed into one action at most.
func (*kind) Foresee(p tasks.Payment) tasks.Forecast {
	if p.Has(tasks.Refresh) {
		if p.Offline {
			return tasks.Forecast{}
		}
		return tasks.Forecast{Action: tasks.Reloaded, Silent: true}
	}
	now, mode := stateOf(p.Observed), modeOf(p)
	// A plan sees the unit before the run's changes to it.
	will := cmp.Or(stateOf(p.Goal), now)
	switch {
	case systemd.IsTemplate(p.Target.Name()) || will.Mask != "":
		return tasks.Forecast{}
	case p.Offline:
		return foreseeOffline(p, mode)
	case !will.Exists && now.Activity != running && p.Want == nil && p.Former == nil && !p.Undoing && !p.Rollback:
		// It may be a misspelling, and the unit that was meant would never pick the change up.
		return tasks.Forecast{Action: tasks.Restarted, Skip: "there is no such unit on this node"}
	case !will.Exists && (p.Goal != nil || now.Activity != running):
		return tasks.Forecast{}
	case mode == Once && (p.Want == nil || p.Undoing || p.Rollback || now.seen.created):
		return tasks.Forecast{}
	case now.seen.self && (p.Has(tasks.Restart) || p.Has(tasks.Run)):
		return tasks.Forecast{Action: tasks.Restarted, Skip: runsUs + ", and it picks the change up when it next starts"}
	case mode == Once, mode == Triggered && now.seen.device && p.Exposed.IsZero():
		return tasks.Forecast{Action: tasks.Ran, Silent: p.Has(tasks.Run)}
	case p.Goal != nil && will.Activity.atRest(), declared(p.Want).Mode == Stopped && (p.Goal == nil || will.Activity != running):
		return tasks.Forecast{}
	case now.Activity == running:
		return foreseeUp(p)
	case shouldStart(p):
		// The step that owes a start is reported in its place.
		return tasks.Forecast{Action: tasks.Restarted, Silent: p.Has(tasks.Start)}
	case p.Rollback && now.Activity == failed && mode == "" && p.Has(tasks.Restart):
		return tasks.Forecast{Action: tasks.Restarted, Skip: "it has failed, and the spec does not declare it running; start it by hand"}
	}
	return tasks.Forecast{}
}

// modeOf returns the mode of the unit as it is declared, or else as it was.
func modeOf(p tasks.Payment) Mode {
	return declared(cmp.Or(p.Want, p.Former)).modeFor(stateOf(p.Observed))
}

func foreseeOffline(p tasks.Payment, mode Mode) tasks.Forecast {
	switch {
	case mode != "":
		// Diff lists these, and the first boot starts them afresh.
	case p.Has(tasks.Restart):
		return tasks.Forecast{Action: tasks.Restarted, Skip: needsSystem}
	case p.Has(tasks.Reload):
		return tasks.Forecast{Action: tasks.Reloaded, Skip: needsSystem}
	}
	return tasks.Forecast{}
}

func foreseeUp(p tasks.Payment) tasks.Forecast {
	since := stateOf(p.Observed).seen.since
	switch {
	case !since.IsZero() && since.Before(p.Exposed):
		return tasks.Forecast{}
	case p.Has(tasks.Start):
		// Something else has started it, and its health is still to be seen.
		return tasks.Forecast{Action: tasks.Restarted, Silent: true}
	case p.Has(tasks.Restart):
		return tasks.Forecast{Action: tasks.Restarted}
	case p.Has(tasks.Reload):
		return tasks.Forecast{Action: tasks.Reloaded}
	}
	return tasks.Forecast{}
}

// shouldStart decides for a unit that is down.
func shouldStart(p tasks.Payment) bool {
	goal, mode := stateOf(p.Goal), modeOf(p)
	switch {
	case declared(p.Want).Mode == Running, p.Has(tasks.Start) && goal != nil, p.Has(tasks.Revive):
		return true
	case mode == Triggered:
		return false
	}
	// It may be down by nodectl's doing, unless it is a failing unit that the spec has just let go of.
	return p.Attempted && (p.Undoing || p.Rollback || declared(p.Former).Mode != Running)
}
