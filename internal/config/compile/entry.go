package compile

import (
	"nodectl/internal/config/spec"
	"nodectl/tasks"
)

// add declares a task. If its ID is taken, add reports a problem and returns an entry that is thrown away.
func (c *compiler) add(at spec.Position, id tasks.ID, want tasks.Desired) *entry {
	e := &entry{Task: tasks.Task{ID: id, Want: want, Origin: at.String()}, at: at}
	if first := c.byID[id]; first != nil {
		c.fail(at.Errorf("%s is declared here and at %s; remove one", id, first.at))
		return e
	}
	c.byID[id], c.entries = e, append(c.entries, e)
	return e
}

// idsOfKind returns the tasks of one kind that have been declared so far.
func (c *compiler) idsOfKind(kind string) (ids []tasks.ID) {
	for _, e := range c.entries {
		if e.ID.Kind() == kind {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

func (c *compiler) fail(problem error) { c.problems = append(c.problems, problem) }

// link copies `after` and `onRemove` to the task.
func (e *entry) link(declared spec.Entry, keepByDefault bool) {
	for _, id := range declared.After {
		e.After, e.toldAfter = append(e.After, tasks.ID(id)), append(e.toldAfter, tasks.ID(id))
	}
	e.Keep = declared.OnRemove == "keep" || declared.OnRemove == "" && keepByDefault
}

// trigger copies `restarts`, `reloads`, `before` and `reboot` to the task.
func (e *entry) trigger(declared spec.Triggers) {
	for _, unit := range declared.Restarts {
		e.Notify = append(e.Notify, tasks.Notice{Target: unitID(unit), Verb: tasks.Restart})
	}
	for _, unit := range declared.Reloads {
		e.Notify = append(e.Notify, tasks.Notice{Target: unitID(unit), Verb: tasks.Reload})
	}
	for _, unit := range declared.Before {
		e.Precedes = append(e.Precedes, unitID(unit))
	}
	if declared.Reboot {
		e.Notify = append(e.Notify, tasks.Notice{Target: tasks.Machine, Verb: tasks.Reboot})
	}
}

func unitID(unit string) tasks.ID { return tasks.NewID("service", unit) }
