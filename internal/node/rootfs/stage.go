package rootfs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
)

// tempSuffix is one that no program's pattern for configuration files takes in.
const tempSuffix = ".nodectl-tmp"

// tempPlace is always the same for a place, so that a retry or an undo finds what a crash left.
func tempPlace(place string) string {
	folder, name := filepath.Split(place)
	if len(name)+1+len(tempSuffix) > unix.NAME_MAX {
		name = string(content.Sum([]byte(name)))
	}
	return folder + "." + name + tempSuffix
}

// removeTemp looks first, since a read-only filesystem refuses to remove even what is not there.
func removeTemp(place string) error {
	temp := tempPlace(place)
	stat, err := lstat(temp)
	if err != nil || stat.Mode == 0 {
		return err
	}
	return remove(temp, typeOf(&stat))
}

// WithStaged shows inspect a file as Apply would write it, beside its path, and then removes it.
func (f *FS) WithStaged(ctx context.Context, write Write, inspect func(place string) error) error {
	jobs := f.newJobs([]Write{write})
	defer openFolders(jobs).close()
	each(jobs, f.inspect)
	f.findLabels(ctx, jobs)
	each(jobs, func(j *job) error { return f.stage(ctx, j, false) })
	j := jobs[0]
	err := j.failure()
	if err == nil {
		crash.Point("file staged for validation")
		err = inspect(tempPlace(j.place))
	}
	if j.staged {
		err = cmp.Or(err, failure("remove the staged copy of", j.Path, removeTemp(j.place)))
	}
	return err
}

// stage builds the entry, whole, under its temporary name.
func (f *FS) stage(ctx context.Context, j *job, sync bool) error {
	replaces := j.now.Type == j.To.Type
	var carried content.Digest
	if replaces {
		carried = j.now.Attrs
	}
	wanted, err := f.loadAttrs(ctx, j.To.Attrs, carried)
	if err != nil {
		return err
	}
	if wanted[labelAttr] == nil && j.label != "" {
		wanted[labelAttr] = []byte(j.label + "\x00")
	}
	temp := tempPlace(j.place)
	j.staged = true
	if j.To.Type == Symlink {
		if err := unix.Symlink(j.To.Target, temp); err != nil {
			return err
		}
		return f.dressLink(temp, j.To, wanted)
	}
	file, err := create(temp, j.To.Type)
	if err != nil {
		return err
	}
	fd := int(file.Fd())
	if replaces || j.To.Attrs != "" {
		// What the folder handed down could open the path to users who had no access. Mostly there is nothing.
		_, _ = unix.Fremovexattr(fd, accessACL), unix.Fremovexattr(fd, defaultACL)
	}
	if _, err = f.copyContent(ctx, file, j.To.Digest); err == nil {
		err = f.dress(fd, j.To, wanted)
	}
	if err == nil && sync {
		err = flush(fd, false)
	}
	return cmp.Or(err, unix.Fstat(fd, &j.stagedAs), file.Close())
}

func create(place string, of Type) (*os.File, error) {
	if of == File {
		return open(place, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	}
	if err := unix.Mkdir(place, 0o700); err != nil {
		return nil, err
	}
	return open(place, unix.O_RDONLY|unix.O_DIRECTORY)
}

func (f *FS) copyContent(ctx context.Context, to io.Writer, digest content.Digest) (int64, error) {
	if digest == "" {
		return 0, nil
	}
	from, err := f.host.Content.Open(ctx, digest)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	if file, ok := to.(*os.File); ok {
		return content.CopyToDisk(file, from)
	}
	return content.Copy(to, from)
}

// adjust brings a file or folder to its entry in the inode that it has.
func (f *FS) adjust(ctx context.Context, j *job, sync bool) error {
	rewrite, flags := j.To.Digest != "" && j.To.Digest != j.now.Digest, unix.O_RDONLY
	if rewrite {
		flags = unix.O_WRONLY
	}
	file, err := open(j.place, flags)
	if err != nil {
		return err
	}
	defer file.Close()
	if !j.now.Same(j.To) {
		wanted, err := f.loadAttrs(ctx, j.To.Attrs, j.now.Attrs)
		if err == nil && rewrite {
			err = f.overwrite(ctx, file, j)
		}
		if err == nil {
			err = f.dress(int(file.Fd()), j.To, wanted)
		}
		if err != nil {
			return err
		}
	}
	if !sync {
		return nil
	}
	return flush(int(file.Fd()), false)
}

// overwrite touches the old bytes only once the new ones are known to be sound and to fit.
func (f *FS) overwrite(ctx context.Context, file *os.File, j *job) error {
	size, err := f.copyContent(ctx, io.Discard, j.To.Digest)
	if err != nil {
		return err
	}
	fd := int(file.Fd())
	if err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, size); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return err
	}
	// Those who are to lose access lose it before the new content arrives.
	if narrow := j.now.Mode & j.To.Mode; narrow != j.now.Mode {
		if err := unix.Fchmod(fd, narrow); err != nil {
			return err
		}
	}
	if _, err := f.copyContent(ctx, file, j.To.Digest); err != nil {
		return err
	}
	crash.Point("file overwritten")
	return file.Truncate(size)
}
