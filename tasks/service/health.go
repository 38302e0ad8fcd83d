package service

import (
	"context"
	"fmt"
	"path"
	"time"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

const (
	defaultSettle = 2 * time.Second
	watchEvery    = 200 * time.Millisecond
)

// watch checks that a unit stays up for its `settle` time, and then passes its probe.
func (k *kind) watch(ctx context.Context, unit string, health Health) error {
	oneshot, err := k.systemd.IsOneshot(ctx, unit)
	if err != nil {
		return err
	}
	alive, err := k.aliveCheck(ctx, unit, oneshot)
	if err != nil {
		return err
	}
	var settle time.Duration
	if health.Settle != nil {
		settle = *health.Settle
	} else if path.Ext(unit) == ".service" && !oneshot {
		// Other units leave no process that could die.
		settle = defaultSettle
	}
	for end := time.Now().Add(settle); ; {
		if err := alive(ctx); err != nil {
			return err
		}
		left := time.Until(end)
		if left <= 0 {
			break
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(left, watchEvery)):
		}
	}
	if health.Probe == nil {
		return nil
	}
	if err := health.Probe.Wait(ctx, alive); err != nil {
		return err
	}
	return alive(ctx)
}

// aliveCheck returns a check that fails once the unit has ended, even if systemd has started it again.
func (k *kind) aliveCheck(ctx context.Context, unit string, oneshot bool) (func(context.Context) error, error) {
	first, err := k.systemd.Life(ctx, unit)
	return func(ctx context.Context) error {
		status, err := k.systemd.Status(ctx, unit)
		if err != nil {
			return err
		}
		if oneshot && status.Active == "inactive" {
			// A oneshot is inactive once it has done its work.
			return nil
		}
		if !status.Up() {
			return fmt.Errorf("%s did not stay up: %s", unit, k.systemd.WhyDown(ctx, unit))
		}
		life, err := k.systemd.Life(ctx, unit)
		if err == nil && life != first {
			err = fmt.Errorf("%s did not stay up: it ended, and systemd started it again", unit)
		}
		return err
	}, err
}

// Pulse takes a unit for down if it has failed, or if it is declared running and is not up.
func (k *kind) Pulse(ctx context.Context, id tasks.ID, desired tasks.Desired) (tasks.Pulse, error) {
	want, unit := declared(desired), id.Name()
	if want.Health.None || want.Mode != "" && want.Mode != Running || systemd.IsTemplate(unit) {
		return tasks.Pulse{}, nil
	}
	pulse := tasks.Pulse{Expected: want.Mode == Running || want.Health.Probe != nil}
	status, err := k.systemd.Status(ctx, unit)
	if err != nil {
		return pulse, err
	}
	if ends, err := k.systemd.EndsByDesign(ctx, unit); ends || err != nil {
		return tasks.Pulse{}, err
	}
	if !status.Up() && (want.Mode == Running || status.Active != "inactive") {
		return pulse, fmt.Errorf("%s is down: %s", unit, k.systemd.WhyDown(ctx, unit))
	}
	life, err := k.systemd.Life(ctx, unit)
	pulse.Life, pulse.Crashes = life.Began, int(life.Restarts)
	return pulse, err
}

// Examine passes over a unit that the spec lets be stopped, and that is.
func (k *kind) Examine(ctx context.Context, id tasks.ID, desired tasks.Desired) error {
	want, unit := declared(desired), id.Name()
	if pulse, err := k.Pulse(ctx, id, desired); err != nil || pulse.Life == 0 {
		return err
	}
	if status, err := k.systemd.Status(ctx, unit); err != nil || status.Active == "inactive" && want.Mode != Running {
		return err
	}
	return want.withhold(k.watch(ctx, unit, want.Health))
}
