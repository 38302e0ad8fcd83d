package systemd

import (
	"path"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

// ConfigDir holds the administrator's units, drop-ins and links.
const ConfigDir = "/etc/systemd/system"

// RuntimeDir is like ConfigDir, and lasts until the next boot.
const RuntimeDir = "/run/systemd/system"

// MaxName is the length of the longest unit name.
const MaxName = 255

// parts is a unit name taken apart: prefix@instance.suffix.
type parts struct {
	prefix, instance, suffix string
	templated                bool
}

func split(name string) parts {
	p := parts{suffix: path.Ext(name)}
	p.prefix, p.instance, p.templated = strings.Cut(strings.TrimSuffix(name, p.suffix), "@")
	return p
}

// ValidName reports whether systemd accepts name for a unit or a template.
func ValidName(name string) bool {
	p := split(name)
	switch p.suffix {
	case ".service", ".socket", ".device", ".mount", ".automount", ".swap", ".target", ".path", ".timer", ".slice", ".scope":
		return p.prefix != "" && len(name) <= MaxName && !strings.ContainsFunc(name, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(`:-_.\@`, r)
		})
	}
	return false
}

// IsTemplate reports whether name is like getty@.service, which cannot run.
func IsTemplate(name string) bool {
	p := split(name)
	return p.templated && p.instance == ""
}

// TemplateOf returns the template of an instance, and nothing for any other unit.
func TemplateOf(name string) string {
	if p := split(name); p.instance != "" {
		return p.prefix + "@" + p.suffix
	}
	return ""
}

// instantiate fills a template in, and leaves any other name as it is.
func instantiate(name, instance string) string {
	if p := split(name); IsTemplate(name) {
		return p.prefix + "@" + instance + p.suffix
	}
	return name
}

// MountUnit returns the name that systemd demands of the unit for a mount point.
func MountUnit(mountPoint string) string { return unit.UnitNamePathEscape(mountPoint) + ".mount" }
