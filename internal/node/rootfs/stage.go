package rootfs

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
)

// tempSuffix is one that no program's pattern for configuration files matches.
const tempSuffix = ".nodectl-tmp"

// tempName is the same all through a run, so that a resume or an undo finds what a crash left.
func tempName(name, token string) string {
	suffix := tempSuffix
	if token != "" {
		suffix = "." + token + tempSuffix
	}
	if 1+len(name)+len(suffix) > unix.NAME_MAX {
		name = string(content.Sum([]byte(name)))
	}
	return "." + name + suffix
}

func (b *batch) tempOf(j *job) spot { return j.folder.spot(tempName(j.name, b.run.Token)) }

// WithStaged shows inspect a file as Apply would write it, beside its path, and then removes it.
func (f *FS) WithStaged(ctx context.Context, write Write, inspect func(hostPath string) error) error {
	b := f.newBatch(ctx)
	defer b.close()
	write.Expect = Expectation{}
	j := &job{Write: write}
	j.err = b.locate(j)
	jobs := []*job{j}
	defer b.openFolders(jobs).close()
	each(jobs, b.beginStaging)
	b.findLabels(ctx, jobs)
	each(jobs, func(j *job) error { return b.stage(ctx, j, false) })
	err := j.failure()
	if err == nil {
		crash.Point("file staged for validation")
		err = inspect(b.hostPath(path.Join(j.folder.path, j.staged.name)))
	}
	if j.staged != nil {
		err = cmp.Or(err, failure("remove the staged copy of", j.Path, j.staged.clear()))
	}
	return err
}

// beginStaging notes in the undo log where a crash may leave a temporary file.
func (b *batch) beginStaging(j *job) (err error) {
	if b.run.Log != nil {
		if _, err := b.run.Log.Record([]effect.Effect{{Place: j.place, Staging: true, Task: j.Task}}); err != nil {
			return err
		}
	}
	j.now, err = b.look(b.run.Interrupt, j.spot(), b.hostPath(j.path()), func(int64) reading { return skipContent })
	return cmp.Or(err, b.tempOf(j).clear())
}

// ClearStaged removes what a crash during WithStaged left beside some places.
func (f *FS) ClearStaged(ctx context.Context, places []effect.Place) {
	b := f.newBatch(ctx)
	defer b.close()
	for _, place := range places {
		// A temporary file that cannot be removed harms nothing.
		if at, err := b.reach(place); err == nil && b.tempOf(&job{site: at}).clear() == nil && at.folder.exists() {
			_ = syncFolder(at.folder.handle, false)
		}
	}
}

// prepare stages what is to be renamed into place, and does what needs no rename.
func (b *batch) prepare(ctx context.Context, j *job, bulk bool) error {
	switch {
	case !j.To.Exists():
		return nil
	case j.keepsInode() && j.To.Type != Special:
		// It may be a mount of its own, which syncing its folder's filesystem would miss.
		return b.adjust(ctx, j, !bulk || j.now.stat.Dev != j.folder.stat.Dev)
	case !j.changes() || b.takeBack(j):
		return nil
	}
	return b.stage(ctx, j, !bulk)
}

// stage builds the entry, whole, under its temporary name.
func (b *batch) stage(ctx context.Context, j *job, sync bool) error {
	wanted, err := b.wantedAttrs(ctx, j)
	if err != nil {
		return err
	}
	if wanted[labelAttr] == nil && j.label != "" {
		wanted[labelAttr] = []byte(j.label + "\x00")
	}
	j.staged = new(b.tempOf(j))
	if j.To.Type == Symlink {
		return b.stageLink(*j.staged, j.To, wanted)
	}
	file, err := b.create(*j.staged, j.To.Type)
	if err != nil {
		return err
	}
	fd := int(file.Fd())
	if j.now.Type == j.To.Type || j.To.Attrs != "" || j.At != "" {
		// An inherited ACL could open the path to users who had no access. Mostly there is none.
		_, _ = unix.Fremovexattr(fd, accessACL), unix.Fremovexattr(fd, defaultACL)
	}
	if _, err = b.copyContent(ctx, file, j.To.Digest); err == nil {
		err = b.setMetadata(fd, j.To, wanted)
	}
	if err == nil && sync {
		err = flush(fd, false)
	}
	return cmp.Or(err, unix.Fstat(fd, &j.written), file.Close())
}

