package mount

import (
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/systemd"
)

const (
	bpfPath = "/sys/fs/bpf"
	// bpfSince is the version from which systemd mounts bpfPath itself, and refuses a unit for it.
	bpfSince = 238
	// bpfService stands in for that unit. systemd mounts no bpffs in a container.
	bpfService = "nodectl-mount-bpf.service"
)

// isSystemds reports whether systemd mounts a path itself, and refuses a unit for it.
func isSystemds(path string) bool {
	return strings.HasPrefix(path+"/", "/sys/fs/cgroup/") || slices.Contains([]string{
		"/proc", "/proc/sys", "/sys", "/dev", "/dev/shm", "/dev/pts", "/run", "/run/lock",
		"/sys/kernel/security", "/sys/fs/pstore", "/sys/fs/selinux", "/sys/fs/smackfs", "/sys/firmware/efi/efivars",
	}, path)
}

func unitFile(unit string) string { return systemd.ConfigDir + "/" + unit }

// literal keeps systemd from taking % for a specifier.
func literal(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// isKernels reports whether it needs no device and no network, and so can be mounted first of all.
func (d *Desired) isKernels() bool { return d.Type == bpf || d.Type == "cgroup2" }

// options returns the value of the unit's Options.
func (d *Desired) options() string {
	options := d.Options
	if d.Type == bind && !slices.Contains(options, "bind") && !slices.Contains(options, "rbind") {
		options = slices.Concat([]string{"bind"}, options)
	}
	return literal(strings.Join(options, ","))
}

// holdsSecret guesses from the options' names, such as password= and secret=.
func (d *Desired) holdsSecret() bool {
	return slices.ContainsFunc(d.Options, func(option string) bool {
		name, _, hasValue := strings.Cut(strings.ToLower(option), "=")
		return hasValue && slices.ContainsFunc([]string{"pass", "secret", "key", "token", "user"}, func(word string) bool { return strings.Contains(name, word) })
	})
}

// target returns what pulls the unit in at boot. It is only wanted, so that a missing disk does not stop the boot.
func (d *Desired) target() string {
	network := []string{"nfs", "nfs4", "cifs", "smb3", "sshfs", "glusterfs", "ceph", "davfs", "gfs2", "ocfs2", "lustre", "afs"}
	switch {
	case d.isKernels():
		return "multi-user.target"
	case slices.Contains(network, strings.TrimPrefix(d.Type, "fuse.")) || slices.Contains(d.Options, "_netdev"):
		return "remote-fs.target"
	}
	return "local-fs.target"
}

// text returns the unit, which is a mount unit or bpfService.
func (d *Desired) text(unit, path string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "# Written by nodectl.\n[Unit]\nDescription=%s at %s\n", d.Type, literal(path))
	before := d.Before
	if d.isKernels() {
		text.WriteString("DefaultDependencies=no\n")
		before = slices.Concat([]string{"local-fs.target", "umount.target"}, before)
	}
	if len(before) > 0 {
		fmt.Fprintf(&text, "Before=%s\n", strings.Join(before, " "))
	}
	if unit == bpfService {
		fmt.Fprintf(&text, "ConditionPathIsMountPoint=!%s\n\n[Service]\nType=oneshot\nExecStart=/bin/mount -t bpf", path)
		if len(d.Options) > 0 {
			fmt.Fprintf(&text, " -o %q", strings.ReplaceAll(d.options(), "$", "$$"))
		}
		fmt.Fprintf(&text, " bpf %s\n", path)
	} else {
		kind := d.Type
		if kind == bind {
			kind = "none"
		}
		what := d.source()
		if device := devicePath(what); device != "" {
			// Older versions of systemd know no UUID= here, and would not wait for the device.
			what = device
		}
		fmt.Fprintf(&text, "\n[Mount]\nWhat=%s\nWhere=%s\nType=%s\n", literal(what), literal(path), kind)
		if options := d.options(); options != "" {
			fmt.Fprintf(&text, "Options=%s\n", options)
		}
	}
	fmt.Fprintf(&text, "\n[Install]\nWantedBy=%s\n", d.target())
	return text.String()
}
