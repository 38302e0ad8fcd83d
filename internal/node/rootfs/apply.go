package rootfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
	"nodectl/internal/storage/parallel"
)

// fewWrites are synced one by one. For more, syncing their filesystem twice is
// quicker, though that waits for other programs' data too.
const fewWrites = 16

// rounds is how often a write starts over because somebody else changed its path.
const rounds = 3

// The reasons why a path is not replaced or removed.
var (
	ErrNotEmpty   = errors.New("the folder is not empty")
	ErrMountPoint = errors.New("it is a mount point")
	ErrUnexpected = errors.New("it has changed since it was planned")
	ErrInUse      = errors.New("it keeps changing, so it cannot be stored and is left in place; stop what writes to it")
)

// Write asks for a path, or a place, to be made to match an entry.
type Write struct {
	Path string
	// At, if set, is the place to restore, and Path only names it. Such a write follows no
	// symlink, creates no folder above the place, and leaves exactly the attributes of To.
	At effect.Place
	To Entry
	// InPlace writes into an existing file's inode, which is not atomic.
	InPlace bool
	// Shared means that the write changes only a part of the file, which its kind takes back itself.
	Shared bool
	// Amends means that the write was worked out from what it replaces, though no task's state names that.
	Amends bool
	// Group, if set, ties writes together: none is renamed into place unless all could be staged.
	Group string
	// Task is who the undo log names for the write. The default is the context's.
	Task   string
	Expect Expectation
}

// Expectation is what a write must find, or else fail with ErrUnexpected. The zero value accepts anything.
type Expectation struct {
	// Place, if set, is where the path must lead.
	Place effect.Place
	// Absent means that nothing must be there but what the write would leave.
	Absent bool
	// Digest, if set, is what the file must hold, unless it holds what the write would leave.
	Digest content.Digest
}

// job is a write under way.
type job struct {
	Write
	site
	place effect.Place
	// now is what is there.
	now inspected
	// effect is its number in the undo log, or noEffect.
	effect int
	// begun means that the place itself may have changed.
	begun bool
	// label is what SELinux's policy says of a new path.
	label string
	// staged is where the new entry waits.
	staged *spot
	// written is how the new file was when it was closed, and later when it had been renamed.
	written unix.Stat_t
	// isKnown means that this version of the file is certain to hold the content of To.
	isKnown bool
	err     error
}

const noEffect = -1

// batch is one call of Apply or Restore.
type batch struct {
	*FS
	*walker
	run effect.Run
	// displaced are the folders that keep what is replaced, by mount.
	displaced     map[*mount]int
	displacedLock sync.Mutex
}

func (f *FS) newBatch(ctx context.Context) *batch {
	return &batch{FS: f, walker: f.newWalker(), run: effect.RunOf(ctx)}
}

func (b *batch) close() {
	b.walker.close()
	b.displaced = nil
}

// Apply makes each path match its entry, whatever is there now, and answers in
// the order asked. Each path changes atomically, in that order, and what succeeds
// is durable, even if it was already so. Missing parents are created. A folder is
// removed or replaced only if it is empty. No path may lie under another of the batch.
func (f *FS) Apply(ctx context.Context, writes []Write) []error {
	b := f.newBatch(ctx)
	defer b.close()
	return b.apply(ctx, writes)
}

// Restore is Apply for writes to places that may lie under each other. What is to go
// is removed children first, and then what is to be there is written parents first.
func (f *FS) Restore(ctx context.Context, writes []Write) []error {
	b := f.newBatch(ctx)
	defer b.close()
	levels := map[int][]int{}
	for i, write := range writes {
		_, path := write.At.Split()
		level := strings.Count(strings.TrimSuffix(path, "/"), "/")
		if !write.To.Exists() {
			level = -level
		}
		levels[level] = append(levels[level], i)
	}
	errs := make([]error, len(writes))
	for _, level := range slices.Sorted(maps.Keys(levels)) {
		some := make([]Write, len(levels[level]))
		for n, i := range levels[level] {
			some[n] = writes[i]
		}
		for n, err := range b.apply(ctx, some) {
			errs[levels[level][n]] = err
		}
	}
	return errs
}

