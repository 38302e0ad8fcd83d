//go:build e2e

package torture

import (
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/histories"
	"nodectl/internal/testing/snapshot"
)

// bulkySpec has several waves. Between its versions files grow, shrink, come and go, and one is written in place.
func bulkySpec(version int) string {
	var spec strings.Builder
	spec.WriteString("apiVersion: nodectl/v1\nfiles:\n")
	add := func(path string, kibibytes int, more string) {
		line := fmt.Sprintf("%s of version %d ", path, version)
		fmt.Fprintf(&spec, "  - {path: %s, content: %q%s}\n", path, strings.Repeat(line, kibibytes<<10/len(line)), more)
	}
	for i := range 4 {
		add(fmt.Sprintf("/m/grows-%d", i), 10*version, "")
		add(fmt.Sprintf("/m/shrinks-%d", i), 80/(version*version), "")
		add(fmt.Sprintf("/m/only-%d/%sfile", version, strings.Repeat("deeper/", i)), 30*version, "")
	}
	add("/m/in-place", 20*version, ", inPlace: true")
	add(fmt.Sprintf("/m/theirs-%d", version), 5, "")
	return spec.String()
}

// smallDisk holds both the state folder and the files.
type smallDisk struct {
	*offline
	dir      string
	old, new snapshot.Tree
}

func newSmallDisk(t *testing.T, filesystem string) *smallDisk {
	binary := rig.Binary(t)
	keepMountsPrivate(t)
	d := &smallDisk{}
	if filesystem == "tmpfs" {
		d.dir = t.TempDir()
		require.NoError(t, unix.Mount("tmpfs", d.dir, "tmpfs", 0, "size=32m"))
		t.Cleanup(func() { require.NoError(t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	} else {
		d.dir = newDisk(t, filesystem, 48).dir
	}
	d.offline = newOffline(t, binary, d.dir+"/root", d.dir+"/state")
	for version := 1; version <= 2; version++ {
		require.NoError(t, os.WriteFile(d.specPath(version), []byte(bulkySpec(version)), 0o644))
	}
	d.reset()
	d.old = take(t, d.root)
	require.Zero(t, d.apply(2).Exit)
	d.new = take(t, d.root)
	return d
}

func (d *smallDisk) specPath(version int) string {
	return filepath.Join(d.specs, fmt.Sprintf("%d.yaml", version))
}

func (d *smallDisk) apply(version int) histories.Result {
	return d.nodectl("apply", "--allow-release", "-f", d.specPath(version))
}

// reset starts anew, with version 1 in force.
func (d *smallDisk) reset() {
	d.cleanSite()
	require.NoError(d.t, os.Mkdir(d.root+"/m", 0o755))
	for _, name := range []string{"theirs-1", "theirs-2"} {
		require.NoError(d.t, os.WriteFile(d.root+"/m/"+name, []byte(strings.Repeat(name, 5000)), 0o644))
	}
	first := d.apply(1)
	require.Zero(d.t, first.Exit, first.Stderr)
}

// applyWithRoom applies version 2 while a filler leaves only so many bytes free.
func (d *smallDisk) applyWithRoom(room int64) histories.Result {
	d.reset()
	filler, err := os.Create(d.dir + "/filler")
	require.NoError(d.t, err)
	defer func() { require.NoError(d.t, os.Remove(filler.Name())) }()
	defer filler.Close()
	fd, size := int(filler.Fd()), int64(0)
	require.NoError(d.t, unix.Syncfs(fd))
	for chunk := int64(8 << 20); chunk >= 1024; chunk /= 2 {
		for unix.Fallocate(fd, 0, size, chunk) == nil {
			size += chunk
		}
	}
	require.NoError(d.t, filler.Truncate(max(0, size-room)))
	require.NoError(d.t, unix.Syncfs(fd))
	return d.apply(2)
}

// The levels run from no room at all to a little more than the run needs. TORTURE_FILL_LEVELS sets their count.
func TestAFullDiskLeavesTheOldTreeOrTheNew(t *testing.T) {
	t.Parallel()
	for _, filesystem := range []string{"tmpfs", "ext4"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			const grain = 64 << 10
			d, levels := newSmallDisk(t, filesystem), setting(t, "TORTURE_FILL_LEVELS", 16)
			needed := grain * sort.Search(256, func(grains int) bool { return d.applyWithRoom(int64(grains)*grain).Exit == 0 })
			exits := map[int]int{}
			for level := range levels {
				room := int64((needed + grain) * level / (levels - 1))
				result := d.applyWithRoom(room)
				exits[result.Exit]++
				what := fmt.Sprintf("with %d bytes free, exit %d: %s", room, result.Exit, result.Stderr)
				want := d.old
				if result.Exit == 0 {
					want = d.new
				}
				if !assert.Contains(t, []int{0, 1, 4}, result.Exit, what) || !assert.Empty(t, snapshot.Diff(want, take(t, d.root)), what) {
					continue
				}
				// Once there is room again, nothing of the failure is left.
				assert.Zero(t, d.nodectl("verify").Exit, what)
				assert.Zero(t, d.apply(2).Exit, what)
				assert.Empty(t, snapshot.Diff(d.new, take(t, d.root)), what)
			}
			t.Logf("%d levels, up to %d KiB free; the count of each exit code: %v", levels, (needed+grain)>>10, exits)
			assert.Positive(t, exits[0])
			assert.Less(t, exits[0], levels)
		})
	}
}
