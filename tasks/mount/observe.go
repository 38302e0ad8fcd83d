package mount

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/node/fstab"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Observe reads the mount table and the unit folders once.
func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	catalog, err := k.systemd.Catalog()
	var mounts table
	if err == nil && !k.host.Offline {
		var paths []string
		for _, subject := range subjects {
			paths = append(paths, subject.ID.Name())
		}
		mounts, err = readTable(paths...)
	}
	observed := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		if err != nil {
			observed[i].Err = err
		} else if s, err := k.observe(ctx, mounts, catalog, subject); err != nil {
			observed[i].Err = err
		} else {
			observed[i].State = s
		}
	}
	return observed
}

func (k *kind) observe(ctx context.Context, mounts table, catalog *systemd.Catalog, subject tasks.Subject) (*state, error) {
	path := subject.ID.Name()
	s := &state{filesystem: mounts.at(path), Armed: mounts.isArmed(path)}
	want, declared := subject.Want.(*Desired)
	ownsAutomount := declared && want.settings().Automount
	if subject.Past != nil {
		if last := stateOf(subject.Past.Last()); last != nil {
			s.OnDemand, ownsAutomount = last.OnDemand, ownsAutomount || last.Automount.Exists()
		}
	}
	if err := k.observeUnits(ctx, s, catalog, path, ownsAutomount); err != nil {
		return nil, err
	}
	if err := k.observePreset(s); err != nil {
		return nil, err
	}
	if !k.host.Offline {
		s.seen.private, s.seen.pinned = privateNamespace(), s.Type == bpf && holdsPins(path)
	}
	if !declared {
		former, _ := subject.Former.(*Desired)
		return s, k.findUsers(ctx, s, former)
	}
	if k.host.Offline {
		k.draftUnits(s, want, path, 0)
		return s, nil
	}
	version, err := k.systemd.Version(ctx)
	if err != nil {
		return nil, err
	}
	k.draftUnits(s, want, path, version)
	if !s.mounted() && !s.Armed {
		// The kernel would list it under another name, and it would be mounted again on every run.
		if place, err := k.fs.Follow(path); err == nil && place != path {
			return nil, fmt.Errorf("its path leads through a symlink, which systemd refuses; write %s", place)
		}
	}
	s.seen.warnings = tooNewFor(version, want.Options)
	if err := k.checkStarters(ctx, s, want); err != nil {
		return nil, err
	}
	if s.mounted() {
		k.compare(s, catalog, want, path)
	}
	if !s.seen.matches {
		s.seen.nearState = k.isNearState(path)
	}
	if s.seen.matches && !want.settings().OnDemand() {
		return s, nil
	}
	return s, k.findUsers(ctx, s, want)
}

// observeUnits reads the files and links of a path's mount unit, and of its automount unit if that belongs to the task.
func (k *kind) observeUnits(ctx context.Context, s *state, catalog *systemd.Catalog, path string, ownsAutomount bool) (err error) {
	if s.Unit, err = k.unitFor(ctx, catalog, path); err != nil {
		return err
	}
	if s.File, err = k.observeUnit(s, catalog, s.Unit); err != nil || !systemd.ValidName(s.automountUnit()) {
		return err
	}
	if ownsAutomount {
		s.Automount, err = k.observeUnit(s, catalog, s.automountUnit())
		return err
	}
	file, err := catalog.FileOf(s.automountUnit())
	s.seen.othersAutomount = file != ""
	return err
}

func (k *kind) observeUnit(s *state, catalog *systemd.Catalog, name string) (rootfs.Entry, error) {
	unit, err := catalog.Unit(name, nil)
	if err != nil {
		return rootfs.Entry{}, err
	}
	enablement, err := catalog.Enablement(unit, nil)
	if err != nil {
		return rootfs.Entry{}, err
	}
	s.Links = s.Links.With(enablement.Present...)
	if s.seen.mask == "" {
		s.seen.mask, s.seen.maskedUnit = unit.Mask, name
	}
	return k.fs.Observe(unitFile(name))
}

// unitFor names the unit that is to mount a path at boot.
func (k *kind) unitFor(ctx context.Context, catalog *systemd.Catalog, path string) (string, error) {
	unit := systemd.MountUnit(path)
	if path != bpfPath {
		return unit, nil
	}
	// The service works with any version, so it is also used where the version is not known.
	if file, err := catalog.FileOf(bpfService); err != nil || file != "" || k.host.Offline {
		return bpfService, err
	}
	version, err := k.systemd.Version(ctx)
	return bpfUnit(version), err
}

func bpfUnit(version int) string {
	if version < bpfSince {
		return systemd.MountUnit(bpfPath)
	}
	return bpfService
}

// draftUnits notes the files and links that the Desired calls for.
func (k *kind) draftUnits(s *state, want *Desired, path string, version int) {
	s.seen.file = k.withText(s.File, want.text(s.Unit, path, version))
	if want.holdsSecret() {
		s.seen.file.Mode &^= 0o077
	}
	s.seen.links = want.links(s.Unit)
	settings := want.settings()
	if settings.Automount {
		s.seen.automount, s.seen.links = k.withText(s.Automount, want.automountText(path)), want.links(s.automountUnit())
	}
	s.seen.autostarts = len(settings.StartedBy()) == 0 && (!settings.NoAuto || settings.Automount)
	s.seen.provided = mountedBySystemd(path) || !k.host.Offline && k.isProvided(s.Unit, want)
}

