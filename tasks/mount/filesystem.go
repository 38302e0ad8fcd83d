package mount

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	bpf = "bpf"
	// bind stands for the type of a bind mount that is asked for: the kernel shows its source's.
	bind = "bind"
)

// filesystem is what is mounted at a path, or is to be. The zero value is nothing.
type filesystem struct {
	Type   string `json:"type,omitempty"`
	Source string `json:"source,omitempty"`
	// Options are as the kernel shows them, which is without passwords. They are empty in what is only asked for.
	Options string `json:"options,omitempty"`
	// Flags are the options asked for that the kernel shows in the same words.
	Flags []string `json:"flags,omitempty"`
}

func (f filesystem) mounted() bool { return f.Type != "" }

func (f filesystem) String() string { return f.Type + " from " + f.Source }

// agrees compares without looking at the node, and so leaves out a source that is only asked for.
func (f filesystem) agrees(other filesystem) bool {
	switch {
	case !f.mounted() || !other.mounted():
		return f.mounted() == other.mounted()
	case f.Options != "" && other.Options == "":
		return f.hasType(other.Type) && f.hasFlags(other.Flags)
	case f.Options == "" && other.Options != "":
		return other.agrees(f)
	}
	return f.Type == other.Type && f.Source == other.Source && f.Options == other.Options && slices.Equal(f.Flags, other.Flags)
}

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

func (f filesystem) hasFlags(flags []string) bool {
	has := flagsIn(f.Options)
	return !slices.ContainsFunc(flags, func(flag string) bool { return !slices.Contains(has, flag) })
}

// flagsIn picks the flags out of options that the kernel shows.
func flagsIn(options string) []string {
	return slices.DeleteFunc(strings.Split(options, ","), func(option string) bool {
		_, isFlag := mountFlag(option)
		return !isFlag
	})
}

func mountFlag(option string) (uintptr, bool) {
	flag, ok := map[string]uintptr{
		"rw": 0, "ro": unix.MS_RDONLY, "nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC,
		"noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME,
	}[option]
	return flag, ok
}

// is reports whether what is mounted at a path is the other filesystem, options aside.
func (f filesystem) is(other filesystem, at string) bool {
	switch {
	case !f.mounted() || !other.mounted() || !f.hasType(other.Type):
		return false
	case other.Type == bind:
		return sameFile(other.Source, at)
	case f.Source == other.Source:
		return true
	case other.Options != "":
		return false
	}
	if device := devicePath(other.Source); device != "" {
		// A subvolume is shown after its device.
		source, _, _ := strings.Cut(f.Source, "[")
		return sameFile(device, source) || onDevice(at, device)
	}
	// The source of a filesystem such as tmpfs is only a label.
	return !strings.ContainsAny(other.Source, ":/") || path.Clean(f.Source) == path.Clean(other.Source)
}

// devicePath returns the path of a source that is a device or an image, and nothing for any other.
func devicePath(source string) string {
	tag, value, _ := strings.Cut(source, "=")
	switch {
	case slices.Contains([]string{"UUID", "LABEL", "PARTUUID", "PARTLABEL"}, tag):
		return "/dev/disk/by-" + strings.ToLower(tag) + "/" + strings.NewReplacer(`"`, "", " ", `\x20`, "/", `\x2f`).Replace(value)
	case strings.HasPrefix(source, "/") && !strings.HasPrefix(source, "//"):
		return source
	}
	return ""
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// onDevice serves where the kernel shows a name that /dev does not have, such as /dev/root.
func onDevice(at, device string) bool {
	var mounted, node unix.Stat_t
	return unix.Stat(device, &node) == nil && node.Mode&unix.S_IFMT == unix.S_IFBLK && unix.Stat(at, &mounted) == nil && mounted.Dev == node.Rdev
}
