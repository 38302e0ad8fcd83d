package systemd

import (
	"context"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// Reboot has systemd reboot the machine in a moment, so that whoever started nodectl still gets its exit code.
func (m *Manager) Reboot(ctx context.Context) error {
	reboot := godbus.MakeVariant("reboot")
	_, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) (int, error) {
		return conn.StartTransientUnitContext(ctx, "nodectl-rebooting.service", "replace", []dbus.Property{
			dbus.PropDescription("Reboot for nodectl"), dbus.PropExecStart([]string{"/bin/sleep", "2"}, false),
			{Name: "SuccessAction", Value: reboot}, {Name: "FailureAction", Value: reboot},
		}, nil)
	})
	if err != nil && !isError(err, "org.freedesktop.systemd1.UnitExists") {
		return fmt.Errorf("cannot reboot: %w", err)
	}
	return nil
}

// AwaitStartup waits until the units that a boot starts have come up or failed.
// It does not wait for the end of the boot, since that may wait for this process.
func (m *Manager) AwaitStartup(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	return m.AwaitSteady(ctx, "multi-user.target")
}
