// Package fstab reads a mount's source and options as systemd reads them in /etc/fstab.
//
// A mount unit hands its options to mount(8), which ignores those meant for systemd.
// systemd's fstab generator turns them into unit settings, and nodectl must do the same.
package fstab

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"nodectl/internal/node/systemd"
)

// Settings are what a mount's options ask of systemd. See systemd.mount(5).
type Settings struct {
	// NoAuto means that the mount is not started at boot, and Automount that the first access starts it.
	NoAuto, Automount bool
	// ReadWriteOnly forbids falling back to a read-only mount.
	ReadWriteOnly bool
	// These are unit names.
	Requires, Wants, After, Before []string
	// WantedBy and RequiredBy are the units that start the mount in place of the usual target.
	WantedBy, RequiredBy []string
	// These are paths.
	RequiresMountsFor, WantsMountsFor []string
	// These are time spans in systemd's syntax, or empty.
	MountTimeout, DeviceTimeout, IdleTimeout string
	// Ignored has a sentence for each option that will have no effect.
	Ignored []string
}

// StartedBy returns the units that the options name to start the mount.
func (s *Settings) StartedBy() []string { return slices.Concat(s.WantedBy, s.RequiredBy) }

// OnDemand reports whether the filesystem may rightly be unmounted after a boot.
func (s *Settings) OnDemand() bool { return s.NoAuto || s.Automount || len(s.StartedBy()) > 0 }

// Parse reads one option an item. It leaves out those with a bad value, and names them all in its error.
func Parse(options []string) (*Settings, error) {
	s := &Settings{}
	var problems []error
	for _, option := range options {
		if err := s.read(option); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", option, err))
		}
	}
	if s.IdleTimeout != "" && !s.Automount {
		s.ignore("x-systemd.idle-timeout", "it needs x-systemd.automount")
	}
	return s, errors.Join(problems...)
}

func (s *Settings) read(option string) error {
	name, value, hasValue := strings.Cut(option, "=")
	value = strings.Trim(value, `"`)
	switch name {
	case "auto", "noauto":
		s.NoAuto = name == "noauto"
	case "x-systemd.automount":
		s.Automount = true
	case "comment":
		s.Automount = s.Automount || value == "systemd.automount"
	case "x-systemd.rw-only":
		s.ReadWriteOnly = true
	case "x-systemd.requires":
		return addUnit(&s.Requires, value)
	case "x-systemd.wants":
		return addUnit(&s.Wants, value)
	case "x-systemd.after":
		return addUnit(&s.After, value)
	case "x-systemd.before":
		return addUnit(&s.Before, value)
	case "x-systemd.wanted-by":
		return addUnit(&s.WantedBy, value)
	case "x-systemd.required-by":
		return addUnit(&s.RequiredBy, value)
	case "x-systemd.requires-mounts-for":
		return addPath(&s.RequiresMountsFor, value)
	case "x-systemd.wants-mounts-for":
		return addPath(&s.WantsMountsFor, value)
	case "x-systemd.mount-timeout":
		return setTimeSpan(&s.MountTimeout, value)
	case "x-systemd.device-timeout":
		return setTimeSpan(&s.DeviceTimeout, value)
	case "x-systemd.idle-timeout":
		return setTimeSpan(&s.IdleTimeout, value)
	case "x-systemd.device-bound", "x-systemd.graceful-option":
		// systemd reads these from the unit's own options.
	case "x-systemd.makefs", "x-systemd.growfs":
		s.ignore(name, "nodectl does not format or resize, since it could not undo that; use a service with `state: once`")
	case "x-initrd.mount":
		s.ignore(name, "the initrd reads only /etc/fstab")
	case "user", "users", "owner", "group":
		// With a value, user= is the account on a file server.
		if !hasValue {
			s.Ignored = append(s.Ignored, "the option "+name+" does not let users mount it: mount(8) looks for that only in /etc/fstab")
		}
	default:
		if strings.HasPrefix(name, "x-systemd") {
			s.ignore(name, "nodectl does not know it; check its spelling")
		}
	}
	return nil
}

func (s *Settings) ignore(option, reason string) {
	s.Ignored = append(s.Ignored, "the option "+option+" has no effect: "+reason)
}

// addUnit takes a unit's name, or the path of a device or a mount point.
func addUnit(units *[]string, value string) error {
	unit := value
	if path.IsAbs(value) {
		unit = unitAt(path.Clean(value))
	}
	if !systemd.ValidName(unit) || systemd.IsTemplate(unit) {
		return errors.New("expected a unit such as app.service, or an absolute path")
	}
	*units = append(*units, unit)
	return nil
}

func addPath(paths *[]string, value string) error {
	if !path.IsAbs(value) {
		return errors.New("expected an absolute path")
	}
	*paths = append(*paths, path.Clean(value))
	return nil
}

var timeSpan = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(infinity|(\d*\.?\d+ *(us|usec|ms|msec|s|sec|seconds?|m|min|minutes?|h|hr|hours?|d|days?|w|weeks?|M|months?|y|years?)? *)+)$`)
})

func setTimeSpan(span *string, value string) error {
	if !timeSpan().MatchString(value) {
		return errors.New("expected a time such as 30, 90s, 5min or infinity")
	}
	*span = value
	return nil
}
