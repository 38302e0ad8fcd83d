package mount

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/node/fstab"
	"nodectl/internal/node/systemd"
)

const (
	bpfPath = "/sys/fs/bpf"
	// bpfSince is the version from which systemd mounts bpfPath itself, and refuses a unit for it.
	bpfSince = 238
	// bpfService stands in for that unit. systemd mounts no bpffs in a container.
	bpfService = "nodectl-mount-bpf.service"
	// ownOrderSince is the version from which a line of fstab with x-systemd.wanted-by= has no default dependencies.
	ownOrderSince = 256
)

// optionSince has the version of systemd that each of the newer options needs. Older ones ignore it.
var optionSince = map[string]int{
	"x-systemd.device-bound": 233, "x-systemd.device-timeout=": 234, "x-systemd.rw-only": 246,
	"x-systemd.device-bound=": 255, "x-systemd.wants-mounts-for=": 256, "x-systemd.graceful-option=": 258,
}

// mountedBySystemd reports whether systemd mounts a path itself, and refuses a unit for it.
func mountedBySystemd(path string) bool {
	return strings.HasPrefix(path+"/", "/sys/fs/cgroup/") || slices.Contains([]string{
		"/proc", "/proc/sys", "/sys", "/dev", "/dev/shm", "/dev/pts", "/run", "/run/lock",
		"/sys/kernel/security", "/sys/fs/pstore", "/sys/fs/selinux", "/sys/fs/smackfs", "/sys/firmware/efi/efivars",
	}, path)
}

func unitFile(unit string) string { return systemd.ConfigDir + "/" + unit }

// literal keeps systemd from taking % for a specifier.
func literal(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// mountsEarly reports whether it needs no device and no network, and so can be mounted first of all.
func (d *Desired) mountsEarly() bool { return d.Type == bpf || d.Type == "cgroup2" }

// holdsSecret guesses from the options' names, such as password= and secret=.
func (d *Desired) holdsSecret() bool {
	return slices.ContainsFunc(d.Options, func(option string) bool {
		name, _, hasValue := strings.Cut(strings.ToLower(option), "=")
		return hasValue && slices.ContainsFunc([]string{"pass", "secret", "key", "token", "user"}, func(word string) bool { return strings.Contains(name, word) })
	})
}

// target returns the unit that starts the mount at boot, unless its options say otherwise.
func (d *Desired) target() string {
	switch {
	case d.mountsEarly():
		return "multi-user.target"
	case isNetwork(d.Type) || slices.Contains(d.Options, "_netdev"):
		return "remote-fs.target"
	}
	return "local-fs.target"
}

// install returns the units that want the mount, and those that require it.
// The target only wants it, so that a missing disk does not stop the boot.
func (d *Desired) install() (wantedBy, requiredBy []string) {
	switch settings := d.settings(); {
	case len(settings.StartedBy()) > 0:
		return settings.WantedBy, settings.RequiredBy
	case settings.NoAuto && !settings.Automount:
		return nil, nil
	}
	return []string{d.target()}, nil
}

// links returns those that enable the mount. unit is its automount unit, if it has one.
func (d *Desired) links(unit string) (links systemd.Links) {
	add := func(starters []string, suffix string) {
		for _, starter := range starters {
			links = links.With(systemd.Link{Path: filepath.Join(systemd.ConfigDir, starter+suffix, unit), Target: unitFile(unit)})
		}
	}
	wantedBy, requiredBy := d.install()
	add(wantedBy, ".wants")
	add(requiredBy, ".requires")
	return links
}

// what returns the source for the unit. Older versions of systemd know no UUID= there, and would not wait for the device.
func (d *Desired) what() string { return literal(cmp.Or(fstab.SourcePath(d.source()), d.source())) }

// unitText builds a unit file.
type unitText struct{ strings.Builder }

func newUnitText(description string) *unitText {
	text := &unitText{}
	text.WriteString("# Written by nodectl.\n[Unit]\n")
	text.set("Description", literal(description))
	return text
}

func (t *unitText) section(name string) { fmt.Fprintf(t, "\n[%s]\n", name) }

// set leaves out a setting that has no value.
func (t *unitText) set(key string, values ...string) {
	if value := strings.Join(values, " "); value != "" {
		fmt.Fprintf(t, "%s=%s\n", key, value)
	}
}

func (t *unitText) setPaths(key string, paths []string) {
	var quoted []string
	for _, path := range paths {
		quoted = append(quoted, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(literal(path))+`"`)
	}
	t.set(key, quoted...)
}

func (t *unitText) setInstall(wantedBy, requiredBy []string) {
	if len(wantedBy)+len(requiredBy) > 0 {
		t.section("Install")
		t.set("WantedBy", wantedBy...)
		t.set("RequiredBy", requiredBy...)
	}
}

// text returns the unit, which is a mount unit or bpfService. version is systemd's, or 0 if that is not known.
func (d *Desired) text(unit, path string, version int) string {
	settings, text := d.settings(), newUnitText(d.Type+" at "+path)
	before := slices.Concat(d.Before, settings.Before)
	switch {
	case len(settings.StartedBy()) > 0 && version >= ownOrderSince:
		text.set("DefaultDependencies", "no")
		text.set("Conflicts", "umount.target")
		before = slices.Concat([]string{"umount.target"}, before)
	case d.mountsEarly():
		text.set("DefaultDependencies", "no")
		before = slices.Concat([]string{"local-fs.target", "umount.target"}, before)
	}
	text.set("Before", before...)
	text.set("After", slices.Concat(settings.After, settings.Requires, settings.Wants)...)
	text.set("Requires", settings.Requires...)
	text.set("Wants", settings.Wants...)
	text.setPaths("RequiresMountsFor", slices.Concat(d.Uses, settings.RequiresMountsFor))
	text.setPaths("WantsMountsFor", settings.WantsMountsFor)

	options := literal(strings.Join(d.options(), ","))
	if unit == bpfService {
		text.set("ConditionPathIsMountPoint", "!"+path)
		text.section("Service")
		text.set("Type", "oneshot")
		command := "/bin/mount -t bpf"
		if options != "" {
			command += fmt.Sprintf(" -o %q", strings.ReplaceAll(options, "$", "$$"))
		}
		text.set("ExecStart", command, bpf, path)
	} else {
		fsType := d.Type
		if fsType == bind {
			fsType = "none"
		}
		text.section("Mount")
		text.set("What", d.what())
		text.set("Where", literal(path))
		text.set("Type", fsType)
		text.set("Options", options)
		if settings.ReadWriteOnly {
			text.set("ReadWriteOnly", "yes")
		}
	}
	text.set("TimeoutSec", settings.MountTimeout)
	if !settings.Automount {
		text.setInstall(d.install())
	}
	return text.String()
}

// automountText returns the unit that starts the mount unit on the first access to the path.
func (d *Desired) automountText(path string) string {
	text := newUnitText("Automount of " + d.Type + " at " + path)
	text.set("Before", d.Before...)
	text.section("Automount")
	text.set("Where", literal(path))
	text.set("TimeoutIdleSec", d.settings().IdleTimeout)
	text.setInstall(d.install())
	return text.String()
}
