package systemd

import (
	"context"
	"encoding/json"
	"errors"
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
	// Errors are ignored, since the failure is still worth reporting without its log.
	_ = command.Run(ctx, timeout, []string{"journalctl", "--sync"})
	// With --since, some versions of journalctl give the first lines and not the last.
	entries, _ := command.Output(ctx, timeout, []string{
		"journalctl", "--quiet", "--no-pager", "--all", "--output=json", "--lines=20", "--unit=" + unit,
	})
	lines := messagesSince(entries, since)
	if earlier, ok := errors.AsType[*command.OutputError](failure); ok {
		lines = strings.TrimSpace(earlier.Output) + "\n" + lines
	}
	return &command.OutputError{Err: failure, Output: strings.TrimSpace(lines)}
}

// messagesSince reads the JSON output of journalctl, and returns a line for each entry that is new enough.
func messagesSince(entries string, since time.Time) string {
	var lines strings.Builder
	for line := range strings.Lines(entries) {
		var entry struct {
			Micros  int64           `json:"__REALTIME_TIMESTAMP,string"`
			Message json.RawMessage `json:"MESSAGE"`
		}
		if json.Unmarshal([]byte(line), &entry) != nil || entry.Micros < since.UnixMicro() {
			continue
		}
		// A message with colours or other unprintable bytes comes as a list of numbers.
		var text string
		var raw []byte
		if json.Unmarshal(entry.Message, &text) != nil && json.Unmarshal(entry.Message, &raw) == nil {
			text = strings.ToValidUTF8(string(raw), "?")
		}
		lines.WriteString(text + "\n")
	}
	return lines.String()
}
