package rootfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/crash"
)

// commit puts a staged entry in place, or removes what is to go.
//
// The undo log has what inspect saw. So nothing is ever renamed over or unlinked directly:
// it is first moved aside, and given up only once it is known to be what inspect saw.
func (b *batch) commit(j *job) error {
	var err error
	switch {
	case j.To.Exists() && j.staged == nil, !j.To.Exists() && !j.now.Exists():
		return nil
	case !j.now.Exists():
		err = b.insert(j)
	default:
		err = b.displace(j)
	}
	switch {
	case err == nil:
		j.recognisePlaced()
	case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EEXIST):
		return ErrNotEmpty
	case errors.Is(err, unix.EBUSY) && j.now.Type == File && j.To.Type == File:
		return fmt.Errorf("%w, which a rename cannot replace; set `inPlace: true` to write into it", ErrMountPoint)
	case errors.Is(err, unix.EBUSY):
		return ErrMountPoint
	}
	return err
}

// lacksRenameFlags is true where a filesystem, such as NFS, knows only the plain rename.
func lacksRenameFlags(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EOPNOTSUPP)
}

// insert puts a staged entry where there was nothing.
func (b *batch) insert(j *job) error {
	err := j.staged.rename(j.spot(), unix.RENAME_NOREPLACE)
	if lacksRenameFlags(err) {
		if err = j.checkUnchanged(); err == nil {
			err = j.staged.rename(j.spot(), 0)
		}
	}
	if errors.Is(err, unix.EEXIST) {
		return errMoved
	}
	if err == nil {
		j.begun, j.staged = true, nil
	}
	return err
}

// displace takes away what is there, and puts the staged entry, if any, in its place.
func (b *batch) displace(j *job) error {
	keep, err := b.displacedSpot(j)
	if err != nil {
		return err
	}
	if err := j.checkUnchanged(); err != nil {
		return err
	}
	aside, flags, backFlags := b.tempOf(j), uint(unix.RENAME_NOREPLACE), uint(unix.RENAME_NOREPLACE)
	if j.staged != nil {
		aside, flags, backFlags = *j.staged, unix.RENAME_EXCHANGE, unix.RENAME_EXCHANGE
	}
	// In this order, the last that a watcher of the folder hears of the path is that it has arrived.
	err = j.spot().rename(aside, flags)
	switch {
	case isMissing(err):
		return errMoved
	case lacksRenameFlags(err), errors.Is(err, unix.EXDEV), isOutOfSpace(err) && b.run.Undoing:
		// overlayfs cannot rename a folder of a lower layer, and a full disk must not stop an undo.
		return j.replaceDirectly()
	case err != nil:
		return err
	}
	crash.Point("path displaced")
	kept := false
	if err = j.checkDisplaced(aside); err == nil && keep != nil {
		keepErr := aside.rename(*keep, 0)
		if kept = keepErr == nil; isOutOfSpace(keepErr) {
			// Without the old inode, an undo would need room that is not there.
			err = keepErr
		}
	}
	if err != nil {
		if back := aside.rename(j.spot(), backFlags); back != nil {
			j.begun, j.staged = true, nil
			return fmt.Errorf("its replacement had to stop, and what was there is now %s in its folder: %w", aside.name, back)
		}
		return err
	}
	j.begun, j.staged = true, nil
	if kept {
		return nil
	}
	return aside.remove(j.now.Type)
}

func (j *job) replaceDirectly() error {
	// A plain rename cannot turn a folder into anything else, nor the other way round.
	if j.staged == nil || j.now.Type == Directory || j.To.Type == Directory {
		if err := j.spot().remove(j.now.Type); err != nil {
			return err
		}
		j.begun = true
		crash.Point("path removed")
	}
	if j.staged == nil {
		return nil
	}
	err := j.staged.rename(j.spot(), 0)
	if err == nil {
		j.begun, j.staged = true, nil
	}
	return err
}

// checkUnchanged makes sure that the place still holds what inspect saw.
func (j *job) checkUnchanged() error {
	now, err := j.spot().stat()
	if err != nil {
		return err
	}
	// The ctime of a file with other names also moves when the batch replaces one of those.
	sameCtime := now.Ctim == j.now.stat.Ctim || j.now.stat.Nlink > 1
	if !sameVersion(&now, &j.now.stat) || !sameCtime {
		return errMoved
	}
	return nil
}

// checkDisplaced makes sure that what was moved aside is what inspect saw. The rename itself has moved its ctime.
func (j *job) checkDisplaced(aside spot) error {
	now, err := aside.stat()
	switch {
	case err != nil:
		return err
	case !sameVersion(&now, &j.now.stat):
		return errMoved
	case j.now.Type == Directory:
		return checkEmpty(aside)
	}
	return nil
}

func sameVersion(a, b *unix.Stat_t) bool {
	sameContent := typeOf(a) != File || a.Size == b.Size && a.Mtim == b.Mtim
	return sameInode(a, b) && sameContent && a.Mode == b.Mode && a.Uid == b.Uid && a.Gid == b.Gid
}

// recognisePlaced finds out, just after its rename, whether a file is certain to hold what was staged.
// It is if it was written in an earlier tick than it was renamed in: any write since, even one that
// shares the rename's ctime, has then moved its mtime.
func (j *job) recognisePlaced() {
	if j.To.Type != File || j.To.Digest == "" {
		return
	}
	stagedID, staged := fingerprint(&j.written)
	var err error
	j.written, err = j.spot().stat()
	id, now := fingerprint(&j.written)
	j.isKnown = err == nil && id == stagedID && now.size == staged.size && now.mtime == staged.mtime && staged.agedBy(now.ctime)
}

// noteWritten spares the next run reading a file that this one wrote.
func (b *batch) noteWritten(j *job) {
	if id, placed := fingerprint(&j.written); j.isKnown && b.cache().keepsTime(id.device, j.folder.handle) {
		listed, err := unix.Llistxattr(attrsPath(j.spot(), b.hostPath(j.path())), nil)
		b.cache().putWritten(id, fileHash{version: placed, digest: j.To.Digest, bare: err == nil && listed == 0})
	}
}
