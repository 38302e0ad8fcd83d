package compile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/planner"
	"nodectl/tasks"
	"nodectl/tasks/service"
)

func TestImplicitParentsWaitForWhatAllTheirChildrenWaitFor(t *testing.T) {
	set, err := compilePaths(t, `
services:
- {name: bob, unit: "[Service]"}
- {name: eve, unit: "[Service]"}
files:
- {path: /home/bob/.config/app/a, after: [service:bob.service]}
- {path: /home/bob/.profile, after: [file:/home/bob/.config/app/a]}
- {path: /home/eve/.ssh, type: directory, after: [service:eve.service]}
- {path: /etc/late, after: [service:bob.service]}
`)
	require.NoError(t, err)
	catalog := planner.NewCatalog(set)
	for id, after := range map[tasks.ID][]tasks.ID{
		"file:/home/bob": {"file:/home", "service:bob.service"},
		"file:/home/eve": {"file:/home", "service:eve.service"},
		"file:/home":     nil,
		"file:/etc":      nil,
	} {
		require.ElementsMatch(t, after, catalog.Task(id).After, id)
	}
}

func TestGeneratedUnitsAwaitTheirSources(t *testing.T) {
	set, err := compilePaths(t, `
services: [{name: web}, {name: data-volume}, {name: chosen}, {name: job@a}, {name: srv.mount}, {name: mine}, {name: other}]
files:
- {path: /etc/containers/systemd/web.container, content: "[Container]"}
- {path: /etc/containers/systemd/web.container.d/a.conf, content: "[Container]"}
- {path: /etc/containers/systemd/sub/data.volume, content: "[Volume]"}
- {path: /etc/containers/systemd/x.container, content: "[Container]\nServiceName=chosen"}
- {path: /etc/containers/systemd/job@.container, content: "[Container]"}
- {path: /etc/containers/systemd/users/mine.container, content: "[Container]"}
- {path: /etc/fstab, content: ""}
- {path: /etc/other.conf, restarts: [other]}
`)
	require.NoError(t, err)
	catalog := planner.NewCatalog(set)
	const dir = "file:/etc/containers/systemd/"
	for id, awaits := range map[tasks.ID][]tasks.ID{
		"service:web.service":         {dir + "web.container", dir + "web.container.d/a.conf"},
		"service:data-volume.service": {dir + "sub/data.volume"},
		"service:chosen.service":      {dir + "x.container"},
		"service:job@a.service":       {dir + "job@.container"},
		"service:srv.mount":           {"file:/etc/fstab"},
		"service:mine.service":        nil,
		"service:other.service":       nil,
	} {
		require.ElementsMatch(t, awaits, catalog.Task(id).Want.(*service.Desired).Awaits, id)
	}
	require.Equal(t, []tasks.Notice{{Target: service.Manager, Verb: tasks.Refresh}}, catalog.Task("file:/etc/fstab").Notify)
}