// apply takes as many writes at a time as there are handles for their folders.
func (b *batch) apply(ctx context.Context, writes []Write) []error {
	all, byPlace := make([]job, len(writes)), make(map[effect.Place]*job, len(writes))
	var jobs []*job
	for i, write := range writes {
		if b.full() && (write.Group == "" || i == 0 || write.Group != writes[i-1].Group) {
			b.write(ctx, jobs)
			b.close()
			jobs = nil
		}
		j := &all[i]
		j.Write = write
		if j.err = b.locate(j); j.err == nil {
			j.err = claim(byPlace, j)
		}
		jobs = append(jobs, j)
	}
	b.write(ctx, jobs)
	errs := make([]error, len(all))
	for i := range all {
		errs[i] = all[i].failure()
	}
	return errs
}

func (b *batch) locate(j *job) (err error) {
	j.effect, j.Task = noEffect, cmp.Or(j.Task, j.Group, b.run.Task)
	if j.site, err = b.find(j.Path, j.At); err != nil {
		return err
	}
	if j.name == "." && j.To.Type != Directory {
		return errors.New("the root must stay a folder")
	}
	j.place, _, err = b.placeOf(j.site)
	if err == nil && j.Expect.Place != "" && j.Expect.Place != j.place {
		return ErrUnexpected
	}
	return err
}

// claim lets one job write each place.
func claim(byPlace map[effect.Place]*job, j *job) error {
	switch first := byPlace[j.place]; {
	case first == nil:
		byPlace[j.place] = j
		return nil
	case first.To.Same(j.To):
		return &twin{first}
	default:
		return fmt.Errorf("it is the same path as %s", first.Path)
	}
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

// write carries jobs out, and starts over with those whose path somebody else changed meanwhile.
func (b *batch) write(ctx context.Context, jobs []*job) {
	folders := b.openFolders(jobs)
	bulk := len(jobs) > fewWrites && syncfsReportsErrors()
	for round, left := 1, jobs; len(left) > 0; round++ {
		b.writeOnce(ctx, left, folders, bulk)
		left = slices.DeleteFunc(slices.Clone(left), func(j *job) bool { return !errors.Is(j.err, errMoved) })
		for _, j := range left {
			if j.err = nil; round == rounds {
				j.err = ErrInUse
			}
		}
	}
	// The cores have nothing else to do during the sync.
	var noting sync.WaitGroup
	noting.Go(func() { parallel.Each(len(jobs), func(i int) { b.noteWritten(jobs[i]) }) })
	folders.sync(bulk)
	noting.Wait()
	folders.close()
}

func (b *batch) writeOnce(ctx context.Context, jobs []*job, folders workFolders, bulk bool) {
	each(jobs, b.inspect)
	b.record(jobs)
	b.findLabels(ctx, jobs)
	each(jobs, func(j *job) error { return b.prepare(ctx, j, bulk) })
	if bulk {
		folders.sync(true)
	}
	crash.Point("files staged")
	failGroups(jobs)
	for _, j := range jobs {
		if j.err == nil {
			j.err = b.commit(j)
			crash.Point("file in place")
		}
		if j.err != nil {
			b.abandon(j)
		}
		if j.folder != nil {
			b.forget(j.folder, j.name)
		}
	}
}

// abandon clears away what a failed job has staged, and takes its effect out of the log if it changed nothing.
func (b *batch) abandon(j *job) {
	if j.staged != nil && j.staged.dir == j.folder.handle {
		// What stays behind is cleared by the next write, or the undo, of this run.
		if j.staged.clear() != nil {
			j.begun = true
		}
	}
	if j.effect != noEffect && !j.begun {
		b.run.Log.Cancel(j.effect)
	}
	j.staged, j.effect = nil, noEffect
}

// each takes the jobs that have not failed one step further.
func each(jobs []*job, step func(*job) error) {
	parallel.Each(len(jobs), func(i int) {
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
