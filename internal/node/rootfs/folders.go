package rootfs

import (
	"cmp"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// folder is where some of a batch's paths are.
type folder struct {
	place  string
	device uint64
	jobs   []*job
	// lockedMode, if not 0, is the mode to give back to a folder that its owner could not write in.
	lockedMode uint32
}

type folders []*folder

// openFolders makes the folders of jobs ready to be written in. One that is missing,
// and in which nothing is to be, is left out.
func openFolders(jobs []*job) folders {
	var all, ready folders
	byPlace := map[string]*folder{}
	for _, j := range jobs {
		if j.err != nil || filepath.Clean(j.Path) == "/" {
			continue
		}
		place := filepath.Dir(j.place)
		if byPlace[place] == nil {
			byPlace[place] = &folder{place: place}
			all = append(all, byPlace[place])
		}
		byPlace[place].jobs = append(byPlace[place].jobs, j)
	}
	for _, dir := range all {
		exists, err := dir.open()
		if dir.fail(err); exists {
			ready = append(ready, dir)
		}
	}
	return ready
}

func (d *folder) open() (exists bool, err error) {
	for _, j := range d.jobs {
		if j.To.Exists() {
			err = makeFolder(d.place)
			break
		}
	}
	stat, statErr := lstat(d.place)
	if err = cmp.Or(err, statErr); err != nil || typeOf(&stat) != Directory {
		return false, err
	}
	d.device = stat.Dev
	for _, j := range d.jobs {
		j.device = d.device
	}
	// Root writes in a read-only folder as it is. Its owner must open it up for a moment.
	if user := os.Geteuid(); user != 0 && int(stat.Uid) == user && stat.Mode&0o700 != 0o700 && unix.Chmod(d.place, stat.Mode|0o700) == nil {
		d.lockedMode = stat.Mode
	}
	return true, nil
}

func makeFolder(place string) error {
	if stat, err := lstat(place); err != nil || stat.Mode != 0 {
		return err
	}
	parent := filepath.Dir(place)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := unix.Mkdir(place, 0o755); err != nil {
		return err
	}
	// Mkdir obeys the umask.
	return cmp.Or(unix.Chmod(place, 0o755), syncFolder(place, false), syncFolder(parent, false))
}

func (d *folder) fail(err error) {
	for _, j := range d.jobs {
		j.err = cmp.Or(j.err, err)
	}
}

// sync makes the names in the folders durable or, with filesystems, all that is on those.
func (all folders) sync(filesystems bool) {
	synced := map[uint64]error{}
	for _, dir := range all {
		err, done := synced[dir.device]
		if !done || !filesystems {
			err = syncFolder(dir.place, filesystems)
			synced[dir.device] = err
		}
		dir.fail(err)
	}
}

func (all folders) close() {
	for _, dir := range all {
		if dir.lockedMode != 0 {
			dir.fail(cmp.Or(unix.Chmod(dir.place, dir.lockedMode), syncFolder(dir.place, false)))
		}
	}
}

func syncFolder(place string, filesystem bool) error {
	dir, err := open(place, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	return flush(int(dir.Fd()), filesystem)
}
