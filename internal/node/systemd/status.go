package systemd

import (
	"context"
	"fmt"
	"math"
	"os"
	"path"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"
)

// Status is what a running systemd says of a unit.
type Status struct {
	// Name is the unit's own, where it was asked for by an alias.
	Name string
	// Load, Active and Sub are its LoadState, ActiveState and SubState.
	Load, Active, Sub string
	// Job is the number of its pending job, or 0.
	Job uint32
}

// Looping reports whether the unit has ended and is waiting to be restarted.
func (s Status) Looping() bool { return strings.HasPrefix(s.Sub, "auto-restart") }

// Up reports whether the unit is running or on its way there.
func (s Status) Up() bool {
	return s.Active != "" && s.Active != "inactive" && s.Active != "failed" && s.Active != "deactivating" && !s.Looping()
}

// Changing reports whether the unit is starting, reloading or stopping, or has a job that waits to.
func (s Status) Changing() bool {
	return !s.Looping() && (s.Job != 0 || s.Active != "active" && s.Active != "inactive" && s.Active != "failed")
}

// Statuses asks about units in one request, and answers in the order asked. A
// unit that does not exist has the Load "not-found". Templates have no status.
func (m *Manager) Statuses(ctx context.Context, units []string) ([]Status, error) {
	if len(units) == 0 {
		return nil, nil
	}
	listed, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) ([]dbus.UnitStatus, error) {
		return conn.ListUnitsByNamesContext(ctx, units)
	})
	if err != nil {
		return nil, err
	}
	if len(listed) != len(units) {
		return nil, fmt.Errorf("systemd does not take all of these for unit names: %s", strings.Join(units, ", "))
	}
	statuses := make([]Status, len(listed))
	for i, u := range listed {
		statuses[i] = Status{Name: u.Name, Load: u.LoadState, Active: u.ActiveState, Sub: u.SubState, Job: u.JobId}
	}
	return statuses, nil
}

// Status asks about one unit.
func (m *Manager) Status(ctx context.Context, unit string) (Status, error) {
	statuses, err := m.Statuses(ctx, []string{unit})
	if err != nil {
		return Status{}, fmt.Errorf("cannot ask about %s: %w", unit, err)
	}
	return statuses[0], nil
}

// property reads one property of a section such as Unit or Service. Where this
// version of systemd or this type of unit has no such property, it is zero.
func property[T any](ctx context.Context, m *Manager, unit, section, name string) (T, error) {
	p, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) (*dbus.Property, error) {
		return conn.GetUnitTypePropertyContext(ctx, unit, section, name)
	})
	var value T
	switch {
	case err == nil:
		value, _ = p.Value.Value().(T)
	case !isError(err, "org.freedesktop.DBus.Error.UnknownProperty") && !isError(err, "org.freedesktop.DBus.Error.UnknownInterface"):
		return value, fmt.Errorf("cannot read %s of %s: %w", name, unit, err)
	}
	return value, nil
}

// sectionOf returns the section for a unit's type: Service for a.service.
func sectionOf(unit string) string {
	suffix := path.Ext(unit)
	if len(suffix) < 2 {
		return "Unit"
	}
	return strings.ToUpper(suffix[1:2]) + suffix[2:]
}

// Since returns when a unit last began to start, or the zero time.
func (m *Manager) Since(ctx context.Context, unit string) (time.Time, error) {
	micros, err := property[uint64](ctx, m, unit, "Unit", "InactiveExitTimestamp")
	return fromMicros(micros), err
}

func fromMicros(micros uint64) time.Time {
	if micros == 0 || micros > math.MaxInt64 {
		return time.Time{}
	}
	return time.UnixMicro(int64(micros))
}

// Life changes each time that a unit is started again.
type Life struct {
	Restarts uint32
	// Began is for systemd before 235, which does not count restarts.
	Began uint64
}

