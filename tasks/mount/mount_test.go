package mount

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

func TestConformance(t *testing.T) {
	for name, c := range map[string]struct {
		path  string
		want  Desired
		found string
	}{
		"new":        {"/srv/my data", Desired{Type: "tmpfs", Options: []string{"size=10%"}}, ""},
		"taken over": {"/data", Desired{Type: "ext4", Source: "LABEL=data"}, "[Mount]\nWhat=/dev/sdb\n"},
		"bpffs":      {bpfPath, Desired{Type: bpf, Before: []string{"kubelet.service"}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h := tasktest.NewHost(t)
				fs := rootfs.New(h)
				require.NoError(t, os.MkdirAll(h.Root+systemd.ConfigDir, 0o755))
				if c.found != "" {
					require.NoError(t, os.WriteFile(h.Root+unitFile("data.mount"), []byte(c.found), 0o640))
				}
				return tasktest.Case{
					Kind: New(h, fs, systemd.New(h, fs)), Host: h, ID: tasks.NewID("mount", c.path), Want: &c.want, Snapshot: tasktest.Tree(h.Root),
					Interrupt: func(t *testing.T, op tasks.Op) {
						to := stateOf(op.To)
						require.NoError(t, fs.Apply(t.Context(), []rootfs.Write{{Path: unitFile(to.Unit), To: to.File}})[0])
					},
				}
			})
		})
	}
}

func TestUnitText(t *testing.T) {
	require.Equal(t, "sys-fs-bpf.mount", bpfUnit(237))
	require.Equal(t, bpfService, bpfUnit(238))
	require.Equal(t, `# Written by nodectl.
[Unit]
Description=bpf at /sys/fs/bpf
DefaultDependencies=no
Before=local-fs.target umount.target kubelet.service

[Mount]
What=bpf
Where=/sys/fs/bpf
Type=bpf

[Install]
WantedBy=multi-user.target
`, (&Desired{Type: bpf, Before: []string{"kubelet.service"}}).text(bpfUnit(237), bpfPath, 237))

	share := systemd.Parse((&Desired{Type: "nfs", Source: "nas:/5%", Options: []string{"ro", "a=1%"}}).text("x.mount", "/mnt/5%", 252))
	require.Equal(t, systemd.Settings{
		{Section: "Mount", Key: "What", Value: "nas:/5%%"}, {Section: "Mount", Key: "Where", Value: "/mnt/5%%"},
		{Section: "Mount", Key: "Type", Value: "nfs"}, {Section: "Mount", Key: "Options", Value: "ro,a=1%%"},
	}, share.Section("Mount"))
	require.Equal(t, "remote-fs.target", share.Value("Install", "WantedBy"))
}

func TestAPasswordStaysInThePrivateUnit(t *testing.T) {
	h := tasktest.NewHost(t)
	fs := rootfs.New(h)
	want := &Desired{Type: "cifs", Source: "//nas/share", Options: []string{"password=marker"}}
	seen := New(h, fs, systemd.New(h, fs)).Observe(t.Context(), []tasks.Subject{{ID: "mount:/mnt", Want: want}})[0]
	require.NoError(t, seen.Err)
	change, err := want.Diff(tasks.Situation{ID: "mount:/mnt", Observed: seen.State, Past: tasktest.Past{}})
	require.NoError(t, err)
	require.EqualValues(t, 0o600, stateOf(change.To).File.Mode)
	require.Equal(t, tasks.Secret, change.To.View().Texts[0].Secrecy)
	require.Equal(t, filesystem{Type: "cifs", Source: "//nas/share"}, stateOf(change.To).filesystem)
}

func TestIs(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/disk.img", nil, 0o600))
	require.NoError(t, os.Symlink("disk.img", dir+"/latest"))
	for _, c := range []struct {
		live, asked filesystem
		is          bool
	}{
		{filesystem{Type: "tmpfs", Source: "none"}, filesystem{Type: "tmpfs", Source: "tmpfs"}, true},
		{filesystem{Type: "tmpfs", Source: "bpf"}, filesystem{Type: bpf, Source: bpf}, false},
		{filesystem{Type: "nfs4", Source: "nas:/a"}, filesystem{Type: "nfs", Source: "nas:/a/"}, true},
		{filesystem{Type: "nfs4", Source: "nas:/a"}, filesystem{Type: "nfs", Source: "nas:/b"}, false},
		{filesystem{Type: "ext4", Source: dir + "/disk.img"}, filesystem{Type: "auto", Source: dir + "/latest"}, true},
		{filesystem{Type: "ext4", Source: dir + "/disk.img"}, filesystem{Type: "ext4", Source: "UUID=no-such-disk"}, false},
		{filesystem{Type: "ext4", Source: "/dev/x[/a]"}, filesystem{Type: bind, Source: dir}, true},
		{filesystem{Type: "ext4", Source: "/dev/x[/a]"}, filesystem{Type: bind, Source: "/"}, false},
	} {
		require.Equal(t, c.is, c.live.is(c.asked, dir), "%s as %s", c.live, c.asked)
	}
}

func TestTheKernelsOwnEntriesAreNoPins(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/maps.debug", nil, 0o600))
	require.NoError(t, os.MkdirAll(dir+"/tc/globals", 0o700))
	require.False(t, holdsPins(dir))
	require.NoError(t, os.WriteFile(dir+"/tc/globals/policy", nil, 0o600))
	require.True(t, holdsPins(dir))
}
