package ownunits

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	packaged "nodectl/packaging/systemd"
)

const (
	timerUnit   = "nodectl.timer"
	serviceUnit = "nodectl.service"
	resumeUnit  = "nodectl-resume.service"

	packagedProgram = "/usr/bin/nodectl"
)

var vendorDirs = []string{"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

// Install writes the units, enables them and starts the timer.
func (u *Units) Install(ctx context.Context, interval time.Duration, repairOnly bool) error {
	command, err := u.installedCommand()
	if err != nil {
		return err
	}
	reconcile := " reconcile"
	if repairOnly {
		reconcile += " --repair-only"
	}
	adjust := strings.NewReplacer(
		"ExecStart="+packagedProgram+" reconcile", "ExecStart="+command+reconcile,
		"ExecStart="+packagedProgram, "ExecStart="+command,
		"OnUnitInactiveSec=300s", fmt.Sprintf("OnUnitInactiveSec=%ds", interval/time.Second),
		"RandomizedDelaySec=30s", fmt.Sprintf("RandomizedDelaySec=%ds", interval/10/time.Second),
	)
	for _, name := range []string{serviceUnit, resumeUnit, timerUnit} {
		shipped, err := packaged.Units.ReadFile(name)
		if err != nil {
			return err
		}
		// A copy of a package's unit would hide the package's later ones.
		if text := adjust.Replace(string(shipped)); text == u.vendorText(name) {
			err = u.remove(name)
		} else {
			err = u.write(name, text)
		}
		if err != nil {
			return err
		}
	}
	if !u.host.Offline {
		if err := u.systemd.DaemonReload(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(u.systemd.Enable(ctx, resumeUnit), u.systemd.Enable(ctx, timerUnit)); err != nil || u.host.Offline {
		return err
	}
	return u.systemd.Start(ctx, timerUnit)
}

func (u *Units) installedCommand() (string, error) {
	if !u.host.Offline {
		program, err := os.Executable()
		if err != nil {
			return "", fmt.Errorf("cannot tell where this program is: %w", err)
		}
		return u.command(program)
	}
	if local := "/usr/local/bin"; u.exists(local, "nodectl") {
		return u.command(local + "/nodectl")
	}
	return u.command(packagedProgram)
}

func (u *Units) vendorText(name string) string {
	for _, dir := range vendorDirs {
		if path, err := u.path(dir, name); err == nil {
			if text, err := os.ReadFile(path); err == nil {
				return string(text)
			}
		}
	}
	return ""
}

func (u *Units) present(name string) bool {
	return u.exists(unitDir, name) || slices.ContainsFunc(vendorDirs, func(dir string) bool { return u.exists(dir, name) })
}

// Uninstall stops the timer and removes what Install wrote. A run that is going on is left to finish.
func (u *Units) Uninstall(ctx context.Context) error {
	if u.present(timerUnit) && !u.host.Offline {
		if err := u.systemd.Stop(ctx, timerUnit); err != nil {
			return err
		}
	}
	for _, name := range []string{timerUnit, resumeUnit, serviceUnit} {
		if u.present(name) {
			if err := errors.Join(u.systemd.Disable(ctx, name), u.remove(name)); err != nil {
				return err
			}
		}
	}
	if u.host.Offline {
		return nil
	}
	return u.systemd.DaemonReload(ctx)
}

// TimerStatus is the state of nodectl's timer.
type TimerStatus struct {
	Installed bool
	Active    bool
	Next      time.Time
}

// Timer reports on the timer.
func (u *Units) Timer(ctx context.Context) (timer TimerStatus, err error) {
	timer.Installed = u.exists(unitDir+"/timers.target.wants", timerUnit)
	if !u.host.Offline && u.present(timerUnit) {
		timer.Active, timer.Next, err = u.systemd.Timer(ctx, timerUnit)
	}
	return timer, err
}