// Life identifies the present run of a unit.
func (m *Manager) Life(ctx context.Context, unit string) (life Life, err error) {
	if life.Restarts, err = property[uint32](ctx, m, unit, "Service", "NRestarts"); err == nil {
		life.Began, err = property[uint64](ctx, m, unit, "Unit", "InactiveExitTimestampMonotonic")
	}
	return life, err
}

// IsOneshot reports whether a unit is a service of Type=oneshot.
func (m *Manager) IsOneshot(ctx context.Context, unit string) (bool, error) {
	kind, err := property[string](ctx, m, unit, "Service", "Type")
	return kind == "oneshot", err
}

// EndsByDesign reports whether a unit is a oneshot that is inactive once its job is done.
func (m *Manager) EndsByDesign(ctx context.Context, unit string) (bool, error) {
	if oneshot, err := m.IsOneshot(ctx, unit); !oneshot {
		return false, err
	}
	remains, err := property[bool](ctx, m, unit, "Service", "RemainAfterExit")
	return !remains && err == nil, err
}

// Abilities says which jobs systemd accepts for a loaded unit. RefuseManualStart and RefuseManualStop count.
type Abilities struct{ Start, Stop, Reload bool }

// Abilities asks which jobs a unit accepts.
func (m *Manager) Abilities(ctx context.Context, unit string) (can Abilities, err error) {
	for name, answer := range map[string]*bool{"CanStart": &can.Start, "CanStop": &can.Stop, "CanReload": &can.Reload} {
		if *answer, err = property[bool](ctx, m, unit, "Unit", name); err != nil {
			return can, err
		}
	}
	// A device cannot be started, but a start job waits for it to appear.
	can.Start = can.Start || path.Ext(unit) == ".device"
	return can, nil
}

// FilesChanged reports whether systemd has noticed that a unit's files are newer than what it has loaded.
// systemd misses some changes, so only a yes can be trusted.
func (m *Manager) FilesChanged(ctx context.Context, unit string) (bool, error) {
	return property[bool](ctx, m, unit, "Unit", "NeedDaemonReload")
}

// Timer reports whether a timer is armed, and when it fires next. That is the
// zero time where it is not known, as while the unit that it starts is running.
func (m *Manager) Timer(ctx context.Context, unit string) (active bool, next time.Time, err error) {
	status, err := m.Status(ctx, unit)
	if err != nil || !status.Up() {
		return false, next, err
	}
	wall, err := property[uint64](ctx, m, unit, "Timer", "NextElapseUSecRealtime")
	if err != nil {
		return true, next, err
	}
	next = fromMicros(wall)
	monotonic, err := property[uint64](ctx, m, unit, "Timer", "NextElapseUSecMonotonic")
	var now unix.Timespec
	if at := fromMicros(monotonic); !at.IsZero() && unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) == nil {
		if at = time.Now().Add(at.Sub(time.Unix(now.Unix()))); next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return true, next, err
}

// WouldKillUs reports whether stopping a unit, given by its own name, would end this process.
func (m *Manager) WouldKillUs(ctx context.Context, unit string) (bool, error) {
	if !inControlGroup(ownControlGroups(), unit) {
		return false, nil
	}
	// Such a unit, as sshd is, leaves the processes that it started alone.
	mode, err := property[string](ctx, m, unit, "Service", "KillMode")
	if err != nil || mode != "process" {
		return true, err
	}
	main, err := property[uint32](ctx, m, unit, "Service", "MainPID")
	return int64(main) == int64(os.Getpid()), err
}

func ownControlGroups() string {
	// A process with no control group is in no unit.
	groups, _ := os.ReadFile("/proc/self/cgroup")
	return string(groups)
}

func inControlGroup(groups, unit string) bool {
	for line := range strings.Lines(groups) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		if (controllers == "" || controllers == "name=systemd") && strings.Contains(group+"/", "/"+unit+"/") {
			return true
		}
	}
	return false
}
