package service

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

var _ tasks.PaymentInspector = (*kind)(nil)

// NeedsRefresh finds the units whose text may have changed without a change to any unit file
// that the spec knows. Generators run only in a daemon-reload, and may read any file.
func (k *kind) NeedsRefresh(ctx context.Context, targets []tasks.ID) (bool, error) {
	if k.host.Offline {
		return false, nil
	}
	catalog, err := k.systemd.Catalog()
	if err != nil {
		return false, err
	}
	for _, target := range targets {
		unit, err := catalog.Unit(target.Name(), nil)
		if err != nil {
			return false, err
		}
		if unit.Mask != "" || systemd.IsTemplate(unit.Name) {
			continue
		}
		if unit.File == "" || unit.Generated() || slices.ContainsFunc(unit.DropIns, systemd.IsGenerated) {
			return true, nil
		}
		if changed, err := k.systemd.FilesChanged(ctx, unit.Name); changed || err != nil {
			return changed, err
		}
	}
	return false, nil
}

// Obstacle finds the jobs that systemd refuses however often it is asked.
func (k *kind) Obstacle(ctx context.Context, p tasks.Payment, action tasks.Action) (string, error) {
	status, err := k.systemd.Status(ctx, unitOf(p))
	if err != nil {
		return "", err
	}
	job := jobFor(p, action, status)
	switch {
	case job == noJob:
		return "", nil
	case status.Load == "not-found" && status.Up() && !stateOf(p.Observed).Exists:
		return "it is running, but its unit file is gone or no longer generated; bring that back, or stop the unit", nil
	case status.Load != "loaded":
		// The job fails with systemd's own explanation.
		return "", nil
	}
	can, err := k.systemd.Abilities(ctx, status.Name)
	switch {
	case err != nil:
		return "", err
	case job == reloadJob && can.Reload && status.Up():
		return "", nil
	case !can.Start:
		return "systemd refuses to start it on request (see RefuseManualStart); use `state: triggered`, and let another unit start it", nil
	case job != startJob && !can.Stop && can.Reload:
		return refusesStop + "; name it in `reloads` instead", nil
	case job != startJob && !can.Stop:
		return refusesStop + "; run the program's own command for that in `onChange` instead", nil
	}
	return k.obstacleBehindSocket(ctx, status.Name)
}

func (k *kind) obstacleBehindSocket(ctx context.Context, socket string) (string, error) {
	service, err := k.serviceHolding(ctx, socket)
	if err != nil || service == "" {
		return "", err
	}
	if self, err := k.systemd.WouldKillUs(ctx, service); err != nil || self {
		return fmt.Sprintf("%s would have to stop, and %s", service, runsUs), err
	}
	if can, err := k.systemd.Abilities(ctx, service); err != nil || !can.Stop {
		return fmt.Sprintf("%s would have to stop, and %s", service, refusesStop), err
	}
	return "", nil
}

// Coupling asks systemd, so that it covers the units that the spec does not declare.
func (k *kind) Coupling(ctx context.Context, p tasks.Payment, action tasks.Action) (tasks.Coupling, error) {
	unit := unitOf(p)
	status, err := k.systemd.Status(ctx, unit)
	if err != nil {
		return tasks.Coupling{}, err
	}
	prerequisites, err := k.systemd.Prerequisites(ctx, unit)
	if err != nil {
		return tasks.Coupling{}, err
	}
	rivals, err := k.systemd.Rivals(ctx, unit)
	if err != nil {
		return tasks.Coupling{}, err
	}
	// A rival's own job would cancel this one, or be cancelled by it.
	coupling := tasks.Coupling{Uses: idsOf(unit), After: idsOf(slices.Concat(prerequisites, rivals)...), Displaces: idsOf(rivals...)}
	if jobFor(p, action, status) == noJob {
		return coupling, nil
	}
	service, err := k.serviceHolding(ctx, unit)
	if err != nil {
		return coupling, err
	}
	interrupted, err := k.systemd.Dependents(ctx, unit)
	if err == nil && service != "" {
		var behind []string
		behind, err = k.systemd.Dependents(ctx, service)
		interrupted = slices.Concat(interrupted, []string{service}, behind)
		coupling.Uses = idsOf(unit, service)
	}
	coupling.Interrupts = idsOf(slices.DeleteFunc(interrupted, func(name string) bool { return name == unit })...)
	return coupling, err
}

// serviceHolding returns the running service of a socket. It returns nothing for any other type of unit.
func (k *kind) serviceHolding(ctx context.Context, socket string) (string, error) {
	if path.Ext(socket) != ".socket" {
		return "", nil
	}
	service, err := k.systemd.ServiceOf(ctx, socket)
	if err != nil || service == "" {
		return "", err
	}
	status, err := k.systemd.Status(ctx, service)
	if err != nil || !status.Up() && !status.Looping() {
		return "", err
	}
	return service, nil
}

// unitOf returns the real name of a target, which may be an alias.
func unitOf(p tasks.Payment) string { return cmp.Or(stateOf(p.Observed).Unit, p.Target.Name()) }

func idsOf(units ...string) []tasks.ID {
	var ids []tasks.ID
	for _, unit := range units {
		ids = append(ids, tasks.NewID(Manager.Kind(), unit))
	}
	return ids
}
