package rootfs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mount is one line of the kernel's mount table.
type mount struct {
	*mountinfo.Info
	// above are the mounts on top of this one's folders, by host path.
	above map[string]*mount
	// filesystem is filled in by filesystemID.
	filesystem string
}

// mountTable tells which filesystem a path is on.
type mountTable struct {
	all []*mount
	// base stands for what is under all mounts. In a chroot, the table does not list the root's own.
	base *mount
	// root holds the node's root, which is rootPath on its filesystem.
	root     *mount
	rootPath string
}

func readMounts(hostRoot string) (*mountTable, error) {
	infos, err := mountinfo.GetMounts(nil)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the mount table: %w", err)
	}
	t := &mountTable{base: &mount{Info: &mountinfo.Info{Root: "/", Mountpoint: "/", Major: -1}}}
	byID := make(map[int]*mount, len(infos))
	for _, info := range infos {
		byID[info.ID] = &mount{Info: info}
		t.all = append(t.all, byID[info.ID])
	}
	for _, m := range t.all {
		parent := byID[m.Parent]
		if parent == nil || parent == m {
			parent = t.base
		}
		if parent.above == nil {
			parent.above = map[string]*mount{}
		}
		parent.above[m.Mountpoint] = m
	}
	t.root = t.holding(hostRoot)
	t.rootPath = t.root.pathOf(hostRoot)
	return t, nil
}

// at returns the mount that is seen at a host path whose folder is on m.
func (m *mount) at(hostPath string) *mount {
	for m.above[hostPath] != nil {
		m = m.above[hostPath]
	}
	return m
}

// holding returns the mount that is seen at a host path with no symlinks in it.
func (t *mountTable) holding(hostPath string) *mount {
	if hostPath == "/" {
		return t.base.at("/")
	}
	return t.holding(path.Dir(hostPath)).at(hostPath)
}

// pathOf counts a host path on m from the top of m's filesystem.
func (m *mount) pathOf(hostPath string) string {
	if m.Root == "/" && m.Mountpoint == "/" {
		return hostPath
	}
	below, _ := cutFolder(hostPath, m.Mountpoint)
	return path.Join(m.top(), below)
}

// top is the folder of its filesystem that a mount shows. It stays the same when that is deleted.
func (m *mount) top() string { return strings.TrimSuffix(m.Root, "//deleted") }

// cutFolder returns what follows a folder in a path, with its leading slash, and whether the path is in that folder.
func cutFolder(name, folder string) (string, bool) {
	switch {
	case folder == "/":
		return name, true
	case name == folder:
		return "/", true
	case strings.HasPrefix(name, folder) && name[len(folder)] == '/':
		return name[len(folder):], true
	}
	return "", false
}

func (m *mount) sameFilesystem(other *mount) bool {
	return m.Major == other.Major && m.Minor == other.Minor
}

// filesystemID names a visible mount's filesystem in a way that outlasts a reboot, which a device number does not.
func (m *mount) filesystemID() string {
	if m.filesystem == "" {
		sum := sha256.Sum256([]byte(m.identity()))
		m.filesystem = fmt.Sprintf("%s-%.6x", strings.ReplaceAll(m.FSType, ":", ""), sum)
	}
	return m.filesystem
}

// identity is the UUID where the kernel tells it. Network and virtual filesystems go by their source.
func (m *mount) identity() string {
	switch m.FSType {
	case "ext2", "ext3", "ext4", "btrfs", "tmpfs", "zfs":
		var stat unix.Statfs_t
		if unix.Statfs(m.Mountpoint, &stat) == nil {
			return fmt.Sprint(stat.Fsid.Val)
		}
	case "xfs":
		// Its statfs gives only the device number.
		return xfsUUID(m.Mountpoint)
	case "vfat", "f2fs":
		// The source is a device's name, which the next boot may give to another.
		return m.Mountpoint
	case "overlay":
		return m.Mountpoint
	}
	return m.Source
}

func xfsUUID(hostPath string) string {
	// XFS_IOC_FSGEOMETRY_V1 fills a struct of 112 bytes, with the UUID at 64.
	const request = 0x80705864
	var geometry [112]byte
	if file, err := (spot{dir: unix.AT_FDCWD, name: hostPath}).open(unix.O_RDONLY); err == nil {
		defer file.Close()
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(&geometry)))
	}
	return string(geometry[64:80])
}
