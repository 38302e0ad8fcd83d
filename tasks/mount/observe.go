package mount

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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
		if observed[i].Err = err; err != nil {
			continue
		}
		s := &state{filesystem: mounts.at(subject.ID.Name())}
		if observed[i].Err = k.observe(ctx, s, catalog, subject); observed[i].Err == nil {
			observed[i].State = s
		}
	}
	return observed
}

func (k *kind) observe(ctx context.Context, s *state, catalog *systemd.Catalog, subject tasks.Subject) (err error) {
	path := subject.ID.Name()
	if s.Unit, err = k.unitFor(ctx, catalog, path); err != nil {
		return err
	}
	if s.File, err = k.fs.Observe(unitFile(s.Unit)); err != nil {
		return err
	}
	unit, err := catalog.Unit(s.Unit, nil)
	if err != nil {
		return err
	}
	enablement, err := catalog.Enablement(unit, nil)
	if err != nil {
		return err
	}
	s.Links, s.seen.mask = enablement.Present, unit.Mask
	if !k.host.Offline {
		s.seen.private, s.seen.pinned = privateNamespace(), s.Type == bpf && holdsPins(path)
	}
	want, declared := subject.Want.(*Desired)
	if !declared {
		former, _ := subject.Former.(*Desired)
		return k.findUsers(ctx, s, former)
	}
	if !s.mounted() && !k.host.Offline {
		// The kernel would list it under another name, and it would be mounted again on every run.
		if place, err := k.fs.Follow(path); err == nil && place != path {
			return fmt.Errorf("its path leads through a symlink, which systemd refuses; write %s", place)
		}
	}
	if k.compare(s, want, path); s.seen.fits {
		return nil
	}
	s.seen.nearState = k.isNearState(path)
	return k.findUsers(ctx, s, want)
}

// isNearState reports whether a path is the state folder, or lies above or under it.
func (k *kind) isNearState(path string) bool {
	folder, err := filepath.EvalSymlinks(k.host.StateDir())
	if err != nil {
		folder = k.host.StateDir()
	}
	return k.host.CacheDir != "" && (strings.HasPrefix(folder+"/", path+"/") || strings.HasPrefix(path, folder+"/"))
}

// unitFor names the unit that is to mount a path at boot.
func (k *kind) unitFor(ctx context.Context, catalog *systemd.Catalog, path string) (string, error) {
	unit := systemd.MountUnit(path)
	if path != bpfPath {
		return unit, nil
	}
	// The service works with any version, so it serves where the version is not known.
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

// compare notes what the Desired calls for, and how what is there measures up.
func (k *kind) compare(s *state, want *Desired, path string) {
	file := s.File
	if file.Type != rootfs.File {
		file = rootfs.Entry{Type: rootfs.File, Mode: 0o644}
		file.UID, file.GID = rootfs.Self()
	}
	if file.Digest = k.host.Content.Add([]byte(want.text(s.Unit, path))); want.holdsSecret() {
		file.Mode &^= 0o077
	}
	s.seen.file = file
	s.seen.links = systemd.Links{{Path: filepath.Join(systemd.ConfigDir, want.target()+".wants", s.Unit), Target: unitFile(s.Unit)}}
	s.seen.provided = isSystemds(path) || !k.host.Offline && k.isProvided(s.Unit, want)
	s.seen.fits = s.is(want.filesystem(), path)
	s.seen.stale = !s.hasFlags(want.filesystem().Flags) || !s.File.Same(file) && k.optionsChanged(s, want)
}

func (k *kind) isProvided(unit string, want *Desired) bool {
	exists := func(path string) bool {
		there, err := k.fs.TypeBehind(path)
		return err == nil && there != rootfs.Absent
	}
	if unit == bpfService {
		return !exists("/run/systemd/container")
	}
	// An entry in fstab cannot be known to have the options or the order that are asked for.
	return len(want.Options)+len(want.Before) == 0 && slices.ContainsFunc([]string{".requires/", ".wants/"}, func(folder string) bool {
		return exists("/run/systemd/generator/" + want.target() + folder + unit)
	})
}

// optionsChanged compares with the unit that is there, or else with the kernel's words.
func (k *kind) optionsChanged(s *state, want *Desired) bool {
	if text, err := k.fs.ReadFile(unitFile(s.Unit)); err == nil && s.Unit != bpfService {
		return systemd.Parse(string(text)).Value("Mount", "Options") != want.options()
	}
	shown := strings.Split(s.Options, ",")
	return s.Unit != bpfService && !s.seen.provided &&
		slices.ContainsFunc(want.Options, func(option string) bool { return !forUserSpace(option) && !slices.Contains(shown, option) })
}
