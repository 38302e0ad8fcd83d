package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"nodectl/internal/node/systemd"
)

// noteDependents remembers the running units that systemd takes down along with one.
func (k *kind) noteDependents(ctx context.Context, unit string) error {
	found, err := k.systemd.Dependents(ctx, unit)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dependents[unit] = append(k.dependents[unit], found...)
	return nil
}

// reviveDependents starts those that stayed down when the unit did. systemd does not.
func (k *kind) reviveDependents(ctx context.Context, unit string) error {
	k.mu.Lock()
	dependents := slices.Clone(k.dependents[unit])
	k.mu.Unlock()
	for _, name := range dependents {
		status, err := k.systemd.Status(ctx, name)
		if err == nil && !status.Up() && status.Load == "loaded" {
			err = k.systemd.Start(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("a unit that went down with it is still down: %w", err)
		}
	}
	return nil
}

// noteStopped keeps a unit that was stopped on purpose from being revived.
func (k *kind) noteStopped(unit string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for other, dependents := range k.dependents {
		k.dependents[other] = slices.DeleteFunc(dependents, func(name string) bool { return name == unit })
	}
}

// restartSocket stops the socket's service for the moment: systemd refuses to listen while that runs.
func (k *kind) restartSocket(ctx context.Context, socket string) error {
	names, err := k.systemd.Triggers(ctx, socket)
	if err != nil {
		return err
	}
	services, err := k.systemd.Statuses(ctx, names)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(services, func(s systemd.Status) bool { return s.Up() || s.Looping() })
	if i < 0 {
		return k.systemd.Restart(ctx, socket)
	}
	service := services[i].Name
	if self, err := k.systemd.WouldKillUs(ctx, service); err != nil || self {
		return cmp.Or(err, fmt.Errorf("cannot restart %s: %s would have to stop, and %s", socket, service, runsUs))
	}
	if err := k.noteDependents(ctx, service); err != nil {
		return err
	}
	k.mu.Lock()
	k.dependents[socket] = slices.Concat(k.dependents[socket], []string{service}, k.dependents[service])
	k.mu.Unlock()
	if err := k.systemd.Stop(ctx, service); err != nil {
		return err
	}
	return cmp.Or(k.systemd.Restart(ctx, socket), k.reviveDependents(ctx, socket))
}
