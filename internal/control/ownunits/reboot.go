package ownunits

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const rebootUnit = "nodectl-reboot.service"

const rebootText = `[Unit]
Description=Finish a nodectl run after its reboot
After=local-fs.target

[Service]
Type=simple
ExecStart=%s resume --lock-timeout 1h
Environment=` + CallerVariable + `=boot
SyslogIdentifier=nodectl
KillMode=mixed
# 4 means that the run was undone, and 8 that it reboots again.
SuccessExitStatus=4 8

[Install]
WantedBy=multi-user.target
`

// Resumer is the unit that finishes a run after a boot, also on a node that has no timer.
type Resumer struct{ units *Units }

// Resumer does no I/O.
func (u *Units) Resumer() Resumer { return Resumer{units: u} }

func (r Resumer) dir() string { return filepath.Join(r.units.stateDir, "reboot") }

// Arm enables the unit for the next boot.
func (r Resumer) Arm(ctx context.Context) error {
	u, program := r.units, filepath.Join(r.dir(), "nodectl")
	err := copyProgram(program)
	if err == nil && unix.Access(program, unix.X_OK) != nil {
		// The state folder is on a noexec mount.
		program, err = os.Executable()
	}
	command, commandErr := u.command(program)
	if err = errors.Join(err, commandErr); err == nil {
		err = u.write(rebootUnit, fmt.Sprintf(rebootText, command))
	}
	if err == nil {
		err = u.systemd.Enable(ctx, rebootUnit)
	}
	if err != nil {
		return fmt.Errorf("cannot set up %s to finish the run after a reboot, so nothing was changed: %w", rebootUnit, err)
	}
	return nil
}

// Disarm takes the unit away. It may be what calls this.
func (r Resumer) Disarm(ctx context.Context) (err error) {
	if u := r.units; u.exists(unitDir, rebootUnit) {
		err = errors.Join(u.systemd.Disable(ctx, rebootUnit), u.remove(rebootUnit), u.systemd.DaemonReload(ctx))
	}
	if err = errors.Join(err, os.RemoveAll(r.dir())); err != nil {
		return fmt.Errorf("cannot take away %s: %w", rebootUnit, err)
	}
	return nil
}

// StartedByBoot reports whether this process is one of the units that finish a run after a boot.
func StartedByBoot() bool { return os.Getenv(CallerVariable) == "boot" }
