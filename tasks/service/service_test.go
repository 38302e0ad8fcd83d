package service

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

const (
	id      tasks.ID = "service:a.service"
	ownFile          = systemd.ConfigDir + "/a.service"
)

var enabled = systemd.Links{{Path: systemd.ConfigDir + "/multi-user.target.wants/a.service", Target: ownFile}}

func TestConformance(t *testing.T) {
	for name, c := range map[string]struct {
		want  Desired
		found systemd.Links
	}{
		"enable":  {Desired{Mode: Running, Enabled: new(true)}, nil},
		"disable": {Desired{Enabled: new(false)}, systemd.Links{{Path: systemd.ConfigDir + "/by-hand.target.wants/a.service", Target: "../a.service"}}},
		"mask":    {Desired{Masked: new(true)}, nil},
		"unmask":  {Desired{Masked: new(false), Enabled: new(true)}, systemd.Links{systemd.MaskLink(ownFile)}},
	} {
		t.Run(name, func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h := tasktest.NewHost(t)
				fs := rootfs.New(h)
				manager := systemd.New(h, fs)
				require.NoError(t, os.MkdirAll(h.Root+systemd.ConfigDir, 0o755))
				require.NoError(t, os.MkdirAll(h.Root+"/lib/systemd/system", 0o755))
				require.NoError(t, os.WriteFile(h.Root+"/lib/systemd/system/a.service", []byte("[Install]\nWantedBy=x.target\nAlias=b.service"), 0o644))
				require.NoError(t, manager.Relink(t.Context(), nil, c.found))
				newKind := func() tasks.Kind { return New(h, fs, manager) }
				given := tasktest.Case{Kind: newKind(), NewKind: newKind, Host: h, ID: id, Want: &c.want, Snapshot: tasktest.Tree(h.Root)}
				// Only enabling makes several links here.
				if c.want.Enabled != nil && *c.want.Enabled {
					given.Interrupt = func(t *testing.T, op tasks.Op) {
						links := stateOf(op.To).Links
						require.NoError(t, manager.Relink(t.Context(), nil, links[:len(links)/2]))
					}
				}
				return given
			})
		})
	}
}

// seenAs returns an observation of a unit whose file is there, or is about to be.
func seenAs(s state) *state {
	s.seen.unit = systemd.Unit{Name: "a.service", File: ownFile, Mask: s.Mask}
	s.seen.enablement = systemd.Enablement{Wanted: enabled, Present: s.Links}
	return &s
}

func TestANewUnitIsCreatedWhetherOrNotItsFileIsWritten(t *testing.T) {
	want, found := &Desired{Mode: Running, Enabled: new(true), Own: true}, &state{Activity: stopped}
	for _, s := range []tasks.Situation{
		{ID: id, Observed: seenAs(*found), Past: tasktest.Past{}},
		{ID: id, Observed: seenAs(state{Exists: true, File: ownFile, Activity: stopped}), Past: tasktest.Past{AsFound: found, AsLeft: found}},
	} {
		change, err := want.Diff(s)
		require.NoError(t, err)
		require.Equal(t, tasks.Create, change.Action)
		require.False(t, stateOf(change.From).Exists)
		require.Equal(t, enabled, stateOf(change.To).Links)
		require.Equal(t, []tasks.Notice{{Target: id, Verb: tasks.Start}, {Target: Manager, Verb: tasks.Refresh}}, change.Owes)
	}
}

func TestDiffRefuses(t *testing.T) {
	for problem, c := range map[string]struct {
		want Desired
		now  *state
	}{
		"set `masked: false`":   {Desired{Mode: Running}, seenAs(state{Exists: true, Mask: ownFile})},
		"kernel's command line": {Desired{Masked: new(false)}, seenAs(state{Exists: true, Mask: "/run/systemd/generator.early/a.service"})},
		"where the mask":        {Desired{Masked: new(true)}, seenAs(state{Exists: true})},
		"there is no unit":      {Desired{Mode: Running}, &state{}},
	} {
		_, err := c.want.Diff(tasks.Situation{ID: id, Observed: c.now, Past: tasktest.Past{}})
		require.ErrorContains(t, err, problem)
	}
}

func TestItDoesNotStopItself(t *testing.T) {
	now := seenAs(state{Exists: true, Activity: running, seen: observation{self: true}})
	change, err := (&Desired{Mode: Stopped}).Diff(tasks.Situation{ID: id, Observed: now, Past: tasktest.Past{}})
	require.NoError(t, err)
	require.Empty(t, change.Action)
	require.Len(t, change.Skipped, 1)
}

