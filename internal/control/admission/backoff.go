package admission

import (
	"time"

	"nodectl/state"
	"nodectl/tasks"
)

// RetryAt returns when the timer may try again. It retries the first two failures at once.
// After that it waits for a minute, and doubles the wait up to an hour.
func RetryAt(failures *state.Streak) time.Time {
	const immediateRetries, mostDoublings = 2, 6
	if failures.Count <= immediateRetries {
		return failures.Last
	}
	doublings := min(failures.Count-immediateRetries-1, mostDoublings)
	return failures.Last.Add(min(time.Minute<<doublings, time.Hour))
}

// TasksBackingOff lists the failing tasks that the timer must not try again yet.
func TasksBackingOff(head *state.Head, now time.Time) []tasks.ID {
	var ids []tasks.ID
	for i := range head.Failing {
		if failures := &head.Failing[i]; tooSoon(failures, now) {
			ids = append(ids, tasks.ID(failures.Of))
		}
	}
	return ids
}

// tooSoon is false for a failure dated in the future: a clock that was set back must not stall retries.
func tooSoon(failures *state.Streak, now time.Time) bool {
	return !now.Before(failures.Last) && now.Before(RetryAt(failures))
}
