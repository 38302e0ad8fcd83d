package ownunits

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"nodectl/internal/storage/durable"
)

const (
	trialUnit = "nodectl-trial.service"
	// trialMarker is lost at the next boot, a soft or a container's one too, which keep the boot ID.
	trialMarker = "/run/nodectl-trial"
	// TrialCaller is the caller that the trial's unit names in CallerVariable.
	TrialCaller = "trial"
	// CallerVariable tells nodectl which of its own units has started it.
	CallerVariable = "NODECTL_CALLER"
)

// The unit sleeps instead of using a timer: once it runs, no change to systemd,
// to the clock or to nodectl's own binary can keep it from waking.
const trialText = `[Unit]
Description=Revert a nodectl trial unless it is confirmed
After=local-fs.target
StartLimitIntervalSec=0

[Service]
Type=simple
ExecStart=%s await-trial --lock-timeout 1h %s
Environment=` + CallerVariable + "=" + TrialCaller + `
SyslogIdentifier=nodectl
Restart=on-failure
RestartSec=10s
KillMode=mixed

[Install]
WantedBy=multi-user.target
`

// ArmTrial starts the unit that reverts at the deadline or the next boot.
func (u *Units) ArmTrial(ctx context.Context, deadline time.Time) error {
	if u.host.Offline {
		return errors.New("--try needs a running system to revert on: leave out --root, or use `nodectl rollback`")
	}
	if err := u.DisarmTrial(ctx); err != nil {
		return err
	}
	if err := u.arm(ctx, deadline); err != nil {
		return fmt.Errorf("cannot arm the trial's revert, so nothing was changed: %w", err)
	}
	return nil
}

func (u *Units) arm(ctx context.Context, deadline time.Time) error {
	program, err := u.keepProgram(ctx)
	if err != nil {
		return err
	}
	command, err := u.command(program)
	if err != nil {
		return err
	}
	if err := os.WriteFile(trialMarker, nil, 0o600); err != nil {
		return err
	}
	if err := u.write(trialUnit, fmt.Sprintf(trialText, command, deadline.Format(time.RFC3339Nano))); err != nil {
		return err
	}
	if err := errors.Join(u.systemd.DaemonReload(ctx), u.systemd.Enable(ctx, trialUnit)); err != nil {
		return err
	}
	return u.systemd.Start(ctx, trialUnit)
}

func (u *Units) trialDir() string { return filepath.Join(u.stateDir, "trial") }

// keepProgram copies this program for the revert: the trial may replace it, and a boot may clear its folder.
func (u *Units) keepProgram(ctx context.Context) (string, error) {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return "", err
	}
	defer self.Close()
	if err := durable.MkdirAll(u.trialDir()); err != nil {
		return "", err
	}
	temp, err := os.CreateTemp(u.trialDir(), durable.TempPattern)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(temp, self)
	if err = errors.Join(err, temp.Chmod(0o700)); err != nil {
		durable.Discard(temp)
		return "", err
	}
	kept := filepath.Join(u.trialDir(), "nodectl")
	if err := errors.Join(durable.Publish(temp, kept), durable.SyncDir(u.trialDir())); err != nil {
		return "", err
	}
	if exec.CommandContext(ctx, kept, "version").Run() != nil {
		// The state folder may be mounted noexec.
		return os.Executable()
	}
	return kept, nil
}

// DisarmTrial takes the revert away, if it is there.
func (u *Units) DisarmTrial(ctx context.Context) error {
	if !u.armedHere() {
		return nil
	}
	var stopped error
	if os.Getenv(CallerVariable) != TrialCaller {
		stopped = u.systemd.Stop(ctx, trialUnit)
	}
	err := errors.Join(stopped, u.systemd.Disable(ctx, trialUnit), u.remove(trialUnit), u.systemd.DaemonReload(ctx),
		os.RemoveAll(trialMarker), os.RemoveAll(u.trialDir()))
	if err != nil {
		return fmt.Errorf("cannot take away %s: %w", trialUnit, err)
	}
	return nil
}

// armedHere is false for the trial of another state folder.
func (u *Units) armedHere() bool {
	_, err := os.Stat(u.trialDir())
	return err == nil && u.exists(unitDir, trialUnit)
}

// BootedSinceTrial reports whether the node has booted since a trial was armed.
func BootedSinceTrial() bool {
	_, err := os.Stat(trialMarker)
	return err != nil
}
