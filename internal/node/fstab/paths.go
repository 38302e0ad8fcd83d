package fstab

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"nodectl/internal/node/systemd"
)

// SourcePath returns the path that a source stands for: a device, an image or a folder.
// It is empty for any other source, such as a server's share.
func SourcePath(source string) string {
	tag, value, _ := strings.Cut(source, "=")
	switch {
	case slices.Contains([]string{"UUID", "LABEL", "PARTUUID", "PARTLABEL"}, tag):
		return "/dev/disk/by-" + strings.ToLower(tag) + "/" + udevName(strings.Trim(value, `"'`))
	case strings.HasPrefix(source, "/") && !strings.HasPrefix(source, "//"):
		return source
	}
	return ""
}

// udevName escapes a label as udev does in the name of its symlink.
func udevName(label string) string {
	var name strings.Builder
	for i, r := range label {
		alreadyEscaped := strings.HasPrefix(label[i:], `\x`)
		if r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("#+-.:=@_", r) || alreadyEscaped {
			name.WriteRune(r)
		} else {
			fmt.Fprintf(&name, `\x%02x`, r)
		}
	}
	return name.String()
}

// DeviceUnit returns the unit of a source's device, or nothing if the source is not a device.
func DeviceUnit(source string) string {
	if device := SourcePath(source); strings.HasPrefix(device, "/dev/") {
		return unitAt(path.Clean(device))
	}
	return ""
}

// AutomountUnit returns the name of the unit that mounts a path on first access.
func AutomountUnit(mountPoint string) string {
	return strings.TrimSuffix(systemd.MountUnit(mountPoint), ".mount") + ".automount"
}

func unitAt(name string) string {
	unit := systemd.MountUnit(name)
	if strings.HasPrefix(name, "/dev/") || strings.HasPrefix(name, "/sys/") {
		return strings.TrimSuffix(unit, ".mount") + ".device"
	}
	return unit
}

// Paths returns the paths on the node that an option names, such as an overlay's layers or a file of credentials.
func Paths(option string) (paths []string) {
	name, value, _ := strings.Cut(option, "=")
	// These name a folder inside the filesystem, or a unit.
	if slices.Contains([]string{"subvol", "prefixpath", "aname", "X-mount.subdir"}, name) || strings.HasPrefix(name, "x-systemd.") {
		return nil
	}
	values := []string{strings.Trim(value, `"`)}
	if name == "lowerdir" {
		values = strings.Split(values[0], ":")
	}
	for _, value := range values {
		if path.IsAbs(value) {
			paths = append(paths, path.Clean(value))
		}
	}
	return paths
}