// create makes a new file or folder, and opens it.
func (b *batch) create(at spot, of Type) (*os.File, error) {
	if of == File {
		return at.open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
	}
	if err := unix.Mkdirat(at.dir, at.name, 0o700); err != nil {
		return nil, err
	}
	dir, err := at.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	// Between the two calls, a user could have put another folder there.
	if err := checkEmpty(spot{dir: int(dir.Fd()), name: "."}); err != nil {
		_ = dir.Close()
		return nil, errMoved
	}
	return dir, nil
}

// stageLink sets the owner through a handle: by its name, the link could be swapped for a hard link to any file.
func (b *batch) stageLink(at spot, to Entry, wanted attrs) error {
	if err := unix.Symlinkat(bytename.Unescape(to.Target), at.dir, at.name); err != nil {
		return err
	}
	handle, err := at.handle(unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(handle) //nolint:errcheck // No data was written through it.
	var stat unix.Stat_t
	target, err := spot{dir: handle}.readlink()
	if err != nil || unix.Fstat(handle, &stat) != nil || stat.Nlink != 1 || bytename.Escape(target) != to.Target {
		return errMoved
	}
	return b.setLinkMetadata(handle, to, wanted)
}

func (f *FS) copyContent(ctx context.Context, to io.Writer, digest content.Digest) (int64, error) {
	if digest == "" {
		return 0, nil
	}
	if file, ok := to.(*os.File); ok {
		return f.host.Content.CopyTo(ctx, file, digest)
	}
	from, err := f.host.Content.Open(ctx, digest)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	return content.Copy(to, from)
}

// adjust brings a file or folder to its entry in the inode that it has.
func (b *batch) adjust(ctx context.Context, j *job, sync bool) error {
	rewrite, flags := j.To.Digest != "" && j.To.Digest != j.now.Digest, unix.O_RDONLY
	if rewrite {
		flags = unix.O_WRONLY
	}
	file, err := j.spot().openSame(flags, &j.now.stat)
	if err != nil {
		return err
	}
	defer file.Close()
	if j.changes() {
		if err := b.changeInode(ctx, file, j, rewrite); err != nil {
			return err
		}
	}
	if !sync {
		return nil
	}
	return flush(int(file.Fd()), false)
}

func (b *batch) changeInode(ctx context.Context, file *os.File, j *job, rewrite bool) error {
	fd := int(file.Fd())
	wanted, err := b.wantedAttrs(ctx, j)
	if err = cmp.Or(err, b.checkSoleLink(j.site, fd)); err != nil {
		return err
	}
	if rewrite {
		if err := b.overwrite(ctx, file, j); err != nil {
			return err
		}
	}
	j.begun = true
	if j.At != "" {
		if err := b.removeOtherAttrs(fd, wanted); err != nil {
			return err
		}
	}
	return b.setMetadata(fd, j.To, wanted)
}

// overwrite touches the old bytes only once the new ones are known to be sound and to fit.
func (b *batch) overwrite(ctx context.Context, file *os.File, j *job) error {
	size, err := b.copyContent(ctx, io.Discard, j.To.Digest)
	if err != nil {
		return err
	}
	fd := int(file.Fd())
	if err := j.checkUnchanged(); err != nil {
		return err
	}
	b.freePadding(j)
	if err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, size); isOutOfSpace(err) {
		return err
	}
	if err := b.keepPadding(j, j.now.stat.Size-size); err != nil {
		return err
	}
	j.begun = true
	// Those who are to lose access lose it before the new content arrives.
	if narrow := j.now.Mode & j.To.Mode; narrow != j.now.Mode {
		if err := unix.Fchmod(fd, narrow); err != nil {
			return err
		}
	}
	if _, err := b.copyContent(ctx, file, j.To.Digest); err != nil {
		return err
	}
	crash.Point("file overwritten")
	return file.Truncate(size)
}
