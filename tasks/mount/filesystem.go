package mount

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/fstab"
)

const (
	bpf     = "bpf"
	overlay = "overlay"
	autofs  = "autofs"
	// bind stands for the type of a bind mount that is asked for: the kernel shows its source's.
	bind = "bind"
)

// filesystem is what is mounted at a path, or is asked for. The zero value is nothing.
type filesystem struct {
	Type   string `json:"type,omitempty"`
	Source string `json:"source,omitempty"`
	// Options are as the kernel shows them, which is without passwords. They are empty in what is only asked for.
	Options string `json:"options,omitempty"`

	// The other fields are set only in what is asked for.

	// Flags are the options that the kernel's list can confirm for any type of filesystem, such as ro and exec.
	Flags []string `json:"flags,omitempty"`
	// Selectors are the options that say what is mounted, such as an overlay's lowerdir. No remount changes them.
	Selectors []string `json:"selectors,omitempty"`
	// Opaque means that a mount helper may mount it under any type and source: efs shows as nfs4 from 127.0.0.1.
	Opaque bool `json:"opaque,omitempty"`
}

// hasNoSource reports whether the source of a type is only a label.
func hasNoSource(fsType string) bool {
	return slices.Contains([]string{
		"tmpfs", "ramfs", overlay, bpf, "cgroup", "cgroup2", "proc", "sysfs", "devtmpfs", "devpts", "mqueue", "hugetlbfs",
		"debugfs", "tracefs", "configfs", "securityfs", "selinuxfs", "efivarfs", "pstore", "fusectl", "binfmt_misc", "auto", "none",
	}, fsType)
}

// isShownAsAsked reports whether the kernel is known to list a type in words that can be compared with the spec's.
func isShownAsAsked(fsType string) bool {
	return hasNoSource(fsType) || slices.Contains([]string{
		"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat", "squashfs", "erofs", "iso9660", "nfs", "nfs4", "cifs", "smb3",
	}, fsType)
}

// isNetwork has the types that systemd mounts only once the network is up.
func isNetwork(fsType string) bool {
	return slices.Contains([]string{
		"nfs", "nfs4", "cifs", "smb3", "smbfs", "sshfs", "glusterfs", "ceph", "davfs", "gfs", "gfs2", "ocfs2", "lustre", "afs", "ncp", "ncpfs", "pvfs2",
	}, strings.TrimPrefix(fsType, "fuse."))
}

func (f filesystem) mounted() bool { return f.Type != "" }

func (f filesystem) isObserved() bool { return f.Options != "" }

func (f filesystem) String() string {
	text := f.Type + " from " + f.Source
	if selectors := f.selectors(); len(selectors) > 0 {
		text += " (" + strings.Join(selectors, ",") + ")"
	}
	return text
}

// agrees compares without looking at the node, and so leaves out a source that is only asked for.
func (f filesystem) agrees(other filesystem) bool {
	switch {
	case !f.mounted() || !other.mounted():
		return f.mounted() == other.mounted()
	case f.isObserved() && !other.isObserved():
		return f.mayBe(other) && f.hasFlags(other.Flags)
	case !f.isObserved() && other.isObserved():
		return other.agrees(f)
	}
	return f.String() == other.String() && f.Options == other.Options && slices.Equal(f.Flags, other.Flags)
}

// mayBe reports whether the type of what is mounted fits the other filesystem.
func (f filesystem) mayBe(other filesystem) bool { return other.Opaque || f.hasType(other.Type) }

func (f filesystem) hasType(asked string) bool {
	switch asked {
	case f.Type, bind, "auto", "none":
		return true
	case "nfs":
		return f.Type == "nfs4"
	case "cifs", "smb3":
		return f.Type == "cifs" || f.Type == "smb3"
	}
	// The kernel knows a filesystem in user space only as such.
	return f.Type == "fuseblk" || f.Type == "fuse."+asked || f.Type == "fuse" && strings.HasPrefix(asked, "fuse.") ||
		asked == "fuse" && strings.HasPrefix(f.Type, "fuse.")
}

