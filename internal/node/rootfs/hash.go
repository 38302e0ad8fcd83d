package rootfs

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
)

// inode names a file.
type inode struct{ device, number uint64 }

// version changes whenever a file does: no program can set a ctime.
type version struct{ size, mtime, ctime int64 }

// fileHash is what was learned by reading one version of a file.
type fileHash struct {
	version
	digest content.Digest
	// bare means that it has no extended attributes.
	bare bool
	// idle counts the saves since it was last of use.
	idle uint8
}

func fingerprint(stat *unix.Stat_t) (inode, version) {
	return inode{stat.Dev, stat.Ino}, version{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}
}

// HashLocal returns the digest and size of a regular file of this machine, in the
// root or not, following symlinks. An unchanged file costs one stat.
func (f *FS) HashLocal(ctx context.Context, hostPath string) (content.Digest, int64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(hostPath, &stat); err != nil {
		return "", 0, failure("read", hostPath, err)
	}
	if found := typeOf(&stat); found != File {
		return "", 0, failure("read", hostPath, errors.New("it is "+found.Noun()+", not a file"))
	}
	if known, ok := f.cached(&stat); ok {
		return known.digest, known.size, nil
	}
	target, err := filepath.EvalSymlinks(hostPath)
	if err != nil {
		return "", 0, failure("read", hostPath, err)
	}
	known, err := f.hash(ctx, spot{dir: unix.AT_FDCWD, name: target}, &stat)
	return known.digest, known.size, failure("read", hostPath, err)
}

func (f *FS) cached(stat *unix.Stat_t) (fileHash, bool) {
	id, now := fingerprint(stat)
	return f.cache().get(id, now)
}

// hash reads the very file that stat is of.
func (f *FS) hash(ctx context.Context, at spot, stat *unix.Stat_t) (fileHash, error) {
	began := fileClock()
	file, err := at.openSame(unix.O_RDONLY, stat)
	if err != nil {
		return fileHash{}, err
	}
	defer file.Close()
	id, before := fingerprint(stat)
	known, fd := fileHash{version: before}, int(file.Fd())
	if known.digest, known.size, err = content.SumReader(content.Cancellable(ctx, file)); err != nil {
		return fileHash{}, err
	}
	listed, err := unix.Flistxattr(fd, nil)
	known.bare = err == nil && listed == 0 || errors.Is(err, unix.ENOTSUP)
	var after unix.Stat_t
	if unix.Fstat(fd, &after) == nil && before.agedBy(began) && f.cache().keepsTime(id.device, fd) {
		if sameID, same := fingerprint(&after); sameID == id && same == known.version {
			f.cache().put(id, known)
		}
	}
	return known, nil
}

// fileClock is the clock that the kernel stamps files with. It ticks every few milliseconds.
func fileClock() int64 {
	var now unix.Timespec
	// On failure nothing counts as aged.
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return now.Nano()
}

// agedBy reports whether any change after now must give another ctime. Two
// changes within one tick share theirs, so a hash taken between them would last.
func (v version) agedBy(now int64) bool {
	if v.ctime%int64(time.Second) == 0 {
		// The filesystem may keep whole seconds only.
		return v.ctime+int64(time.Second) <= now
	}
	return v.ctime < now
}

// hasTrueCtime is false of filesystems whose files change unstamped or by another
// machine's clock, such as procfs, FAT, FUSE and NFS.
func hasTrueCtime(handle int) bool {
	const zfsMagic = 0x2fc12fc1
	var stat unix.Statfs_t
	if unix.Fstatfs(handle, &stat) != nil {
		return false
	}
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}
