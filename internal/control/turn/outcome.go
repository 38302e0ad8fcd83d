package turn

import (
	"errors"

	"nodectl/internal/control/fleet"
	"nodectl/state"
)

var errOutcomeLost = errors.New("cannot tell how this node's last turn ended, since its record was damaged; " +
	"if the fleet waits for this node, check it and run `nodectl fleet retry`")

// outcomeOf works out from the journal what a turn's run showed of the spec. Any command may have
// finished that run, after any number of crashes, and other runs may have followed it.
func outcomeOf(journal *state.Journal, claimID uint64, c *claim) (fleet.Outcome, error) {
	run, err := findRun(journal, claimID, c)
	if err != nil || run.last == nil {
		return fleet.Outcome{}, err
	}
	failure := &fleet.Failure{Node: c.Ticket.Node, Run: run.began.Number}
	switch {
	case run.committed && journal.Now().InForce.Identity == c.Identity:
		// A trial proves nothing, since it may yet be reverted.
		return fleet.Outcome{Proven: run.began.Trial.IsZero()}, nil
	case run.committed:
		// The spec was taken off the node before the fleet could be told. It may be what cut the node off.
		return fleet.Outcome{Failure: failure}, nil
	}
	// If the journal cannot say how the run left the node, assume that it did harm.
	if then, err := journal.At(run.last.Seq); err == nil {
		if run.last.Ended.Result != state.RolledBack && then.Stray == nil {
			// The run failed before it changed anything.
			return fleet.Outcome{}, nil
		}
		// A failure that repeats has the number of the first one.
		failure.Run = then.LastRun
	}
	if failures := run.last.Ended.Failures; len(failures) > 0 {
		failure.Task = failures[0].Task
	}
	return fleet.Outcome{Failure: failure}, nil
}

// turnRun is what the journal has of a turn's run.
type turnRun struct {
	began     *state.Began
	committed bool
	// last is the event that ended the run, or nil if the run never began.
	last *state.Event
}

// errStop ends a walk through the events early.
var errStop = errors.New("stop reading")

func findRun(journal *state.Journal, claimID uint64, c *claim) (run turnRun, _ error) {
	newest := journal.Now().Seq
	if c.After >= newest {
		// The claim's own event follows After, so the journal has lost its end.
		return run, errOutcomeLost
	}
	err := journal.Events(c.After+1, newest, func(event *state.Event, _ string) error {
		switch {
		case event.Seq == c.After+1 && event.Prev != c.Head:
			return errOutcomeLost
		case run.began == nil:
			if begins, err := beginsRun(event, claimID, c); !begins {
				return err
			}
			run.began = event.Began
		case event.Began != nil:
			return errOutcomeLost
		}
		run.committed = run.committed || event.Committed
		if event.Ended == nil {
			return nil
		}
		run.last = event
		return errStop
	})
	switch {
	case errors.Is(err, errStop):
		return run, nil
	case err == nil && run.began != nil:
		// A repair of the journal has closed the run without recording its end.
		return run, errOutcomeLost
	}
	return run, err
}

// beginsRun reports whether an event begins the turn's run. It returns errStop once that run can no longer begin.
func beginsRun(event *state.Event, claimID uint64, c *claim) (bool, error) {
	switch note, began := event.Note, event.Began; {
	case note != nil && note.Recovery != nil:
		return false, errOutcomeLost
	case note != nil && note.Claim != nil && note.Claim.Guard == guardName && note.Claim.ID != claimID:
		// The next run belongs to another turn.
		return false, errStop
	case event.ConcernsGuard():
		return false, nil
	case began == nil || began.Mode != state.Change || began.Spec.Identity != c.Identity:
		return false, errStop
	}
	return true, nil
}
