// Package watch follows a node's health from one run to the next, so that its fleet learns of a unit that dies after its run.
package watch

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/node/boot"
	"nodectl/internal/storage/durable"
	"nodectl/state"
	"nodectl/tasks"
)

// record is what the last look found. If it is lost, a soak only takes longer.
type record struct {
	// Spec and Run are those in force.
	Spec string `json:"spec"`
	Run  int    `json:"run"`
	// Changed are the tasks that the run changed or restarted, and Excused those that were failing when it ended.
	Changed []string `json:"changed,omitempty"`
	Excused []string `json:"excused,omitempty"`

	Boot string `json:"boot"`
	// WellSince is an uptime.
	WellSince time.Duration            `json:"wellSince"`
	Pulses    map[tasks.ID]tasks.Pulse `json:"pulses,omitempty"`
}

// Watch looks at the node during one command, which holds the run lock.
type Watch struct {
	Env  *env.Env
	Fold *state.Fold

	record record
	saved  string
	goal   tasks.Set
	// unwell outlasts a look: what a run has had to start again did fail.
	unwell string
}

func (w *Watch) path() string { return filepath.Join(w.Env.StateDir, "cache", "watch.json") }

// LookBeforeRepairs looks only if an earlier command has, as it does in a fleet.
func (w *Watch) LookBeforeRepairs(ctx context.Context) {
	if w.read(); w.isCurrent() {
		w.Look(ctx, false)
	}
}

// Look compares the node with what the last look found. With probes, it runs the health probes and the checks too.
func (w *Watch) Look(ctx context.Context, probes bool) (health fleet.Health) {
	if w.Fold.Open != nil || w.Fold.InForce.Identity == "" || w.Env.Offline() {
		return health
	}
	if w.read(); !w.isCurrent() {
		w.begin()
	}
	if w.goal == nil {
		var err error
		if w.goal, err = w.readGoal(ctx); err != nil {
			return fleet.Health{Unwell: "its stored spec"}
		}
	}
	r := &w.record
	sameBoot, pulses := r.Boot == boot.ID(), map[tasks.ID]tasks.Pulse{}
	steady := sameBoot
	for _, vital := range w.Env.Executor.Examine(ctx, executor.Examination{Declared: w.goal, Changed: r.Changed, Probes: probes}) {
		last, known := r.Pulses[vital.ID]
		if vital.Err != nil || known && sameBoot && vital.Crashes > last.Crashes {
			w.fail(string(vital.ID))
		}
		// A restart that someone asked for is no failure. But the unit has yet to show that it stays up.
		steady = steady && (!known || vital.Life == last.Life || slices.Contains(r.Excused, string(vital.ID)))
		health.StartedUnits = health.StartedUnits || vital.Life != 0 && slices.Contains(r.Changed, string(vital.ID))
		pulses[vital.ID] = vital.Pulse
	}
	for _, failures := range w.Fold.Failing {
		w.fail(failures.Of)
	}
	if r.Boot, r.Pulses = boot.ID(), pulses; !steady || w.unwell != "" {
		r.WellSince = boot.Uptime()
	}
	w.save()
	health.Unwell, health.WellFor = w.unwell, boot.Uptime()-r.WellSince
	return health
}

// fail keeps the first ID in order, so that the node's report does not change from run to run.
func (w *Watch) fail(id string) {
	if !slices.Contains(w.record.Excused, id) && (w.unwell == "" || id < w.unwell) {
		w.unwell = id
	}
}

func (w *Watch) isCurrent() bool {
	return w.record.Spec == w.Fold.InForce.Identity && w.record.Run == w.Fold.InForce.Run
}

// begin starts to watch the spec in force.
func (w *Watch) begin() {
	inForce := w.Fold.InForce
	w.record, w.goal, w.unwell = record{Spec: inForce.Identity, Run: inForce.Run}, nil, ""
	// A spec that needed no change has no run.
	if run, err := w.Env.Reader.Run(inForce.Run); err == nil {
		w.record.Changed = run.Reported()
	}
	for _, failures := range w.Fold.Failing {
		w.record.Excused = append(w.record.Excused, failures.Of)
	}
}

func (w *Watch) readGoal(ctx context.Context) (tasks.Set, error) {
	if goal, err := loader.GoalInForce(ctx, w.Env, w.Fold); goal != nil || err != nil {
		return goal, err
	}
	return w.Env.Executor.Stored(ctx, w.Env.Reader, w.Fold.InForce.Spec)
}

func (w *Watch) read() {
	if w.record.Spec != "" {
		return
	}
	if data, err := os.ReadFile(w.path()); err == nil && json.Unmarshal(data, &w.record) == nil {
		w.saved = string(data)
	}
}

func (w *Watch) save() {
	data, err := json.Marshal(w.record)
	if err == nil && string(data) != w.saved {
		err = durable.WriteUnsynced(w.path(), data, 0o600)
	}
	if w.saved = string(data); err != nil {
		w.Env.Diagnostics.Warn("cannot keep track of the node's health, so a soak does not end: " + err.Error())
	}
}
