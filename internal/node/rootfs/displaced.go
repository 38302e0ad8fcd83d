package rootfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/internal/storage/parallel"
)

// What a run replaces or removes is kept, as the inode that it was, until the run ends. An undo then
// only renames it back, and so needs no free space. The store has the same bytes, so nothing is lost
// if a displaced inode is.
//
// A rename stays within one mount. On the state folder's mount the inodes are kept in that folder, and
// on any other in a hidden folder at its top. They are never left beside their paths, where a service
// that the run restarts might read them.

const (
	displacedInState = "displaced"
	displacedPrefix  = ".nodectl-undo-"
)

// displacedHome returns where a mount's displaced inodes are kept.
func (b *batch) displacedHome(m *mount) (spot, error) {
	if stateDir, err := realPath(b.host.StateDir()); err == nil && b.mounts.holding(stateDir) == m {
		return spot{dir: unix.AT_FDCWD, name: filepath.Join(stateDir, displacedInState)}, nil
	}
	top, inNode := cutFolder(m.Mountpoint, b.hostRoot)
	if !inNode {
		top = "/"
	}
	dir, name, err := b.literal(filepath.Join(top, displacedPrefix+b.run.Token))
	if err != nil {
		return spot{}, err
	}
	return dir.spot(name), nil
}

// openDisplaced returns noHandle if the folder is not there, or is not nodectl's alone.
func (b *batch) openDisplaced(home spot) int {
	handle, err := home.handle(unix.O_PATH | unix.O_DIRECTORY)
	if err != nil {
		return noHandle
	}
	b.opened = append(b.opened, handle)
	var stat unix.Stat_t
	if unix.Fstat(handle, &stat) != nil || stat.Uid != b.self || stat.Mode&0o077 != 0 {
		return noHandle
	}
	return handle
}

// displacedFolder returns the handle of the folder for a job's mount, or noHandle. Only a forward run creates it.
// Its one error is a full disk, on which a change would not be safe to begin.
func (b *batch) displacedFolder(j *job) (int, error) {
	if b.run.Log == nil {
		return noHandle, nil
	}
	b.displacedLock.Lock()
	defer b.displacedLock.Unlock()
	m := b.mountOf(j.folder)
	if handle, known := b.displaced[m]; known {
		return handle, nil
	}
	handle := noHandle
	if home, err := b.displacedHome(m); err == nil {
		if !b.run.Undoing {
			if err := unix.Mkdirat(home.dir, home.name, 0o700); isOutOfSpace(err) {
				return noHandle, err
			}
		}
		handle = b.openDisplaced(home)
	}
	if b.displaced == nil {
		b.displaced = map[*mount]int{}
	}
	b.displaced[m] = handle
	return handle, nil
}

// displacedName follows from what the undo log has, so that an undo after a crash finds the inode too.
func displacedName(place effect.Place, entry Entry) string {
	return string(content.Sum(fmt.Appendf(nil, "%s\n%s\n%s\n%s", place, entry.Type, entry.Digest, entry.Target)))
}

// displacedSpot returns where to keep what a job replaces, or nil if it is not to be kept.
func (b *batch) displacedSpot(j *job) (*spot, error) {
	if b.run.Undoing {
		return nil, nil
	}
	handle, err := b.displacedFolder(j)
	if handle == noHandle {
		return nil, err
	}
	return &spot{dir: handle, name: displacedName(j.place, j.now.Entry)}, nil
}

// takeBack stages the inode that the run displaced, if this is its undo and the inode is still as it was.
func (b *batch) takeBack(j *job) bool {
	if !b.run.Undoing {
		return false
	}
	handle, _ := b.displacedFolder(j)
	kept := spot{dir: handle, name: displacedName(j.place, j.To)}
	found, err := b.look(b.run.Interrupt, kept, "", func(int64) reading { return readContent })
	if err != nil || !found.Identical(j.To) || found.Type == File && syncFile(kept) != nil {
		return false
	}
	j.staged = &kept
	return true
}

// syncFile is for a file that others wrote, and may never have synced.
func syncFile(at spot) error {
	file, err := at.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return flush(int(file.Fd()), false)
}

func (b *batch) padding(j *job) (spot, error) {
	handle, err := b.displacedFolder(j)
	return spot{dir: handle, name: displacedName(j.place, Entry{}) + ".padding"}, err
}

// keepPadding holds on to the space that a file written in place is about to give up.
func (b *batch) keepPadding(j *job, size int64) error {
	if b.run.Undoing || size <= 0 {
		return nil
	}
	at, err := b.padding(j)
	if at.dir == noHandle {
		return err
	}
	fd, err := at.handle(unix.O_WRONLY | unix.O_CREAT)
	if err == nil {
		err = cmp.Or(unix.Fallocate(fd, 0, 0, size), unix.Close(fd))
	}
	if isOutOfSpace(err) {
		return err
	}
	return nil
}

// freePadding gives that space back to the undo.
func (b *batch) freePadding(j *job) {
	if b.run.Undoing {
		at, _ := b.padding(j)
		_ = at.clear()
	}
}

// DropDisplaced gives up the inodes that a run has kept on some filesystems, named as in effect.Place.
// With keepInState, it spares those in the state folder, whose mount cannot go away.
func (f *FS) DropDisplaced(ctx context.Context, filesystems []string, keepInState bool) error {
	b := f.newBatch(ctx)
	defer b.close()
	t, err := b.table()
	if err != nil {
		return err
	}
	var problems []error
	for _, m := range append([]*mount{t.base}, t.all...) {
		_, inNode := cutFolder(m.Mountpoint, b.hostRoot)
		written := func(filesystem string) bool { return t.mayHold(m, filesystem) }
		if m != t.root && !inNode || !slices.ContainsFunc(filesystems, written) {
			continue
		}
		if home, err := b.displacedHome(m); err == nil && (home.dir != unix.AT_FDCWD || !keepInState) {
			problems = append(problems, b.dropDisplaced(home))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("cannot remove what was kept for an undo: %w", err)
	}
	return nil
}

func (b *batch) dropDisplaced(home spot) error {
	handle := b.openDisplaced(home)
	if handle == noHandle {
		return nil
	}
	names, err := spot{dir: handle, name: "."}.names(0)
	errs := make([]error, len(names))
	parallel.Each(len(names), func(i int) { errs[i] = spot{dir: handle, name: names[i]}.clear() })
	if err = cmp.Or(err, cmp.Or(errs...), home.remove(Directory)); err != nil || home.dir == unix.AT_FDCWD {
		return err
	}
	// Otherwise a power cut could bring the folder back, and no later run would know its name.
	return syncFolder(home.dir, false)
}
