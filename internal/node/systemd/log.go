package systemd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"nodectl/internal/node/command"
)

// WithLog adds to a failure the last lines that a unit has logged since some time.
func (m *Manager) WithLog(ctx context.Context, failure error, unit string, since time.Time) error {
	if failure == nil || m.host.Offline || ctx.Err() != nil {
		return failure
	}
	const timeout = 5 * time.Second
	// The lines are a help, and the failure stands without them.
	_ = command.Run(ctx, timeout, []string{"journalctl", "--sync"})
	lines, _ := command.Output(ctx, timeout, []string{
		"journalctl", "--quiet", "--no-pager", "--output=cat", "--lines=20",
		"--unit=" + unit, fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000),
	})
	if earlier, ok := errors.AsType[*command.OutputError](failure); ok {
		lines = strings.TrimSpace(earlier.Output) + "\n" + lines
	}
	return &command.OutputError{Err: failure, Output: strings.TrimSpace(lines)}
}
