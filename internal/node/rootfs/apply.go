package rootfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/crash"
)

// fewWrites are synced one by one. For more, syncing their filesystem twice is
// quicker, though that waits for other programs' data too.
const fewWrites = 16

// The reasons why a path cannot be replaced or removed.
var (
	ErrNotEmpty   = errors.New("the folder is not empty")
	ErrMountPoint = errors.New("it is a mount point")
)

// Write asks for a path to be made to match an entry.
type Write struct {
	Path string
	To   Entry
	// InPlace writes into an existing file's inode, which is not atomic.
	InPlace bool
	// Group, if set, ties writes together: none is renamed into place unless all could be staged.
	Group string
}

// job is a write under way.
type job struct {
	Write
	place string
	// device is that of its folder.
	device uint64
	// now is what was there.
	now  Entry
	stat unix.Stat_t
	// label is what SELinux's policy says of a new path.
	label string
	// staged means that the temporary name is in use, and stagedAs is a staged file as it was closed.
	staged   bool
	stagedAs unix.Stat_t
	err      error
}

// Apply makes each path match its entry, whatever is there now, and answers in
// the order asked. Each path changes atomically, in that order, and what succeeds
// is durable, even if it was already so. Missing parents are created. A folder is
// removed or replaced only if it is empty. No path may lie under another of the batch.
func (f *FS) Apply(ctx context.Context, writes []Write) []error {
	jobs := f.newJobs(writes)
	folders := openFolders(jobs)
	each(jobs, f.inspect)
	f.findLabels(ctx, jobs)
	bulk := len(jobs) > fewWrites
	each(jobs, func(j *job) error { return f.prepare(ctx, j, bulk) })
	if bulk {
		folders.sync(true)
	}
	crash.Point("files staged")
	failGroups(jobs)
	for _, j := range jobs {
		if j.err == nil {
			j.err = f.commit(j)
			crash.Point("file in place")
		}
		if j.err != nil && j.staged {
			j.err = cmp.Or(j.err, removeTemp(j.place))
		}
	}
	folders.sync(bulk)
	folders.close()
	errs := make([]error, len(jobs))
	for i, j := range jobs {
		errs[i] = j.failure()
	}
	return errs
}

func (f *FS) newJobs(writes []Write) []*job {
	jobs, resolve := make([]*job, len(writes)), f.resolver()
	byPlace := make(map[string]*job, len(writes))
	for i, write := range writes {
		j := &job{Write: write}
		jobs[i] = j
		j.place, j.err = resolve(write.Path)
		switch first := byPlace[j.place]; {
		case j.err != nil:
		case filepath.Clean(write.Path) == "/" && write.To.Type != Directory:
			j.err = errors.New("the root must stay a folder")
		case first == nil:
			byPlace[j.place] = j
		case first.To.Same(j.To):
			j.err = &twin{first}
		default:
			j.err = fmt.Errorf("it is the same path as %s", first.Path)
		}
	}
	return jobs
}

// twin stands for the result of another job, which does the same to the same place.
type twin struct{ of *job }

func (t *twin) Error() string { return "it is written as " + t.of.Path }

func (j *job) failure() error {
	if same, ok := errors.AsType[*twin](j.err); ok {
		return same.of.failure()
	}
	if j.To.Exists() {
		return failure("write", j.Path, j.err)
	}
	return failure("remove", j.Path, j.err)
}

// each takes the jobs that have not failed one step further.
func each(jobs []*job, step func(*job) error) {
	inParallel(len(jobs), func(i int) {
		if j := jobs[i]; j.err == nil {
			j.err = step(j)
		}
	})
}

func failGroups(jobs []*job) {
	failed := map[string]error{}
	for _, j := range jobs {
		if j.Group != "" && failed[j.Group] == nil {
			failed[j.Group] = j.failure()
		}
	}
	for _, j := range jobs {
		j.err = cmp.Or(j.err, failed[j.Group])
	}
}

// inspect sees what is there, and clears away what a crash left.
func (f *FS) inspect(j *job) (err error) {
	if j.now, j.stat, err = f.look(j.place, j.To.Digest == ""); err != nil || filepath.Clean(j.Path) == "/" {
		return err
	}
	return removeTemp(j.place)
}

// prepare stages what is to be renamed into place, and does what needs no rename.
func (f *FS) prepare(ctx context.Context, j *job, bulk bool) error {
	sameType := j.now.Type == j.To.Type
	switch {
	case !j.To.Exists(), sameType && (j.To.Type == Symlink || j.To.Type == Special) && j.now.Same(j.To):
		return nil
	case j.To.Type == Special:
		return errors.New("a device, pipe or socket cannot be made or changed")
	case sameType && j.To.Type != Symlink && (j.InPlace || j.To.Digest == "" || j.To.Digest == j.now.Digest):
		// It may be a mount of its own, which syncing its folder's filesystem would miss.
		return f.adjust(ctx, j, !bulk || j.stat.Dev != j.device)
	}
	return f.stage(ctx, j, !bulk)
}

func (f *FS) commit(j *job) error {
	if j.To.Exists() && !j.staged {
		return nil
	}
	var err error
	// A rename cannot turn a folder into anything else, nor the other way round.
	if j.now.Exists() && (!j.To.Exists() || j.now.Type == Directory || j.To.Type == Directory) {
		err = remove(j.place, j.now.Type)
		crash.Point("path removed")
	}
	if err == nil && j.staged {
		err = unix.Rename(tempPlace(j.place), j.place)
	}
	switch {
	case err == nil:
		f.noteWritten(j)
	case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EEXIST):
		return ErrNotEmpty
	case errors.Is(err, unix.EBUSY) && j.now.Type == File && j.To.Type == File:
		return fmt.Errorf("%w, which a rename cannot replace; set `inPlace: true` to write into it", ErrMountPoint)
	case errors.Is(err, unix.EBUSY):
		return ErrMountPoint
	}
	return err
}

func remove(place string, of Type) error {
	call := unix.Unlink
	if of == Directory {
		call = unix.Rmdir
	}
	if err := call(place); !isMissing(err) {
		return err
	}
	return nil
}

// noteWritten spares the next run reading a file that this one wrote. That is safe
// if it was written in an earlier tick than it was renamed in: any write since,
// even one that shares the rename's ctime, has then moved its mtime.
func (f *FS) noteWritten(j *job) {
	if j.To.Type != File || j.To.Digest == "" {
		return
	}
	stat, err := lstat(j.place)
	id, now := fingerprint(&stat)
	stagedID, staged := fingerprint(&j.stagedAs)
	if err == nil && id == stagedID && now.size == staged.size && now.mtime == staged.mtime &&
		staged.settledBy(now.ctime) && f.cache().keepsTime(id.device, j.place) {
		listed, err := unix.Llistxattr(j.place, nil)
		f.cache().putWritten(id, fileHash{version: now, digest: j.To.Digest, bare: err == nil && listed == 0})
	}
}