// withText keeps the mode and owner of a file that exists.
func (k *kind) withText(file rootfs.Entry, text string) rootfs.Entry {
	if file.Type != rootfs.File {
		file = rootfs.Entry{Type: rootfs.File, Mode: 0o644}
		file.UID, file.GID = rootfs.Self()
	}
	file.Digest = k.host.Content.Add([]byte(text))
	return file
}

func (k *kind) exists(path string) bool {
	there, err := k.fs.TypeBehind(path)
	return err == nil && there != rootfs.Absent
}

func (k *kind) isProvided(unit string, want *Desired) bool {
	if unit == bpfService {
		return !k.exists("/run/systemd/container")
	}
	// An entry in fstab cannot be known to have the options or the order that are asked for.
	return len(want.Options)+len(want.Before) == 0 && slices.ContainsFunc([]string{".requires/", ".wants/"}, func(folder string) bool {
		return k.exists("/run/systemd/generator/" + want.target() + folder + unit)
	})
}

// checkStarters finds out whether one of the units that start the mount is up.
func (k *kind) checkStarters(ctx context.Context, s *state, want *Desired) error {
	starters, err := k.systemd.Statuses(ctx, want.settings().StartedBy())
	s.seen.autostarts = s.seen.autostarts || slices.ContainsFunc(starters, systemd.Status.Up)
	return err
}

// tooNewFor returns a warning for each option that a version of systemd ignores.
func tooNewFor(version int, options []string) (warnings []string) {
	for _, option := range options {
		name := strings.SplitAfter(option, "=")[0]
		if since := optionSince[name]; version < since {
			warnings = append(warnings, fmt.Sprintf("systemd %d ignores the option %s, which needs systemd %d", version, name, since))
		}
	}
	return warnings
}

// compare notes how the mounted filesystem differs from the wanted one.
func (k *kind) compare(s *state, catalog *systemd.Catalog, want *Desired, path string) {
	asked := want.filesystem()
	viaHelper := asked.Opaque
	asked.Opaque = false
	s.seen.matches = s.is(asked, path) || viaHelper && k.cameFromHelper(s, catalog, want)
	switch text, err := k.fs.ReadFile(unitFile(s.Unit)); {
	case s.Unit == bpfService || s.File.Same(s.seen.file):
	case err == nil:
		old := strings.ReplaceAll(systemd.Parse(string(text)).Value("Mount", "Options"), "%%", "%")
		s.seen.changed = changedOptions(splitOptions(old), splitOptions(strings.Join(want.options(), ",")))
	case !s.seen.provided:
		s.seen.changed = missingOptions(splitOptions(s.Options), want.Options)
	}
}

// cameFromHelper reports whether a filesystem that the kernel lists in other words is the wanted one.
// nodectl unmounts before it rewrites a unit, so the unit on disk says what was mounted.
func (k *kind) cameFromHelper(s *state, catalog *systemd.Catalog, want *Desired) bool {
	hasHelper := k.hasHelper(want.Type)
	// Without a helper the kernel keeps the type and the device, but may respell a server's name.
	if !hasHelper && (!s.hasType(want.Type) || fstab.DeviceUnit(want.source()) != "") {
		return false
	}
	if file, err := catalog.FileOf(s.Unit); err == nil && file != "" {
		text, err := k.fs.ReadFile(file)
		unit := systemd.Parse(string(text))
		return err == nil && unit.Value("Mount", "Type") == want.Type && unit.Value("Mount", "What") == want.what()
	}
	// With no unit, it was mounted by hand.
	helpersMakeSuch := isNetwork(s.Type) || strings.HasPrefix(s.Type, "fuse") || s.Source == want.source()
	likely := s.hasType(want.Type) || helpersMakeSuch && hasHelper
	if likely && s.Source != want.source() {
		s.seen.warnings = append(s.seen.warnings, fmt.Sprintf("%s is mounted there, and is taken to be %s; if it is not, unmount it", s, want.filesystem()))
	}
	return likely
}

// hasHelper reports whether mount(8) hands a type to another program. The one for fuse also takes fuse.sshfs.
func (k *kind) hasHelper(fsType string) bool {
	family, _, _ := strings.Cut(fsType, ".")
	return slices.ContainsFunc([]string{"/sbin", "/sbin/fs.d", "/sbin/fs", "/usr/sbin"}, func(folder string) bool {
		return k.exists(folder+"/mount."+fsType) || k.exists(folder+"/mount."+family)
	})
}

// isNearState reports whether a path is the state folder, or lies above or under it.
func (k *kind) isNearState(path string) bool {
	folder, err := filepath.EvalSymlinks(k.host.StateDir())
	if err != nil {
		folder = k.host.StateDir()
	}
	return k.host.CacheDir != "" && (strings.HasPrefix(folder+"/", path+"/") || strings.HasPrefix(path, folder+"/"))
}
