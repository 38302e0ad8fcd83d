package ownunits

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	trialUnit = "nodectl-trial.service"
	// bootMarker disappears at the next boot. The boot ID would not do: a soft reboot and a container's keep it.
	bootMarker = "/run/nodectl-trial"
	// CallerVariable tells nodectl which of its own units has started it.
	CallerVariable = "NODECTL_CALLER"
	trialCaller    = "trial"
)

// The unit sleeps instead of using a timer: once it runs, no change to systemd, to the clock or to
// nodectl's own binary can keep it from waking. With Type=notify its start succeeds only once the
// program itself has said that it is running and can read the journal.
const trialText = `[Unit]
Description=Revert a nodectl trial unless it is confirmed
After=local-fs.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=%s await-trial --lock-timeout 1h %s
Environment=` + CallerVariable + "=" + trialCaller + `
SyslogIdentifier=nodectl
TimeoutStartSec=60s
Restart=on-failure
RestartSec=10s
SuccessExitStatus=8
KillMode=mixed

[Install]
WantedBy=multi-user.target
`

// Reverter is the unit that reverts a trial at its deadline, or after the next boot.
type Reverter struct{ units *Units }

// Reverter does no I/O.
func (u *Units) Reverter() Reverter { return Reverter{units: u} }

func (r Reverter) dir() string     { return filepath.Join(r.units.stateDir, "trial") }
func (r Reverter) program() string { return filepath.Join(r.dir(), "nodectl") }

// Arm starts the unit, and returns once it has been seen running.
func (r Reverter) Arm(ctx context.Context, deadline time.Time) error {
	if r.units.host.Offline {
		return errors.New("--try needs a running system to revert on: leave out --root, or use `nodectl rollback`")
	}
	if err := r.Disarm(ctx); err != nil {
		return err
	}
	if err := r.arm(ctx, deadline); err != nil {
		return fmt.Errorf("cannot arm the trial's revert, so nothing was changed (see `journalctl -u %s`): %w", trialUnit, err)
	}
	return nil
}

func (r Reverter) arm(ctx context.Context, deadline time.Time) error {
	if err := r.units.refuseMasked(trialUnit); err != nil {
		return err
	}
	if err := errors.Join(copyProgram(r.program()), r.ExcuseBoot()); err != nil {
		return err
	}
	return r.startCopyOrInstalled(ctx, deadline)
}

func (r Reverter) startCopyOrInstalled(ctx context.Context, deadline time.Time) error {
	copyErr := r.start(ctx, r.program(), deadline)
	if copyErr == nil || ctx.Err() != nil {
		return copyErr
	}
	// A noexec mount or a security policy may forbid programs in the state folder.
	installed, err := os.Executable()
	if err == nil {
		err = r.start(ctx, installed, deadline)
	}
	if err != nil {
		return err
	}
	r.units.host.Diagnostics.Warn(fmt.Sprintf(
		"systemd cannot run the trial's copy of nodectl in %s, so the revert runs %s: it must still be there after a boot", r.dir(), installed))
	return nil
}

func (r Reverter) start(ctx context.Context, program string, deadline time.Time) error {
	u := r.units
	command, err := u.command(program)
	if err != nil {
		return err
	}
	if err := u.write(trialUnit, fmt.Sprintf(trialText, command, deadline.Format(time.RFC3339Nano))); err != nil {
		return err
	}
	if err := errors.Join(u.systemd.DaemonReload(ctx), u.systemd.Enable(ctx, trialUnit)); err != nil {
		return err
	}
	if err := u.systemd.Restart(ctx, trialUnit); err != nil {
		// Otherwise systemd would keep trying.
		return errors.Join(err, u.systemd.Stop(ctx, trialUnit))
	}
	return nil
}

// Armed is false for the trial of another state folder.
func (r Reverter) Armed() bool {
	_, err := os.Stat(r.dir())
	return err == nil && !r.units.host.Offline && r.units.exists(unitDir, trialUnit)
}

// Upgrade replaces the unit's copy of nodectl with this program, unless this process is the unit.
func (r Reverter) Upgrade() error {
	if isReverter() {
		return nil
	}
	if err := copyProgram(r.program()); err != nil {
		return fmt.Errorf("cannot copy nodectl to %s: %w", r.dir(), err)
	}
	return nil
}

// Restart writes the unit anew and restarts it, unless this process is the unit. Unlike Arm, it does not hide a boot.
func (r Reverter) Restart(ctx context.Context, deadline time.Time) error {
	if isReverter() {
		return nil
	}
	return r.startCopyOrInstalled(ctx, deadline)
}

// Disarm takes the unit away, if it is there.
func (r Reverter) Disarm(ctx context.Context) error {
	u := r.units
	if u.host.Offline {
		return nil
	}
	var err error
	if r.Armed() {
		if !isReverter() {
			err = u.systemd.Stop(ctx, trialUnit)
		}
		err = errors.Join(err, u.systemd.Disable(ctx, trialUnit), u.remove(trialUnit), u.systemd.DaemonReload(ctx), os.RemoveAll(bootMarker))
	}
	if err = errors.Join(err, os.RemoveAll(r.dir())); err != nil {
		return fmt.Errorf("cannot take away %s: %w", trialUnit, err)
	}
	return nil
}

// Rebooted reports whether the node has booted since the unit was armed.
func (Reverter) Rebooted() bool {
	_, err := os.Stat(bootMarker)
	return err != nil
}

// ExcuseBoot counts the present boot as the one that the unit was armed in.
func (Reverter) ExcuseBoot() error { return os.WriteFile(bootMarker, nil, 0o600) }

func isReverter() bool { return os.Getenv(CallerVariable) == trialCaller }
