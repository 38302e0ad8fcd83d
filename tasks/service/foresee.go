package service

import (
	"cmp"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Foresee reduces all that a unit is owed to at most one action.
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
	case systemd.IsTemplate(p.Target.Name()):
		return nothing(p, "a template cannot be restarted or reloaded; name its instances")
	case will.Mask != "" && will.Activity == running && !p.Only(tasks.Revive):
		return tasks.Forecast{Action: tasks.Restarted, Skip: "it is masked, and keeps running as it is"}
	case will.Mask != "":
		return nothing(p, "it is masked, so it was not restarted or reloaded")
	case p.Only(tasks.Revive):
		return foreseeRevival(p)
	case p.Offline:
		return foreseeOffline(p, mode)
	case !will.Exists && now.Activity != running && onlyNamed(p):
		// It may be a misspelling, and the unit that was meant would never pick the change up.
		return tasks.Forecast{Action: tasks.Restarted, Skip: "there is no such unit on this node"}
	case !will.Exists && (p.Goal != nil || now.Activity != running):
		return tasks.Forecast{}
	case mode == Once && (p.Want == nil || p.Undoing || p.Rollback || now.seen.created):
		return tasks.Forecast{}
	case now.seen.self && (p.Has(tasks.Restart) || p.Has(tasks.Run) || p.Has(tasks.Reload) && now.seen.reloadEndsUs):
		return tasks.Forecast{Action: tasks.Restarted, Skip: runsUs + ", and it picks the change up when it next starts"}
	case mode == Once, mode == Triggered && now.seen.device && p.Exposed.IsZero():
		return tasks.Forecast{Action: tasks.Ran, Silent: p.Has(tasks.Run)}
	case p.Goal != nil && will.Activity.isDown(), declared(p.Want).Mode == Stopped && (p.Goal == nil || will.Activity != running):
		return tasks.Forecast{}
	case now.Activity == running:
		return foreseeUp(p)
	case shouldStart(p):
		// A start is not reported, because the step that asked for it is.
		return tasks.Forecast{Action: tasks.Restarted, Silent: p.Has(tasks.Start)}
	case p.Rollback && now.Activity == failed && mode == "" && p.Has(tasks.Restart):
		return tasks.Forecast{Action: tasks.Restarted, Skip: "it has failed, and the spec does not declare it running; start it by hand"}
	}
	return nothing(p, "it is not running, so it was not restarted or reloaded; declare it with `state: running` to have it started")
}

// onlyNamed reports whether a run that goes forward knows the unit only from a `restarts` or `reloads`.
func onlyNamed(p tasks.Payment) bool {
	return p.Want == nil && p.Former == nil && !p.Undoing && !p.Rollback && !p.Only(tasks.Revive)
}

// nothing forecasts no action. It says why if the spec names the unit only to have it restarted or reloaded.
func nothing(p tasks.Payment, why string) tasks.Forecast {
	if onlyNamed(p) {
		return tasks.Forecast{Warning: why}
	}
	return tasks.Forecast{}
}

// foreseeRevival starts a unit that went down with another, unless it is meant to be down by now.
func foreseeRevival(p tasks.Payment) tasks.Forecast {
	now, goal, mode := stateOf(p.Observed), stateOf(p.Goal), modeOf(p)
	meantToBeDown := goal != nil && (goal.Activity.isDown() || !goal.Exists) || goal == nil && declared(p.Want).Mode == Stopped
	if p.Offline || !now.Exists || now.Activity == running || mode == Once || meantToBeDown {
		return tasks.Forecast{}
	}
	// If it has a job, systemd is restarting it already, and nodectl only waits for that.
	return tasks.Forecast{Action: tasks.Restarted, Silent: now.seen.hasJob}
}

// modeOf returns the mode of the unit as it is declared, or else as it was.
func modeOf(p tasks.Payment) Mode {
	return declared(cmp.Or(p.Want, p.Former)).modeFor(stateOf(p.Observed))
}

func foreseeOffline(p tasks.Payment, mode Mode) tasks.Forecast {
	switch {
	case mode != "":
		// Diff has listed this unit as skipped, and the first boot starts it.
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
		// Something else has started it, but its health must still be checked.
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
	// nodectl's own restart may have brought it down. But a failing unit that has just left the spec stays down.
	return p.Attempted && (p.Undoing || p.Rollback || declared(p.Former).Mode != Running)
}
