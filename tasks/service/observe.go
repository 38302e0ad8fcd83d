package service

import (
	"cmp"
	"context"
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Observe reads the unit folders once, and asks systemd once.
func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	catalog, err := k.systemd.Catalog()
	if err != nil {
		return slices.Repeat([]tasks.Observation{{Err: err}}, len(subjects))
	}
	observed := make([]tasks.Observation, len(subjects))
	var units []string
	var asked []int
	for i, subject := range subjects {
		s, err := k.onDisk(catalog, subject)
		if observed[i].Err = err; err != nil {
			continue
		}
		observed[i].State = s
		if name := s.seen.unit.Name; !k.host.Offline && !systemd.IsTemplate(name) {
			units, asked = append(units, name), append(asked, i)
		}
	}
	statuses, failure := k.systemd.Statuses(ctx, units)
	again := k.planned.Swap(true)
	for n, i := range asked {
		if err = failure; err == nil {
			// Only an undo asks since when a unit has been up, and the plan of a run with nothing to do must be quick.
			dated := again || subjects[i].Want == nil
			err = k.live(ctx, stateOf(observed[i].State), declared(subjects[i].Want), statuses[n], dated)
		}
		if err == nil {
			err = k.noteEnding(ctx, stateOf(observed[i].State), subjects[i], statuses[n])
		}
		if err != nil {
			observed[i] = tasks.Observation{Err: err}
		}
	}
	return observed
}

func (k *kind) onDisk(catalog *systemd.Catalog, subject tasks.Subject) (*state, error) {
	name, want := subject.ID.Name(), declared(subject.Want)
	unit, err := catalog.Unit(name, want.Drafts)
	if err != nil {
		return nil, err
	}
	s := &state{Mask: unit.Mask, seen: sighting{unit: unit}}
	if unit.Name != name {
		s.Unit = unit.Name
	}
	if s.File, err = catalog.FileOf(name); err != nil {
		return nil, err
	}
	if s.seen.enablement, err = catalog.Enablement(unit, want.Drafts); err != nil {
		return nil, err
	}
	s.Exists, s.Links = s.File != "", s.seen.enablement.Present.With(s.seen.enablement.AlsoPresent...)
	if want.Mode != Once {
		return s, nil
	}
	if last := stateOf(subject.Past.Last()); last != nil {
		s.Ran = last.Ran
	}
	if want.Creates != "" {
		there, err := k.fs.TypeBehind(want.Creates)
		s.seen.created = there != rootfs.Absent
		return s, err
	}
	return s, nil
}

func (k *kind) live(ctx context.Context, s *state, want *Desired, status systemd.Status, dated bool) (err error) {
	// Some units, such as devices and slices, need no file.
	s.Exists = s.Exists || status.Load == "loaded" && path.Ext(status.Name) != ".service"
	s.Activity = activityOf(status)
	if want.Mode == Triggered {
		if s.seen.device, err = k.deviceIsThere(ctx, s.seen.unit); err != nil {
			return err
		}
	}
	if s.Activity != running {
		return nil
	}
	if s.seen.self, err = k.systemd.WouldKillUs(ctx, status.Name); err == nil && dated {
		s.seen.since, err = k.systemd.Since(ctx, status.Name)
	}
	return err
}

// noteEnding finds the oneshots among units whose text the spec does not give. One that is active costs nothing.
func (k *kind) noteEnding(ctx context.Context, s *state, subject tasks.Subject, status systemd.Status) (err error) {
	if declared(cmp.Or(subject.Want, subject.Former)).Mode != Running || status.Active == "active" || status.Load != "loaded" {
		return nil
	}
	if s.seen.ends, err = k.systemd.EndsByDesign(ctx, status.Name); s.seen.ends {
		// Its first start may have come before systemd knew its text.
		last := stateOf(subject.Past.Last())
		s.Ran = last != nil && (last.Ran || last.Activity == running)
	}
	return err
}

func (k *kind) deviceIsThere(ctx context.Context, unit systemd.Unit) (bool, error) {
	devices := slices.DeleteFunc(unit.Install.Units(unit.Name, "Install", "WantedBy", "RequiredBy"), func(name string) bool {
		return path.Ext(name) != ".device" || !systemd.ValidName(name)
	})
	statuses, err := k.systemd.Statuses(ctx, devices)
	return slices.ContainsFunc(statuses, systemd.Status.Up), err
}
