package sysctl

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/host"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// hostWith returns a live host whose /proc/sys is plain files.
func hostWith(t *testing.T, values map[string]string) *host.Host {
	t.Helper()
	h := tasktest.NewHost(t)
	h.Offline = false
	for key, value := range values {
		path := filepath.Join(h.Root, "proc/sys", key)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(value+"\n"), 0o644))
	}
	return h
}

func TestConformance(t *testing.T) {
	tasktest.Run(t, func(t *testing.T) tasktest.Case {
		h := hostWith(t, map[string]string{"vm/swappiness": "60"})
		return tasktest.Case{Kind: New(h), Host: h, ID: "sysctl:vm.swappiness", Want: &Desired{Value: "7"}, Snapshot: tasktest.Tree(h.Root)}
	})
}

func TestKeySpellings(t *testing.T) {
	for _, text := range []string{
		"net.ipv4.conf.flannel.1.rp_filter", "net.ipv4.conf.flannel/1.rp_filter", "net/ipv4/conf/flannel.1/rp_filter",
	} {
		key, err := ParseKey(text)
		require.NoError(t, err)
		assert.Equal(t, Key("net/ipv4/conf/flannel.1/rp_filter"), key)
		assert.Equal(t, "net.ipv4.conf.flannel/1.rp_filter", key.String())
	}
}

func TestBadKeys(t *testing.T) {
	for _, text := range []string{
		"", "vm", "vm.", ".vm.x", "vm..x", "-vm.x", "#vm.x", "/etc/shadow", "vm/../../x", "vm.//.x", "net.ipv4.conf....x",
		"vm.a b", "vm.a=1", "vm.a\nb", "net.ipv4.conf.lxc*.rp_filter", "net.ipv6.conf.eth0.stable_secret",
	} {
		_, err := ParseKey(text)
		assert.Error(t, err, "%q", text)
	}
}

func TestDiffOfValues(t *testing.T) {
	for _, c := range []struct{ seen, want, to string }{
		{seen: "4096 87380", want: " 4096\t 87380 "},
		{seen: "16", want: "0x10"},
		{seen: "18446744073709551615", want: "0xffffffffffffffff"},
		{seen: "4 4 1 7", want: "4"},
		{seen: "4 4 1 7", want: "3 3", to: "3 3 1 7"},
		{seen: "reno cubic", want: "reno", to: "reno"},
		{seen: "", want: "30000-32767", to: "30000-32767"},
	} {
		change, err := (&Desired{Value: c.want}).Diff(tasks.Situation{ID: "sysctl:a.b", Observed: &state{Value: c.seen}, Past: tasktest.Past{}})
		require.NoError(t, err)
		if c.to == "" {
			assert.Empty(t, change.Action, "%+v", c)
		} else {
			assert.Equal(t, &state{Value: c.to}, change.To)
		}
	}
}

func TestMissingKeyWaitsOnlyForAModuleOfThisRun(t *testing.T) {
	want := &Desired{Value: "1"}
	s := tasks.Situation{ID: "sysctl:net.bridge.x", Observed: &state{Absent: true}, Past: tasktest.Past{}}
	_, err := want.Diff(s)
	require.ErrorContains(t, err, "no such key")

	s.Upstream = []tasks.Upstream{{ID: "module:br_netfilter", Action: tasks.Create}}
	change, err := want.Diff(s)
	require.NoError(t, err)
	assert.True(t, change.Deferred)

	s.Final = true
	_, err = want.Diff(s)
	require.ErrorContains(t, err, "no such key")

	s.Observed, s.Past = &state{Value: "0"}, tasktest.Past{AsFound: &state{Absent: true}}
	change, err = want.Diff(s)
	require.NoError(t, err)
	assert.Equal(t, &state{Value: "0"}, change.Found, "the value to put back is the first that the key showed")

	s.Past = tasktest.Past{AsFound: &state{Absent: true}, AsLeft: &state{Value: "1"}}
	change, err = want.Diff(s)
	require.NoError(t, err)
	assert.Equal(t, &state{Value: "1"}, change.Found, "and not a later edit by hand")
}

