package rootfs

import (
	"errors"
	"slices"

	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
)

// inspect sees what is at a job's place now, and refuses a write that would destroy what cannot be brought back.
func (b *batch) inspect(j *job) (err error) {
	if j.name != "." {
		if err := b.tempOf(j).clear(); err != nil {
			return err
		}
	}
	j.now, err = b.look(b.run.Interrupt, j.spot(), b.hostPath(j.path()), func(size int64) reading {
		switch {
		case j.To.LeavesContent():
			return skipContent
		case size > largeFile && b.cannotStore(size):
			return readIfCached
		}
		return readContent
	})
	if j.To.Digest == effect.Unread {
		j.To.Digest = ""
	}
	switch {
	case err != nil || !j.changes():
		return err
	case j.Expect.Absent && j.now.Exists(), j.Expect.Digest != "" && j.Expect.Digest != j.now.Digest:
		return ErrUnexpected
	case j.now.Digest == effect.Unread:
		return ErrTooLarge
	case j.now.Type == Special || j.To.Type == Special:
		return errors.New("a device, pipe or socket cannot be made, changed or removed")
	case j.now.Type == Directory && j.To.Type != Directory:
		return checkEmpty(j.spot())
	}
	b.offer(j.now.Entry, j.path())
	return nil
}

func checkEmpty(dir spot) error {
	names, err := dir.names(1)
	switch {
	case isMissing(err):
		return errMoved
	case len(names) > 0:
		return ErrNotEmpty
	}
	return err
}

// changes reports whether the job has anything to write.
func (j *job) changes() bool {
	switch {
	case j.At == "":
		return !j.now.Same(j.To)
	case j.To.LeavesContent() && j.now.Type != File:
		// Only a mode or an owner is to be restored, and the file that had them is gone.
		return false
	}
	return !j.now.Identical(j.To)
}

// keepsInode reports whether the change is made in the file or folder that is there.
func (j *job) keepsInode() bool {
	return j.now.Type == j.To.Type && j.To.Type != Symlink && (j.InPlace || j.To.Digest == "" || j.To.Digest == j.now.Digest)
}

// describe returns the effect that a job is about to have.
func (b *batch) describe(j *job) effect.Effect {
	e := effect.Effect{Place: j.place, Before: j.now.Entry, After: j.To, InPlace: j.InPlace, Shared: j.Shared, Amends: j.Amends, Private: j.folder.private, Task: j.Task}
	if via := bytename.Escape(j.Path); via != string(j.place) {
		e.Via = via
	}
	if j.now.Type != File && j.To.LeavesContent() {
		e.After.Digest = b.host.Content.Add(nil)
	}
	return e
}

// record stores what the jobs are about to replace, and then puts their effects in the undo log.
func (b *batch) record(jobs []*job) {
	if b.run.Log == nil {
		return
	}
	changing, effects := make([]*job, 0, len(jobs)), make([]effect.Effect, 0, len(jobs))
	for _, j := range jobs {
		if j.err == nil && j.changes() {
			changing, effects = append(changing, j), append(effects, b.describe(j))
		}
	}
	if b.store(effects...) != nil {
		// Find out whose content it is, so that the others can go on.
		for i := range slices.Backward(changing) {
			if changing[i].err = b.storeAlone(&effects[i]); changing[i].err != nil {
				changing, effects = slices.Delete(changing, i, i+1), slices.Delete(effects, i, i+1)
			}
		}
	}
	if len(effects) == 0 {
		return
	}
	first, err := b.run.Log.Record(effects)
	for i, j := range changing {
		if j.err = err; err == nil {
			j.effect = first + i
		}
	}
}

func (b *batch) store(effects ...effect.Effect) error {
	var digests []content.Digest
	for i := range effects {
		digests = append(append(digests, effects[i].Before.Content()...), effects[i].After.Content()...)
	}
	return b.run.Log.Store(b.run.Interrupt, digests)
}

func (b *batch) storeAlone(e *effect.Effect) error {
	err := b.store(*e)
	if isOutOfSpace(err) && b.run.Undoing {
		// The failed run's own file may have inherited a label or an ACL. That must not keep a full disk from its undo.
		e.Before.Attrs = ""
		err = b.store(*e)
	}
	if fetch, ok := errors.AsType[*content.FetchError](err); ok && fetch.Digest == e.Before.Digest {
		if _, changed := errors.AsType[*content.MismatchError](err); changed || isMissing(err) {
			return errMoved
		}
	}
	return err
}
