package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A spec must be valid on a node that has no time zone files.

	"k8s.io/apimachinery/pkg/util/validation"
)

// Rollout paces a change across a fleet.
type Rollout struct {
	At             Position          `yaml:"-"`
	MaxUnavailable string            `yaml:"maxUnavailable" doc:"How many nodes may change at once: a number, or a percentage such as 10%."`
	Canary         map[string]string `yaml:"canary" doc:"The labels of the Nodes that may go first."`
	Soak           *Duration         `yaml:"soak" doc:"How long the first node must stay healthy and Ready before any other starts."`
	Windows        []Window          `yaml:"windows" alias:"window,maintenanceWindows" doc:"When nodes may start a new spec. Repairs go on at any time."`
	Drain          *Drain            `yaml:"drain" doc:"Drain the node before any reboot, and before some units restart."`
}

func (r *Rollout) Check() error {
	digits, percent := strings.CutSuffix(r.MaxUnavailable, "%")
	count, err := strconv.Atoi(digits)
	c := checklist{at: r.At}
	c.refuse(r.MaxUnavailable != "" && (err != nil || count < 1 || percent && count > 100), "maxUnavailable",
		"maxUnavailable: expected a number from 1, or a percentage from 1% to 100%")
	for _, key := range slices.Sorted(maps.Keys(r.Canary)) {
		c.refuse(len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(r.Canary[key])) > 0, "canary", "canary: this is not a valid label: "+key)
	}
	c.refuse(r.At.mentions("drain") && r.Drain == nil, "drain", "drain has no value; write `drain: {}` to drain before reboots alone")
	return c.err()
}

// Window is a time of the week.
type Window struct {
	At       Position  `yaml:"-"`
	Days     []Weekday `yaml:"days" doc:"The days on which it opens, such as Sat. Default every day."`
	From     *Clock    `yaml:"from" spec:"required" alias:"start,begin" doc:"When it opens, such as 02:00."`
	To       *Clock    `yaml:"to" spec:"required" alias:"end,until" doc:"When it closes. A time that is not later is of the next day."`
	TimeZone string    `yaml:"timeZone" spec:"expand" alias:"tz,zone" doc:"A name such as Europe/Berlin. Default UTC."`
}

func (w *Window) Check() error {
	_, err := time.LoadLocation(w.TimeZone)
	c := checklist{at: w.At}
	c.refuse(err != nil || w.TimeZone == "Local", "timeZone", "timeZone: expected a name such as Europe/Berlin or UTC")
	c.refuse(w.At.mentions("days") && len(w.Days) == 0, "days", "days lists nothing; name a day, or remove the key for every day")
	c.refuse(w.From != nil && *w.From == endOfDay, "from", "from: write 00:00, and name the next day")
	return c.err()
}

// Weekday is written as its English name, or as the first three letters of that.
type Weekday time.Weekday

func (d *Weekday) FromText(text string) error {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if name := day.String(); strings.EqualFold(text, name) || strings.EqualFold(text, name[:3]) {
			*d = Weekday(day)
			return nil
		}
	}
	return errors.New("expected a day such as Mon or Saturday; write several as [Mon, Tue]")
}

func (d *Weekday) ToText() string { return time.Weekday(*d).String()[:3] }

// Clock is a time of the day, in minutes.
type Clock int

const endOfDay Clock = 24 * 60

func (c *Clock) FromText(text string) error {
	if text == "24:00" {
		*c = endOfDay
		return nil
	}
	parsed, err := time.Parse("15:04", text)
	if err != nil {
		return errors.New("expected a time of the day, such as 02:00 or 23:30")
	}
	*c = Clock(parsed.Hour()*60 + parsed.Minute())
	return nil
}

func (c *Clock) ToText() string { return fmt.Sprintf("%02d:%02d", *c/60, *c%60) }

// Drain says when a node's pods are moved away before a change.
type Drain struct {
	At      Position `yaml:"-"`
	For     []string `yaml:"for" spec:"unit" doc:"Units that must not restart or stop under the node's pods."`
	Timeout Duration `yaml:"timeout" spec:"positive" doc:"How long one attempt waits for the pods to go. Default 10m."`
}

// longestDrain leaves time for the change, within the half hour that the timer gives a run.
const longestDrain = 20 * time.Minute

func (d *Drain) Check() error {
	c := checklist{at: d.At}
	c.refuse(time.Duration(d.Timeout) > longestDrain, "timeout", "timeout: at most 20m; a drain that takes longer goes on in the next run")
	return c.err()
}
