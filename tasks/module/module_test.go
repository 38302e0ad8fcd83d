package module

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// fake is a kind whose kernel is plain files. The real kernel is tested on a vm.
type fake struct {
	*kind
	t *testing.T
}

func newFake(t *testing.T) fake {
	t.Helper()
	f := fake{&kind{host: tasktest.NewHost(t)}, t}
	f.host.Offline = false
	f.write("proc/sys/kernel/osrelease", "6.1.0")
	f.write("lib/modules/6.1.0/modules.builtin", "kernel/fs/binfmt_script.ko\nkernel/crypto/crc32c-generic.ko")
	f.write("lib/modules/6.1.0/modules.alias", "alias rtnl-link-vxlan vxlan")
	f.write("sys/module/printk/parameters/time", "Y")
	f.load = func(_ context.Context, name string) error {
		f.write("sys/module/"+name+"/initstate", "live")
		f.write("sys/module/"+name+"/refcnt", "0")
		return nil
	}
	f.unload = func(name string) error { return os.RemoveAll(filepath.Join(f.host.Root, "sys/module", name)) }
	return f
}

func (f fake) write(path, text string) {
	path = filepath.Join(f.host.Root, path)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(f.t, os.WriteFile(path, []byte(text+"\n"), 0o644))
}

func (f fake) see(name string) *state {
	seen := f.Observe(f.t.Context(), []tasks.Subject{{ID: tasks.NewID("module", name)}})[0]
	require.NoError(f.t, seen.Err)
	return seen.State.(*state)
}

func (f fake) set(name string, loaded bool) error {
	return f.Apply(f.t.Context(), []tasks.Op{{ID: tasks.NewID("module", name), To: &state{Loaded: loaded}}})[0]
}

func TestConformance(t *testing.T) {
	tasktest.Run(t, func(t *testing.T) tasktest.Case {
		f := newFake(t)
		return tasktest.Case{Kind: f.kind, Host: f.host, ID: "module:br-netfilter", Want: &Loaded{}, Snapshot: tasktest.Tree(f.host.Root)}
	})
}

func TestWhatCountsAsLoaded(t *testing.T) {
	f := newFake(t)
	f.write("sys/module/leaving/initstate", "going")
	for name, loaded := range map[string]bool{
		"printk": true, "binfmt-script": true, "crc32c_generic": true, "script": false, "leaving": false, "overlay": false,
	} {
		assert.Equal(t, loaded, f.see(name).Loaded, name)
	}
}

func TestAModuleThatSomethingReliesOnIsNeverUnloaded(t *testing.T) {
	f := newFake(t)
	for _, name := range []string{"overlay", "ena", "vxlan"} {
		require.NoError(t, f.set(name, true))
	}
	f.write("sys/module/overlay/refcnt", "3")
	f.write("sys/module/ena/drivers/pci:ena", "")

	for name, why := range map[string]string{"overlay": "in use", "ena": "driver", "vxlan": "network links"} {
		change, err := f.Release(tasks.Situation{Observed: f.see(name), Past: tasktest.Past{AsFound: &state{}}})
		require.NoError(t, err)
		assert.Empty(t, change.Action)
		require.Len(t, change.Warnings, 1)
		assert.Contains(t, change.Warnings[0], why)

		require.NoError(t, f.set(name, false), "an undo goes on")
		assert.True(t, f.see(name).Loaded)
	}
}

func TestAModuleThatWasFoundLoadedStays(t *testing.T) {
	change, err := newFake(t).Release(tasks.Situation{Observed: &state{Loaded: true}, Past: tasktest.Past{AsFound: &state{Loaded: true}}})
	require.NoError(t, err)
	assert.Zero(t, change)
}

func TestAnAliasIsAnErrorRatherThanEndlessDrift(t *testing.T) {
	f := newFake(t)
	f.load = func(context.Context, string) error { return nil }
	assert.ErrorContains(t, f.set("fs-xfs", true), "alias")
}

func TestBadNames(t *testing.T) {
	for _, name := range []string{"", "-r", "../x", "a/b", "dummy numdummies=2", "a\nb"} {
		_, err := ParseName(name)
		assert.Error(t, err, "%q", name)
	}
}

func TestABlacklistIsReadAsModprobeReadsIt(t *testing.T) {
	f := newFake(t)
	f.write("etc/modprobe.d/local.conf", "# blacklist commented\n  blacklist br-netfilter # why\nblacklist binfmt_script")
	f.write("etc/modprobe.d/notes.txt", "blacklist noted")
	f.write("etc/modprobe.d/vendor.conf", "")
	f.write("lib/modprobe.d/vendor.conf", "blacklist hidden")
	f.write("proc/cmdline", "quiet modprobe.blacklist=a,sctp")
	for name, file := range map[string]string{
		"br_netfilter": "/etc/modprobe.d/local.conf", "sctp": "the kernel's command line",
		"commented": "", "noted": "", "hidden": "", "binfmt_script": "",
	} {
		seen := f.Observe(t.Context(), []tasks.Subject{{ID: tasks.NewID("module", name), Want: &Loaded{}}})[0]
		assert.Equal(t, file, seen.State.(*state).blacklistedIn, name)
	}
}
