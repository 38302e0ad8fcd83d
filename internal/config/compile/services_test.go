package compile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/planner"
	"nodectl/tasks"
	"nodectl/tasks/service"
	"nodectl/tasks/tasktest"
)

func compileUnits(t *testing.T, s spec.Merged) *planner.Catalog {
	t.Helper()
	h := tasktest.NewHost(t)
	fs := rootfs.New(h)
	set, err := Tasks(t.Context(), h, fs, fetch.New(h, fs), &s)
	require.NoError(t, err)
	return planner.NewCatalog(set)
}

func TestServiceDefaults(t *testing.T) {
	const installed, oneshot = "[Install]\nWantedBy=a.target", "[Service]\nType=oneshot\n"
	cases := []struct {
		spec.Service
		mode    service.Mode
		enabled *bool
	}{
		{spec.Service{Name: "plain.service", Unit: new(installed)}, service.Running, new(true)},
		{spec.Service{Name: "passive.service", Unit: new(installed), Passive: true}, "", nil},
		{spec.Service{Name: "vendor.service", DropIns: map[string]string{"a.conf": installed}}, "", nil},
		{spec.Service{Name: "each@.service", Unit: new("[Service]")}, "", nil},
		{spec.Service{Name: "job.service", Unit: new(oneshot)}, service.Once, nil},
		{spec.Service{Name: "stays.service", Unit: new(oneshot + "RemainAfterExit=yes")}, service.Running, nil},
		{spec.Service{Name: "nightly.service", Unit: new(oneshot)}, service.Triggered, nil},
		{spec.Service{Name: "nightly.timer", Unit: new("[Timer]")}, service.Running, nil},
	}
	var s spec.Merged
	for _, c := range cases {
		s.Services = append(s.Services, c.Service)
	}
	catalog := compileUnits(t, s)
	for _, c := range cases {
		want := catalog.Task(unitID(c.Name)).Want.(*service.Desired)
		require.Equal(t, []any{c.mode, c.enabled}, []any{want.Mode, want.Enabled}, c.Name)
	}
}

func TestUnitOrderGivesWayToTheSpecs(t *testing.T) {
	catalog := compileUnits(t, spec.Merged{
		Files: []spec.File{{Path: "/etc/a.conf", Entry: spec.Entry{After: []string{"service:b.service"}}, Triggers: spec.Triggers{Restarts: []string{"a.service"}}}},
		Services: []spec.Service{
			{Name: "nodectl.timer"},
			{Name: "a.service"},
			{Name: "b.service", Unit: new("[Unit]\nAfter=a.service c.service undeclared.service")},
			{Name: "c.service", Unit: new("[Unit]\nRequires=b.service")},
		},
	})
	require.Equal(t, []tasks.ID{"service:c.service"}, catalog.Task("service:b.service").PayAfter)
	require.Empty(t, catalog.Task("service:c.service").PayAfter)
	require.Len(t, catalog.Task("service:nodectl.timer").PayAfter, 3)
}

func TestAPlainFileIsPartOfItsUnit(t *testing.T) {
	catalog := compileUnits(t, spec.Merged{
		Files: []spec.File{
			{Path: "/usr/lib/systemd/system/a.service", Content: new("[Service]")},
			{Path: "/etc/systemd/system/unrelated.service", Content: new("[Service]")},
		},
		Services: []spec.Service{{Name: "a.service", State: "running"}},
	})
	require.Equal(t, []tasks.Notice{{Target: service.Manager, Verb: tasks.Refresh}, {Target: "service:a.service", Verb: tasks.Restart}},
		catalog.Task("file:/usr/lib/systemd/system/a.service").Notify)
	require.Empty(t, catalog.Task("file:/etc/systemd/system/unrelated.service").Notify)
}