// restrictions returns the flags that forbid something, sorted.
func (f filesystem) restrictions() []string {
	all := slices.Concat(f.Flags, splitOptions(f.Options))
	slices.Sort(all)
	return slices.DeleteFunc(all, func(option string) bool { return !isRestriction(option) })
}

func (f filesystem) hasFlags(flags []string) bool {
	restrictions := f.restrictions()
	for _, flag := range flags {
		if isRestriction(flag) && !slices.Contains(restrictions, flag) || slices.Contains(restrictions, lifts[flag]) {
			return false
		}
	}
	return true
}

// is reports whether f, which is mounted at a path, is the other filesystem. Only selectors count among the options.
func (f filesystem) is(other filesystem, at string) bool {
	switch {
	case !f.mounted() || !other.mounted():
		return false
	case other.Opaque:
		return true
	case other.Type == bind:
		return sameFile(other.Source, at)
	}
	return f.hasType(other.Type) && f.hasSource(other, at) && f.hasSelectors(other)
}

func (f filesystem) hasSource(other filesystem, at string) bool {
	if f.Source == other.Source || other.isObserved() {
		return f.Source == other.Source
	}
	if device := fstab.SourcePath(other.Source); device != "" {
		// A subvolume is shown after its device.
		source, _, _ := strings.Cut(f.Source, "[")
		return sameFile(device, source) || onDevice(at, device)
	}
	if hasNoSource(other.Type) && !strings.ContainsAny(other.Source, ":/") {
		return true
	}
	clean := func(source string) string { return path.Clean(strings.ReplaceAll(source, `\`, "/")) }
	return clean(f.Source) == clean(other.Source)
}

func isSelector(option string) bool {
	return slices.Contains([]string{"lowerdir", "lowerdir+", "datadir+", "upperdir", "workdir", "subvol", "subvolid"}, nameOf(option))
}

func selectorsIn(options []string) (selectors []string) {
	// The spec's list is split at an escaped comma too.
	for _, option := range splitOptions(strings.Join(options, ",")) {
		if isSelector(option) {
			selectors = append(selectors, option)
		}
	}
	return selectors
}

func (f filesystem) selectors() []string {
	return slices.Concat(f.Selectors, selectorsIn([]string{f.Options}))
}

// selected returns the values of some selectors as clean paths.
func (f filesystem) selected(names ...string) (paths []string) {
	for _, option := range f.selectors() {
		if name, value, _ := strings.Cut(option, "="); slices.Contains(names, name) {
			for part := range strings.FieldsFuncSeq(unescape(value), func(r rune) bool { return r == ':' }) {
				paths = append(paths, path.Join("/", part))
			}
		}
	}
	return paths
}

func (f filesystem) hasSelectors(other filesystem) bool {
	if len(other.selectors()) == 0 {
		return true
	}
	for _, name := range []string{"subvol", "subvolid"} {
		if asked := other.selected(name); len(asked) > 0 && !slices.Equal(f.selected(name), asked) {
			return false
		}
	}
	// Some kernels show a layer with its symlinks resolved.
	sameLayer := func(shown, asked string) bool { return shown == asked || sameFile(shown, asked) }
	for _, names := range [][]string{{"lowerdir", "lowerdir+", "datadir+"}, {"upperdir"}, {"workdir"}} {
		if !slices.EqualFunc(f.selected(names...), other.selected(names...), sameLayer) {
			return false
		}
	}
	return true
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// onDevice compares device numbers, for where the kernel shows a name that /dev does not have, such as /dev/root.
func onDevice(at, device string) bool {
	var mounted, node unix.Stat_t
	return unix.Stat(device, &node) == nil && node.Mode&unix.S_IFMT == unix.S_IFBLK && unix.Stat(at, &mounted) == nil && mounted.Dev == node.Rdev
}