func TestForesee(t *testing.T) {
	began := time.Unix(1000, 0)
	unit := func(a activity, seen observation) *state { return &state{Exists: true, Activity: a, seen: seen} }
	up, down := unit(running, observation{}), unit(failed, observation{})
	restart, nothing := tasks.Forecast{Action: tasks.Restarted}, tasks.Forecast{}
	revive := []tasks.Verb{tasks.Revive}
	notRunning := tasks.Forecast{Warning: "it is not running, so it was not restarted or reloaded; declare it with `state: running` to have it started"}
	run := tasks.Forecast{Action: tasks.Ran}
	in := func(mode Mode) *Desired { return &Desired{Mode: mode} }
	for name, c := range map[string]struct {
		tasks.Payment
		want tasks.Forecast
	}{
		"a restart replaces a reload":        {tasks.Payment{Observed: up, Verbs: []tasks.Verb{tasks.Reload, tasks.Restart}}, restart},
		"a reload":                           {tasks.Payment{Observed: up, Verbs: []tasks.Verb{tasks.Reload}}, tasks.Forecast{Action: tasks.Reloaded}},
		"a reload starts what must run":      {tasks.Payment{Observed: down, Want: in(Running), Verbs: []tasks.Verb{tasks.Reload}}, restart},
		"a first start is silent":            {tasks.Payment{Observed: &state{}, Goal: up, Want: in(Running), Verbs: []tasks.Verb{tasks.Restart, tasks.Start}}, tasks.Forecast{Action: tasks.Restarted, Silent: true}},
		"undeclared and down":                {tasks.Payment{Observed: down}, notRunning},
		"taken down by another":              {tasks.Payment{Observed: down, Verbs: revive}, restart},
		"taken down and back":                {tasks.Payment{Observed: up, Verbs: revive}, nothing},
		"taken down and meant to stop":       {tasks.Payment{Observed: down, Want: in(Stopped), Verbs: revive}, nothing},
		"taken down, and once":               {tasks.Payment{Observed: down, Want: in(Once), Verbs: revive}, nothing},
		"undeclared and brought down":        {tasks.Payment{Observed: down, Attempted: true}, restart},
		"failing and let go of":              {tasks.Payment{Observed: down, Attempted: true, Former: in(Running)}, nothing},
		"down before the undone run":         {tasks.Payment{Observed: down, Goal: down, Want: in(Running), Attempted: true, Undoing: true}, nothing},
		"about to be stopped":                {tasks.Payment{Observed: up, Goal: unit(stopped, observation{}), Want: in(Stopped)}, nothing},
		"about to be removed":                {tasks.Payment{Observed: up, Goal: &state{}, Former: in(Running)}, nothing},
		"never saw the undone change":        {tasks.Payment{Observed: unit(running, observation{since: began.Add(-time.Second)}), Exposed: began, Undoing: true}, nothing},
		"started on the undone change":       {tasks.Payment{Observed: unit(running, observation{since: began.Add(time.Second)}), Exposed: began, Undoing: true}, restart},
		"once":                               {tasks.Payment{Observed: down, Want: in(Once)}, run},
		"once, created":                      {tasks.Payment{Observed: unit(stopped, observation{created: true}), Want: in(Once)}, nothing},
		"once, undoing":                      {tasks.Payment{Observed: up, Want: in(Once), Undoing: true, Attempted: true}, nothing},
		"once, rolling back":                 {tasks.Payment{Observed: up, Want: in(Once), Rollback: true}, nothing},
		"once, released":                     {tasks.Payment{Observed: up, Former: in(Once)}, nothing},
		"triggered, with its device":         {tasks.Payment{Observed: unit(stopped, observation{device: true}), Want: in(Triggered)}, run},
		"triggered, without":                 {tasks.Payment{Observed: down, Want: in(Triggered), Attempted: true}, nothing},
		"triggered, and running as a daemon": {tasks.Payment{Observed: up, Want: in(Triggered)}, restart},
		"offline":                            {tasks.Payment{Observed: &state{}, Offline: true}, tasks.Forecast{Action: tasks.Restarted, Skip: needsSystem}},
	} {
		if c.Target = id; c.Verbs == nil {
			c.Verbs = []tasks.Verb{tasks.Restart}
		}
		require.Equal(t, c.want, new(kind).Foresee(c.Payment), name)
	}
}
