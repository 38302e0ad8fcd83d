package systemd

import (
	"path"
	"slices"
	"strings"
)

// Generators are programs that write units from other files. They run at boot and in each daemon-reload.

// GeneratorPath lists the folders that systemd runs generators from.
func GeneratorPath() []string {
	return []string{
		"/run/systemd/system-generators", "/etc/systemd/system-generators", "/usr/local/lib/systemd/system-generators",
		"/lib/systemd/system-generators", "/usr/lib/systemd/system-generators",
	}
}

// HasOtherGenerators reports whether a generator is installed that is not part of systemd. It may read any file.
func (c *Catalog) HasOtherGenerators() (bool, error) {
	for _, dir := range GeneratorPath() {
		names, err := c.list(dir)
		if err != nil {
			return false, err
		}
		for name := range names {
			if !strings.HasPrefix(name, "systemd-") {
				return true, nil
			}
		}
	}
	return false, nil
}

// TableOf returns the file in which one of systemd's generators looks for units like this one, or nothing.
func TableOf(unit string) string {
	switch p := split(unit); {
	case p.suffix == ".mount" || p.suffix == ".automount" || p.suffix == ".swap":
		return "/etc/fstab"
	case p.prefix == "systemd-cryptsetup":
		return "/etc/crypttab"
	}
	return ""
}

// IsQuadletPath reports whether a file is in a folder that podman's generator reads for the system.
func IsQuadletPath(file string) bool {
	folders := []string{"/run/containers/systemd/", "/etc/containers/systemd/", "/usr/share/containers/systemd/"}
	return !strings.HasPrefix(file, "/etc/containers/systemd/users/") &&
		slices.ContainsFunc(folders, func(dir string) bool { return strings.HasPrefix(file, dir) })
}

// QuadletUnit returns the unit that podman makes from a file such as web.container, or nothing for any other name.
func QuadletUnit(name string, settings Settings) string {
	p := split(name)
	switch p.suffix {
	case ".container", ".kube":
	case ".volume", ".network", ".image", ".build", ".pod", ".artifact":
		p.prefix += "-" + p.suffix[1:]
	default:
		return ""
	}
	if chosen := settings.Value(sectionOf(name), "ServiceName"); chosen != "" {
		return chosen + ".service"
	}
	if p.templated {
		p.prefix += "@" + p.instance
	}
	return p.prefix + ".service"
}

// QuadletOf returns the name of the Quadlet that a file is, or that it is a drop-in of.
func QuadletOf(file string) string {
	if name, isDropIn := strings.CutSuffix(path.Base(path.Dir(file)), ".d"); isDropIn && path.Ext(file) == ".conf" {
		return name
	}
	return path.Base(file)
}
