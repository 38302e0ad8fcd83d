package rootfs

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Whoever can write in a folder decides what its names lead to. The rules here keep
// such a user from aiming root's writes at files that are not theirs.

// ErrHardLinked refuses a file that a user may have linked in from anywhere on the filesystem.
var ErrHardLinked = errors.New("it has further hard links, and another user can write in its folder; remove the file or the other links")

func (f *FS) trusts(uid uint32) bool { return uid == 0 || uid == f.self }

// sharedWriters returns the mode bits by which users other than its owner can write in a folder.
func (f *FS) sharedWriters(dir *unix.Stat_t) uint32 {
	if dir.Gid == 0 || f.self != 0 {
		// Root's group is root's. An ordinary user's folders often have a group of that user alone.
		return dir.Mode & unix.S_IWOTH
	}
	return dir.Mode & (unix.S_IWGRP | unix.S_IWOTH)
}

// isShared reports whether another user can write in a folder.
func (f *FS) isShared(dir *folder) bool {
	return dir.exists() && (!f.trusts(dir.stat.Uid) || f.sharedWriters(&dir.stat) != 0)
}

// mayFollow allows a symlink that a user controls only if it leads to a folder that they control too.
// The folder must exist: otherwise nodectl would create it for them.
func (f *FS) mayFollow(link *folder, linkOwner uint32, target *folder) error {
	holder := &link.parent.stat
	ownedBy := func(uid uint32) bool { return target.exists() && target.stat.Uid == uid }
	const cure = "name the real path, or remove the link"
	switch writers := f.sharedWriters(holder); {
	case !f.trusts(holder.Uid) && !ownedBy(holder.Uid):
		return fmt.Errorf("the symlink %s is in a folder of user %d, and does not lead to a folder of theirs; %s", link.path, holder.Uid, cure)
	case !f.trusts(linkOwner) && !ownedBy(linkOwner) && (writers != 0 || !f.host.Offline):
		return fmt.Errorf("the symlink %s belongs to user %d, and what it leads to does not; name the real path, or give the link to root", link.path, linkOwner)
	case f.trusts(linkOwner) && writers != 0 && holder.Mode&unix.S_ISVTX == 0 && !writableAlike(holder, target):
		// Without the sticky bit, they can move root's own links about.
		return fmt.Errorf("the symlink %s is in a folder that other users can write in, and leads to one that they cannot; %s", link.path, cure)
	}
	return nil
}

// writableAlike reports whether all who share a folder can write in target too.
func writableAlike(shared *unix.Stat_t, target *folder) bool {
	switch {
	case !target.exists():
		return false
	case target.stat.Mode&unix.S_IWOTH != 0:
		return true
	}
	return shared.Mode&unix.S_IWOTH == 0 && target.stat.Gid == shared.Gid && target.stat.Mode&unix.S_IWGRP != 0
}

// isHardLinked reports whether a file in a shared folder has names elsewhere too.
func (f *FS) isHardLinked(dir *folder, file *unix.Stat_t) bool {
	return typeOf(file) == File && file.Nlink > 1 && f.isShared(dir)
}

// checkSoleLink makes sure that an open file in a shared folder has that one name.
//
// Its link count is not enough, since a user can link a file in, wait for the open, and unlink it.
// Linking and unlinking both move the ctime. So if that stands still while the name is looked up
// again, the name and the count are of the same moment.
func (f *FS) checkSoleLink(at site, file int) error {
	if !f.isShared(at.folder) {
		return nil
	}
	const tries = 200
	for range tries {
		var first, last unix.Stat_t
		now := fileClock()
		err := unix.Fstat(file, &first)
		named, namedErr := at.spot().stat()
		if err := errors.Join(err, namedErr, unix.Fstat(file, &last)); err != nil {
			return err
		}
		_, current := fingerprint(&first)
		switch {
		case typeOf(&first) != File:
			return nil
		case first.Nlink > 1 || last.Nlink > 1:
			return ErrHardLinked
		case !sameInode(&first, &named):
			return errMoved
		case !f.trusts(first.Uid) && first.Uid == at.folder.stat.Uid:
			// It is the user's own file, wherever else it may have been.
			return nil
		case first.Ctim == last.Ctim && current.agedBy(now):
			return nil
		}
		time.Sleep(6 * time.Millisecond)
	}
	return errMoved
}
