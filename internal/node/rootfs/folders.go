package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/effect"
)

// ErrNoFolder means that a place cannot be restored because its folder is gone.
var ErrNoFolder = errors.New("its folder is gone")

// workFolder is where some of a batch's paths are.
type workFolder struct {
	*folder
	at   spot
	jobs []*job
	// unlocked means that the folder was read-only, and gets its mode back afterwards.
	unlocked bool
}

type workFolders []*workFolder

// openFolders makes the folders of jobs ready to be written in. It leaves out one that is missing and gets nothing.
func (b *batch) openFolders(jobs []*job) workFolders {
	var ready workFolders
	byFolder := map[*folder]*workFolder{}
	for _, j := range jobs {
		if j.err == nil && j.To.Exists() && !j.folder.exists() {
			j.err = b.provideFolder(j)
		}
	}
	for _, j := range jobs {
		if j.err != nil || !j.folder.exists() {
			continue
		}
		if byFolder[j.folder] == nil {
			byFolder[j.folder] = b.unlock(j.folder)
			ready = append(ready, byFolder[j.folder])
		}
		byFolder[j.folder].jobs = append(byFolder[j.folder].jobs, j)
	}
	return ready
}

func (b *batch) provideFolder(j *job) error {
	missing := j.folder.firstMissing()
	switch {
	case j.At == "":
		return b.makeFolder(j.folder, j.Task)
	case j.To.LeavesContent():
		return nil
	case missing.obstacle != Absent:
		return fmt.Errorf("%w: %s is now %s", ErrNoFolder, missing.path, missing.obstacle.Noun())
	}
	return ErrNoFolder
}

// makeFolder creates a folder and those above it, each as an effect of a task.
func (b *batch) makeFolder(dir *folder, task string) error {
	switch {
	case dir.exists():
		return nil
	case dir.obstacle != Absent:
		return unix.ENOTDIR
	case dir.parent == nil:
		return cmp.Or(os.MkdirAll(b.hostRoot, 0o755), b.open(dir))
	}
	if err := b.makeFolder(dir.parent, task); err != nil {
		return err
	}
	made := Entry{Type: Directory, Mode: 0o755}
	made.UID, made.GID = Self()
	if b.run.Log != nil {
		place, _, err := b.placeOf(site{folder: dir.parent, name: dir.name})
		if err == nil {
			_, err = b.run.Log.Record([]effect.Effect{{Place: place, After: made, Task: task}})
		}
		if err != nil {
			return err
		}
	}
	file, err := b.create(b.spotOf(dir), Directory)
	if err != nil {
		return err
	}
	defer file.Close()
	fd := int(file.Fd())
	if err := cmp.Or(unix.Fchmod(fd, made.Mode), flush(fd, false), syncFolder(dir.parent.handle, false), b.open(dir)); err != nil || dir.exists() {
		return err
	}
	return errMoved
}

// unlock opens a read-only folder up for a moment, if an ordinary user runs nodectl on it. Root writes in it as it is.
func (b *batch) unlock(dir *folder) *workFolder {
	work := &workFolder{folder: dir, at: b.spotOf(dir)}
	if b.self != 0 && dir.stat.Uid == b.self && unix.Fstat(dir.handle, &dir.stat) == nil && dir.stat.Mode&0o700 != 0o700 {
		work.unlocked = unix.Fchmodat(work.at.dir, work.at.name, dir.stat.Mode|0o700, 0) == nil
	}
	return work
}

func (d *workFolder) fail(err error) {
	for _, j := range d.jobs {
		j.err = cmp.Or(j.err, err)
	}
}

// sync makes the names in the folders durable or, with filesystems, all that is on those.
func (all workFolders) sync(filesystems bool) {
	synced := map[uint64]error{}
	for _, dir := range all {
		err, done := synced[dir.stat.Dev]
		if !done || !filesystems {
			err = syncFolder(dir.handle, filesystems)
			synced[dir.stat.Dev] = err
		}
		dir.fail(err)
	}
}

func (all workFolders) close() {
	for _, dir := range all {
		if dir.unlocked {
			dir.fail(cmp.Or(unix.Fchmodat(dir.at.dir, dir.at.name, dir.stat.Mode, 0), syncFolder(dir.handle, false)))
		}
	}
}

func syncFolder(handle int, filesystem bool) error {
	fd, err := spot{dir: handle, name: "."}.handle(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	return cmp.Or(flush(fd, filesystem), unix.Close(fd))
}

// syncfsReportsErrors is false before Linux 5.8, whose syncfs succeeds even if a write failed.
var syncfsReportsErrors = sync.OnceValue(func() bool {
	var system unix.Utsname
	return unix.Uname(&system) == nil && kernelIsAtLeast(unix.ByteSliceToString(system.Release[:]), 5, 8)
})

func kernelIsAtLeast(release string, major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(release, "%d.%d", &hasMajor, &hasMinor)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}
