package swap

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// fake is a kind whose kernel is a map, with 1 GiB held in each area. The real kernel is tested on a vm.
type fake struct {
	*kind
	t          *testing.T
	priorities map[string]int
}

func newFake(t *testing.T) *fake {
	t.Helper()
	f := &fake{New(tasktest.NewHost(t)).(*kind), t, map[string]int{"/dev/zram0": 100, `/a \file`: -2, "/dev/a": -3}}
	f.host.Offline, f.call = false, f.swapCall
	require.NoError(t, os.Mkdir(filepath.Join(f.host.Root, "proc"), 0o755))
	f.write("meminfo", "MemTotal: 9999999 kB\nMemAvailable: 4194304 kB\n")
	f.publish()
	return f
}

func (f *fake) swapCall(trap uintptr, path string, flags int) error {
	switch {
	case trap == unix.SYS_SWAPOFF:
		delete(f.priorities, path)
	case path == "/gone":
		return unix.ENOENT
	case flags&preferFlag != 0:
		f.priorities[path] = flags &^ preferFlag
	default:
		f.priorities[path] = slices.Min(append(slices.Collect(maps.Values(f.priorities)), -1)) - 1
	}
	f.publish()
	return nil
}

func (f *fake) publish() {
	lines := []string{"Filename\t\tType\tSize\tUsed\tPriority\n"}
	for _, path := range slices.Sorted(maps.Keys(f.priorities)) {
		escaped := strings.NewReplacer(" ", `\040`, `\`, `\134`).Replace(path)
		lines = append(lines, fmt.Sprintf("%s  file\t2097152\t1048576\t%d\n", escaped, f.priorities[path]))
	}
	f.write("swaps", strings.Join(lines, ""))
}

func (f *fake) write(name, text string) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.host.Root, "proc", name), []byte(text), 0o644))
}

func TestConformance(t *testing.T) {
	tasktest.Run(t, func(t *testing.T) tasktest.Case {
		f := newFake(t)
		return tasktest.Case{
			Kind: f.kind, Host: f.host, ID: "swap", Want: &Off{}, Snapshot: tasktest.Tree(f.host.Root),
			Interrupt: func(t *testing.T, _ tasks.Op) { require.NoError(t, f.call(unix.SYS_SWAPOFF, "/dev/zram0", 0)) },
		}
	})
}

func TestSwapThatMemoryCannotHoldStaysOn(t *testing.T) {
	f := newFake(t)
	f.write("meminfo", "MemAvailable: 2097152 kB\n")
	assert.ErrorContains(t, f.Vet(t.Context(), tasks.Op{To: &state{}}), "it holds 3072 MiB, and only 2048 MiB")
}

func TestReleaseLeavesNewSwapOnAndPassesOverWhatIsGone(t *testing.T) {
	f := newFake(t)
	f.priorities = map[string]int{"/new": 1}
	f.publish()
	seen := f.Observe(t.Context(), make([]tasks.Subject, 1))[0]

	change, err := f.Release(tasks.Situation{Observed: seen.State, Past: tasktest.Past{AsFound: &state{Areas: []area{{"/gone", 9}, {"/old", 0}}}}})

	require.NoError(t, err)
	require.NoError(t, f.Apply(t.Context(), []tasks.Op{{To: change.To}})[0])
	assert.Equal(t, map[string]int{"/new": 1, "/old": 0}, f.priorities)
}

func TestResumingUnderRootTouchesNoSwap(t *testing.T) {
	f := newFake(t)
	f.host.Offline = true
	require.NoError(t, f.Apply(t.Context(), []tasks.Op{{To: &state{Areas: []area{{"/old", 0}}}}})[0])
	assert.NotContains(t, f.priorities, "/old")
}

func TestSwapThatTheMaskDoesNotKeepOffIsReported(t *testing.T) {
	f := newFake(t)
	f.priorities = map[string]int{"/dev/sda2": -2, "/dev/zram0": 100}
	f.publish()
	add := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(f.host.Root+path), 0o755))
		require.NoError(t, os.WriteFile(f.host.Root+path, []byte(text), 0o644))
	}
	add("/run/systemd/generator/dev-sda2.swap", "[Swap]\nWhat=/dev/sda2\n")
	add("/run/systemd/generator/swap.target.requires/dev-sda2.swap", "")
	add("/run/systemd/generator/dev-noauto.swap", "[Swap]\nWhat=/dev/noauto\n")
	add("/etc/systemd/system/file.swap", "[Swap]\nWhat=/file\n")
	add("/etc/systemd/system/multi-user.target.wants/file.swap", "")
	warnings := func(version int) string {
		f.systemdVersion = func(context.Context) (int, error) { return version, nil }
		seen := f.Observe(t.Context(), []tasks.Subject{{Want: &Off{}}})[0]
		change, err := (&Off{}).Diff(tasks.Situation{Observed: seen.State})
		require.NoError(t, err)
		return strings.Join(change.Warnings, "\n")
	}

	assert.Regexp(t, `^multi-user.target turns the swap on /file on.*\nthe swap on /dev/zram0 comes from neither.*$`, warnings(244))
	assert.Regexp(t, `^systemd 243 turns the swap on /dev/sda2 on again at boot; add \{name: 'dev-sda2.swap', masked: true}.*\nmulti-user`, warnings(243))

	require.NoError(t, os.Symlink("/dev/null", f.host.Root+"/etc/systemd/system/dev-sda2.swap"))
	assert.NotContains(t, warnings(243), "systemd 243")
}
