package service

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Observe reads the unit folders once, and asks systemd for all the units' states in one call.
func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	var connecting sync.WaitGroup
	connecting.Go(func() { k.systemd.ConnectAhead(ctx) })
	defer connecting.Wait()
	catalog, catalogErr := k.systemd.Catalog()
	presets, presetsErr := k.systemd.Presets()
	if err := cmp.Or(catalogErr, presetsErr); err != nil {
		return slices.Repeat([]tasks.Observation{{Err: err}}, len(subjects))
	}
	observed := make([]tasks.Observation, len(subjects))
	var units []string
	var asked []int
	for i, subject := range subjects {
		s, err := k.readFiles(catalog, subject)
		if observed[i].Err = err; err != nil {
			continue
		}
		name := s.seen.unit.Name
		observed[i].State, s.Preset = s, presets[name]
		if !k.host.Offline && !systemd.IsTemplate(name) {
			units, asked = append(units, name), append(asked, i)
		}
	}
	statuses, failure := k.systemd.Statuses(ctx, units)
	first := !k.planned.Swap(true)
	for n, i := range asked {
		s, err := stateOf(observed[i].State), failure
		if err == nil {
			err = k.askSystemd(ctx, s, subjects[i], statuses[n])
		}
		// Only an undo needs the start time, and a run with nothing to do must be quick.
		if err == nil && s.Activity == running && (!first || subjects[i].Want == nil) {
			s.seen.since, err = k.systemd.Since(ctx, statuses[n].Name)
		}
		if err != nil {
			observed[i] = tasks.Observation{Err: err}
		}
	}
	return observed
}

func (k *kind) readFiles(catalog *systemd.Catalog, subject tasks.Subject) (*state, error) {
	name, want := subject.ID.Name(), declared(subject.Want)
	unit, err := catalog.Unit(name, want.Drafts)
	if err != nil {
		return nil, err
	}
	s := &state{Mask: unit.Mask, MoreMasks: unit.MoreMasks, seen: observation{unit: unit}}
	if unit.Name != name {
		s.Unit = unit.Name
	}
	if s.File, err = catalog.FileOf(name); err != nil {
		return nil, err
	}
	s.Exists = s.File != ""
	if err := readLinks(catalog, s, want); err != nil || want.Mode != Once {
		return s, err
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

func readLinks(catalog *systemd.Catalog, s *state, want *Desired) error {
	links, err := catalog.Enablement(s.seen.unit, want.Drafts, want.Except...)
	if err != nil {
		return err
	}
	s.seen.enablement, s.Links = links, links.Present.With(links.AlsoPresent...)
	disables := want.Enabled != nil && !*want.Enabled
	if disables {
		// Otherwise the links of a template's instances belong to those instances.
		s.Links = s.Links.With(links.Instances...)
	}
	if disables || s.seen.unit.Generated() {
		s.seen.wantedElsewhere, err = catalog.WantedElsewhere(s.seen.unit)
	}
	return err
}

// askSystemd makes no further call for a unit that is running and is to stay so.
func (k *kind) askSystemd(ctx context.Context, s *state, subject tasks.Subject, status systemd.Status) (err error) {
	// Some units, such as devices and slices, need no file.
	s.Exists = s.Exists || status.Load == "loaded" && path.Ext(status.Name) != ".service"
	s.Activity, s.seen.hasJob = activityOf(status), status.Job != 0
	if declared(subject.Want).Mode == Triggered {
		if s.seen.device, err = k.deviceIsThere(ctx, s.seen.unit); err != nil {
			return err
		}
	}
	if err := k.noteOwnUnit(ctx, s, status); err != nil {
		return err
	}
	if err := k.noteSideEffects(ctx, s, subject, status); err != nil {
		return err
	}
	return k.noteOneshot(ctx, s, subject, status)
}

// noteOwnUnit finds out whether nodectl is running in the unit.
func (k *kind) noteOwnUnit(ctx context.Context, s *state, status systemd.Status) (err error) {
	if s.Activity != running {
		return nil
	}
	if s.seen.self, err = k.systemd.WouldKillUs(ctx, status.Name); err != nil || !s.seen.self {
		return err
	}
	can, err := k.systemd.Abilities(ctx, status.Name)
	s.seen.reloadEndsUs = !can.Reload || status.Changing()
	return err
}

// noteSideEffects finds out what would follow if this run stopped or started the unit.
func (k *kind) noteSideEffects(ctx context.Context, s *state, subject tasks.Subject, status systemd.Status) (err error) {
	if status.Load != "loaded" {
		return nil
	}
	mode, earlier := declared(subject.Want).Mode, stateOf(subject.Past.Earlier())
	if s.Activity != running {
		if mode == Running || earlier != nil && earlier.Activity == running {
			s.seen.wouldTakeDown, err = k.systemd.Rivals(ctx, status.Name)
		}
		return err
	}
	leaving := subject.Want == nil && subject.Past.Found() != nil
	if mayStop := mode == Stopped || leaving || earlier != nil && earlier.Activity.isDown(); !mayStop {
		return nil
	}
	can, err := k.systemd.Abilities(ctx, status.Name)
	if err != nil {
		return err
	}
	s.seen.refusesStop = !can.Stop
	s.seen.wouldTakeDown, err = k.systemd.Dependents(ctx, status.Name)
	return err
}

// noteOneshot finds out whether a unit that is declared running is a oneshot that ends.
// The compiler knows that only of the units whose text the spec gives.
func (k *kind) noteOneshot(ctx context.Context, s *state, subject tasks.Subject, status systemd.Status) (err error) {
	if declared(cmp.Or(subject.Want, subject.Former)).Mode != Running || status.Active == "active" || status.Load != "loaded" {
		return nil
	}
	if s.seen.ends, err = k.systemd.EndsByDesign(ctx, status.Name); s.seen.ends {
		// nodectl may have started it before systemd had loaded its text. That start counts as its run.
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
