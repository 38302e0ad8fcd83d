package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// table is the kernel's list of mounts. Reading it touches no filesystem, so a dead server cannot hang it.
type table []*mountinfo.Info

func readTable(paths ...string) (table, error) {
	mounts, err := mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) { return !slices.Contains(paths, info.Mountpoint), false })
	if err != nil {
		return nil, fmt.Errorf("cannot read the mount table: %w", err)
	}
	return mounts, nil
}

func mountedAt(path string) (filesystem, error) {
	mounts, err := readTable(path)
	return mounts.at(path), err
}

// isArmed reports whether an automount point is at a path, with or without a filesystem above it.
func (t table) isArmed(path string) bool {
	return slices.ContainsFunc(t, func(info *mountinfo.Info) bool { return info.Mountpoint == path && info.FSType == autofs })
}

// at returns the topmost filesystem at a path. An automount point is not one.
func (t table) at(path string) filesystem {
	var f filesystem
	for _, info := range t {
		if info.Mountpoint == path && info.FSType != autofs {
			f = filesystem{Type: info.FSType, Source: sourceOf(info), Options: optionsOf(info)}
		}
	}
	if f.Type == bpf && !isBPF(path) {
		// It is hidden by a later mount above it.
		return filesystem{}
	}
	return f
}

// sourceOf names a loop device by its file, and a bind mount with the folder that it shows.
func sourceOf(info *mountinfo.Info) string {
	source := info.Source
	if strings.HasPrefix(source, "/dev/loop") {
		if file, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", info.Major, info.Minor)); err == nil {
			source = strings.TrimSuffix(string(file), "\n")
		}
	}
	if info.Root != "/" {
		source += "[" + info.Root + "]"
	}
	return source
}

// optionsOf joins the mount's options and its filesystem's, which begin with a ro or rw of their own.
func optionsOf(info *mountinfo.Info) string {
	access, data, _ := strings.Cut(info.VFSOptions, ",")
	options := info.Options
	if access == "ro" {
		options = "ro" + strings.TrimPrefix(strings.TrimPrefix(options, "ro"), "rw")
	}
	return strings.TrimSuffix(options+","+data, ",")
}

func isBPF(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && uint32(stat.Type) == unix.BPF_FS_MAGIC
}

// holdsPins reports whether a bpffs has, or may have, objects that would die with it.
func holdsPins(path string) bool {
	return filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		// The kernel puts two iterators in every bpffs.
		if err == nil && !entry.IsDir() && file != path+"/maps.debug" && file != path+"/progs.debug" {
			return fs.ErrExist
		}
		return err
	}) != nil
}

// privateNamespace returns an error if this process's mounts are not the node's.
func privateNamespace() error {
	ours, errOurs := os.Readlink("/proc/self/ns/mnt")
	theirs, errTheirs := os.Readlink("/proc/1/ns/mnt")
	// A user who may not read these may not mount either, and is only planning.
	if errOurs != nil || errTheirs != nil || ours == theirs {
		return nil
	}
	return errors.New("cannot change mounts from a private mount namespace; run nodectl without PrivateTmp, ProtectSystem and the like, or under `nsenter -t 1 -m`")
}

var errBusy = errors.New("cannot unmount it: it is in use; stop what uses it, or leave it mounted with `nodectl forget`")

// unmount is neither forced nor lazy. It does not stop the mount unit, which
// would stop every service that needs the filesystem.
func unmount(path string) error {
	switch err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW); {
	case errors.Is(err, unix.EBUSY):
		return errBusy
	case err != nil:
		return fmt.Errorf("cannot unmount it: %w", err)
	}
	return nil
}
