package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A window must open at the same time on a node that has no time zone files.
)

// Rollout is the revision that a node wants to change to, and the terms on which it may.
type Rollout struct {
	Revision string `json:"revision"`
	// Edition tells one time that the Secret held the revision from another.
	Edition string `json:"edition,omitempty"`
	// MaxUnavailable is a number or a percentage, and empty for 1.
	MaxUnavailable string `json:"maxUnavailable,omitempty"`
	Rules
}

// Rules are what a spec asks of its rollout besides the pace.
type Rules struct {
	// Canary has the labels of the nodes that may go first.
	Canary map[string]string `json:"canary,omitempty"`
	// Soak is nil if the spec names none.
	Soak    *time.Duration `json:"soak,omitempty"`
	Windows []Window       `json:"windows,omitempty"`
}

func (r Rollout) isPercentage() bool { return strings.HasSuffix(r.MaxUnavailable, "%") }

// Window is a time of the week in which nodes may start a new revision.
type Window struct {
	// Days are those on which it opens. With none, it opens every day.
	Days []time.Weekday `json:"days,omitempty"`
	// From and To are minutes of the day. If To is not the later one, it is of the next day.
	From     int    `json:"from"`
	To       int    `json:"to"`
	TimeZone string `json:"timeZone,omitempty"`
}

// opening returns when the window next opens. That is not after now if it is open.
func (w Window) opening(now time.Time) time.Time {
	zone, err := time.LoadLocation(w.TimeZone)
	if err != nil {
		// The spec's reader has checked it.
		zone = time.UTC
	}
	year, month, today := now.In(zone).Date()
	for day := today - 1; ; day++ {
		lastDay := day
		if w.To <= w.From {
			lastDay++
		}
		weekday := time.Date(year, month, day, 12, 0, 0, 0, zone).Weekday()
		opens, closes := time.Date(year, month, day, 0, w.From, 0, 0, zone), time.Date(year, month, lastDay, 0, w.To, 0, 0, zone)
		if (len(w.Days) == 0 || slices.Contains(w.Days, weekday)) && now.Before(closes) && opens.Before(closes) {
			return opens
		}
	}
}

// outsideWindows returns nil if there are none, or one is open.
func (r Rules) outsideWindows(now time.Time) *RefusalError {
	var next time.Time
	for _, window := range r.Windows {
		if opens := window.opening(now); next.IsZero() || opens.Before(next) {
			next = opens
		}
	}
	if !next.After(now) {
		return nil
	}
	return Blocker{
		Reason: fmt.Sprintf("no window is open until %s", next.Format("Mon 2006-01-02 15:04 MST")),
		Cure:   "Wait for that, or change rollout.windows",
	}.reported()
}
