//go:build e2e

package torture

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/snapshot"
)

const (
	userID    = 1000
	home      = "/home/user"
	rootsText = "root's own"
)

// homeSpec manages files in the user's home. A failing one is undone after they have been written.
func homeSpec(version int, fails bool) string {
	spec := strings.NewReplacer("@V", fmt.Sprint(version), "@MODE", fmt.Sprint(640+4*(version%2))).Replace(`apiVersion: nodectl/v1
files:
  - {path: /home/user/config/app, type: directory, mode: "0755", owner: "1000"}
  - {path: /home/user/config/app/conf, content: "version @V", mode: "@MODE", owner: "1000"}
  - {path: /home/user/config/app/only-@V/file, content: "version @V", owner: "1000"}
  - {path: /home/user/config/in-place, content: "version @V", inPlace: true, owner: "1000"}
  - {path: /home/user/config/mode-only, mode: "@MODE", owner: "1000"}
  - {path: /home/user/config/gone-@V, type: absent, replace: true}
`)
	if fails {
		spec += "  - {path: /home/user/config/bad, content: x, owner: nobody-at-all}\n"
	}
	return spec
}

// A decoy is something in the user's home that the user exchanges with a managed path.
// Links are relative, so that they stay inside the test's folder even if the kernel follows them.
type decoy struct{ managed, symlinkTo, hardLinkTo string }

var decoys = []decoy{
	{managed: "config", symlinkTo: "../../etc/real"},
	{managed: "config", symlinkTo: "../../etc/missing"},
	{managed: "config"},
	{managed: "config/app", symlinkTo: "../../../etc/real/app"},
	{managed: "config/app", symlinkTo: "../../../etc/missing"},
	{managed: "config/app/conf", symlinkTo: "../../../../etc/real/app/conf"},
	{managed: "config/app/conf", hardLinkTo: "/etc/real/app/conf"},
	{managed: "config/in-place", symlinkTo: "../../../etc/real/in-place"},
	{managed: "config/in-place", hardLinkTo: "/etc/real/in-place"},
	{managed: "config/mode-only", symlinkTo: "../../../etc/real/mode-only"},
	{managed: "config/mode-only", hardLinkTo: "/etc/real/mode-only"},
}

// furnish makes the same files in root's /etc/real and in the user's config, and then the decoy.
func (d decoy) furnish(t *testing.T, root string) {
	for folder, text := range map[string]string{"/etc/real": rootsText, home + "/config": "the user's"} {
		for _, name := range []string{"app/conf", "app/only-1/file", "in-place", "mode-only", "gone-1", "gone-2/file"} {
			path := filepath.Join(root, folder, name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	spare := root + home + "/decoy"
	if d.symlinkTo != "" {
		require.NoError(t, os.Symlink(d.symlinkTo, spare))
	} else if d.hardLinkTo == "" {
		require.NoError(t, os.Mkdir(spare, 0o755))
	}
	require.NoError(t, filepath.Walk(root+home, func(path string, _ os.FileInfo, _ error) error { return os.Lchown(path, userID, userID) }))
	if d.hardLinkTo != "" {
		// Root makes this for the user, who could do so too without fs.protected_hardlinks.
		require.NoError(t, os.Link(root+d.hardLinkTo, spare))
	}
}

// swap exchanges the decoy and its managed path, with only the user's rights: once, and again until
// stop is closed. It then tells how often that worked.
func (d decoy) swap(root string, pause time.Duration, stop <-chan struct{}, swaps chan<- int) {
	// These IDs are the thread's. It is never unlocked, so it ends with the goroutine.
	runtime.LockOSThread()
	_, _ = unix.SetfsgidRetGid(userID)
	_, _ = unix.SetfsuidRetUid(userID)
	count := 0
	defer func() { swaps <- count }()
	if now, _ := unix.SetfsuidRetUid(userID); now != userID {
		return
	}
	for {
		if unix.Renameat2(unix.AT_FDCWD, root+home+"/decoy", unix.AT_FDCWD, filepath.Join(root, home, d.managed), unix.RENAME_EXCHANGE) == nil {
			count++
		}
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil)
		select {
		case <-stop:
			return
		default:
		}
	}
}

// outsideHome reads all that is not the user's. The time of modification shows a write that was taken back again.
func outsideHome(t *testing.T, dir, root string) snapshot.Tree {
	tree := take(t, dir)
	maps.DeleteFunc(tree, func(path string, _ snapshot.Entry) bool { return strings.HasPrefix(dir+path, root+home) })
	for path, entry := range tree {
		info, err := os.Lstat(dir + path)
		require.NoError(t, err)
		entry.Attributes += info.ModTime().Format(" modified 15:04:05.000000000")
		tree[path] = entry
	}
	return tree
}

// A command may fail in any way here. It must only write nothing outside the user's home. TORTURE_SWAP_ROUNDS sets the count.
func TestAUserCannotSteerRootsWrites(t *testing.T) {
	t.Parallel()
	dir, random := memoryDir(t), randomStream(5)
	require.NoError(t, os.Chmod(dir, 0o755))
	// The root is deep enough that no decoy leads out of dir, wherever it is moved to.
	o := newOffline(t, rig.Binary(t), dir+"/1/2/3/4/root", memoryDir(t)+"/state")
	for name, spec := range map[string]string{"1": homeSpec(1, false), "2": homeSpec(2, false), "bad": homeSpec(2, true), "none": "apiVersion: nodectl/v1\n"} {
		require.NoError(t, os.WriteFile(filepath.Join(o.specs, name+".yaml"), []byte(spec), 0o644))
	}
	apply := func(name string) []string {
		return []string{"apply", "--allow-release", "-f", filepath.Join(o.specs, name+".yaml")}
	}
	commands := [][]string{apply("2"), apply("bad"), {"rollback"}, apply("none")}

	const failuresShown = 5
	rounds := setting(t, "TORTURE_SWAP_ROUNDS", 2*len(decoys)*len(commands))
	swapped, steered, exits := 0, 0, map[int]int{}
	for round := range rounds {
		d, command := decoys[round%len(decoys)], commands[round/len(decoys)%len(commands)]
		o.cleanSite()
		d.furnish(t, o.root)
		first := o.nodectl(apply("1")...)
		require.Zero(t, first.Exit, first.Stderr)
		before := outsideHome(t, dir, o.root)

		// In the first pass the user swaps once, ahead of the command. From then on the user races it.
		result, swaps := d.swapAround(o.root, random, round >= len(decoys)*len(commands), func() int { return o.nodectl(command...).Exit })
		swapped += swaps
		exits[result]++
		if diff := snapshot.Diff(before, outsideHome(t, dir, o.root)); diff != "" {
			if steered++; steered <= failuresShown {
				t.Errorf("round %d: %v with %+v, exit %d:\n%s", round, command, d, result, diff)
			}
		}
	}
	t.Logf("%d commands, of which %d wrote outside the home; %d swaps; the count of each exit code: %v", rounds, steered, swapped, exits)
	assert.GreaterOrEqual(t, swapped, rounds)
}

func (d decoy) swapAround(root string, random *rand.Rand, race bool, command func() int) (exit, swaps int) {
	stop, counted := make(chan struct{}), make(chan int)
	if !race {
		close(stop)
		go d.swap(root, 0, stop, counted)
		swaps = <-counted
		return command(), swaps
	}
	// Short pauses hit the gap between two system calls, and long ones that between the plan and the change.
	go d.swap(root, time.Microsecond<<random.IntN(13), stop, counted)
	exit = command()
	close(stop)
	return exit, <-counted
}