func TestOnlyAKeyOfAMissingInterfaceIsAwaited(t *testing.T) {
	k := New(hostWith(t, map[string]string{"net/ipv4/conf/default/rp_filter": "0", "net/ipv4/conf/lo/tag": "0"}))
	for key, awaited := range map[string]bool{
		"net.ipv4.conf.cni0.rp_filter": true, "net.ipv4.conf.cni0.typo": false, "net.ipv4.conf.lo.rp_filter": false, "net.ipv4.typo": false,
	} {
		seen := k.Observe(t.Context(), []tasks.Subject{{ID: tasks.NewID("sysctl", key)}})[0]
		assert.Equal(t, tasks.Observation{State: &state{Absent: true, Awaited: awaited}}, seen, key)
	}
}

func TestResumingUnderRootWritesNothing(t *testing.T) {
	h := hostWith(t, map[string]string{"vm/swappiness": "60"})
	h.Offline = true
	before := tasktest.Tree(h.Root)(t)
	errs := New(h).Apply(t.Context(), []tasks.Op{{ID: "sysctl:vm.swappiness", To: &state{Value: "7"}, Want: &Desired{Value: "7"}}})
	require.NoError(t, errs[0])
	assert.Equal(t, before, tasktest.Tree(h.Root)(t))
}

func valueOf(t *testing.T, k tasks.Kind, id tasks.ID) *state {
	t.Helper()
	seen := k.Observe(t.Context(), []tasks.Subject{{ID: id}})[0]
	require.NoError(t, seen.Err)
	return seen.State.(*state)
}

func TestAKeyThatDisplacedAnotherIsPutBackThroughIt(t *testing.T) {
	for key, rival := range map[Key]Key{"vm/dirty_bytes": "vm/dirty_ratio", "vm/overcommit_ratio": "vm/overcommit_kbytes"} {
		id := tasks.NewID("sysctl", key.String())
		found := valueOf(t, New(hostWith(t, map[string]string{string(key): "0", string(rival): "20"})), id)
		k := New(hostWith(t, map[string]string{string(key): "8192", string(rival): "0"}))

		change, err := k.Release(tasks.Situation{ID: id, Observed: valueOf(t, k, id), Past: tasktest.Past{AsFound: found}})
		require.NoError(t, err)
		require.NoError(t, k.Apply(t.Context(), []tasks.Op{{ID: id, To: change.To}})[0])

		assert.Equal(t, "20", valueOf(t, k, tasks.NewID("sysctl", rival.String())).Value)
		assert.Equal(t, "8192", valueOf(t, k, id).Value, "it is the kernel that sets this one to 0")
	}
}

func TestAKeyThatTheKernelLocksStopsNoReleaseOrUndo(t *testing.T) {
	const id = "sysctl:kernel.kexec_load_disabled"
	k, found := New(hostWith(t, map[string]string{"kernel/kexec_load_disabled": "1"})), &state{Value: "0"}

	change, err := k.Release(tasks.Situation{ID: id, Observed: valueOf(t, k, id), Past: tasktest.Past{AsFound: found}})
	require.NoError(t, err)
	assert.Equal(t, tasks.Change{Warnings: []string{locked}}, change)

	errs := k.Apply(t.Context(), []tasks.Op{{ID: id, To: found}, {ID: id, To: found, Want: &Desired{Value: "0"}}})
	require.NoError(t, errs[0])
	require.ErrorContains(t, errs[1], "until the next boot")
	assert.Equal(t, "1", valueOf(t, k, id).Value)
}

func TestValuesAreComparedAsTheKernelReadsThem(t *testing.T) {
	for _, c := range []struct {
		key            Key
		written, shown string
		same           bool
	}{
		{"net/ipv4/ip_local_reserved_ports", "30000-32767, 9100", "9100,30000-32767", true},
		{"net/ipv4/ip_local_reserved_ports", "7,8,9,8-8,0x50", "7-9,80", true},
		{"net/ipv4/ip_local_reserved_ports", "7,9", "7-9", false},
		{"net/ipv4/ip_local_reserved_ports", "9-7", "7-9", false},
		{"net/ipv4/tcp_allowed_congestion_control", "cubic reno", "reno cubic", true},
		{"net/core/rps_default_mask", "F", "00000000,0000000f", true},
		{"net/core/rps_default_mask", "1,0", "10", false},
		{"net/ipv4/tcp_rmem", "1 2", "2 1", false},
	} {
		assert.Equal(t, c.same, c.key.syntax().same(c.written, c.shown), "%+v", c)
	}
}
