package compile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/planner"
	"nodectl/tasks"
	"nodectl/tasks/image"
	"nodectl/tasks/tasktest"
)

func compileKernelSpec(t *testing.T, s *spec.Merged) (*planner.Catalog, error) {
	t.Helper()
	h := tasktest.NewHost(t)
	fs := rootfs.New(h)
	set, err := Tasks(t.Context(), h, fs, fetch.New(h, fs), s)
	return planner.NewCatalog(set), err
}

func TestKernelTasksComeInOrder(t *testing.T) {
	catalog, err := compileKernelSpec(t, &spec.Merged{
		Files: []spec.File{
			{Path: "/etc/modprobe.d/early.conf", Content: new(""), Triggers: spec.Triggers{Restarts: []string{"other.service"}}},
			{Path: "/etc/modprobe.d/late.conf", Content: new(""), Entry: spec.Entry{After: []string{"service:docker.service"}}},
		},
		Services:      []spec.Service{{Name: "docker.service", State: "running"}},
		KernelModules: []spec.Named{{Name: "br_netfilter"}, {Name: "br-netfilter"}},
		Sysctls:       []spec.Sysctl{{Key: "net.ipv4.conf.a.1.tag", Value: "1"}, {Key: "net.ipv4.ip_forward", Value: "1"}},
		Swap:          &spec.Named{Name: "off"},
		Images:        []spec.Image{{Name: "alpine"}, {Name: "docker.io/library/alpine:latest"}},
	})
	require.NoError(t, err)

	for id, after := range map[tasks.ID][]tasks.ID{
		"module:br_netfilter":          {"file:/etc/modprobe.d/early.conf"},
		"sysctl:net.ipv4.ip_forward":   {"module:br_netfilter"},
		"sysctl:net.ipv4.conf.a.1.tag": {"module:br_netfilter", "sysctl:net.ipv4.ip_forward"},
		"swap":                         nil,
	} {
		assert.ElementsMatch(t, after, catalog.Task(id).After, id)
		assert.Equal(t, []tasks.ID{"service:docker.service", "service:other.service"}, catalog.Task(id).Precedes, id)
	}
	assert.Equal(t, tasks.ID("sysctl:net.ipv4.conf.a.1.tag"), catalog.Task("file:/etc/sysctl.d/zz-nodectl-net.ipv4.conf.a%2F1.tag.conf").PartOf)
	assert.Equal(t, []tasks.ID{"service:docker.service"}, catalog.Task("image:alpine").After)
	assert.Equal(t, &image.Desired{Runtime: image.Docker}, catalog.Task("image:alpine").Want)
	assert.Nil(t, catalog.Task("module:br-netfilter"), "it is the same module")
	assert.Nil(t, catalog.Task("image:docker.io/library/alpine:latest"), "it is the same image")
}

func TestKernelProblemsAreToldAtOnceWithTheirPlaces(t *testing.T) {
	at := func(line int) spec.Position { return spec.Position{File: "a.yaml", Line: line, Column: 3} }
	_, err := compileKernelSpec(t, &spec.Merged{
		Sysctls: []spec.Sysctl{
			{At: at(1), Key: "vm.swappiness", Value: "1"}, {At: at(2), Key: "vm/swappiness", Value: "2"}, {At: at(3), Key: "net.*"},
		},
		Images: []spec.Image{{At: at(4), Name: "Alpine"}},
	})
	for _, problem := range []string{
		"a.yaml:2:3: the sysctl vm/swappiness is also set at a.yaml:1:3",
		`a.yaml:3:3: cannot set the sysctl "net.*": a pattern`,
		`a.yaml:4:3: cannot pull the image "Alpine"`,
	} {
		assert.ErrorContains(t, err, problem)
	}
}
