package outcome

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"nodectl/internal/output/report"
	"nodectl/internal/storage/durable"
)

const lastCheckName = "checked.json"

// LastCheck is the last time that a run compared the node with its spec. It has a file
// of its own, because a run with nothing to do adds nothing to the journal.
type LastCheck struct {
	Time        time.Time `json:"time"`
	Command     string    `json:"command"`
	Result      Result    `json:"result"`
	Drift       int       `json:"drift"`
	Note        string    `json:"note,omitempty"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
}

// ReadLastCheck returns nil if the file is missing or damaged.
func ReadLastCheck(stateDir string) *LastCheck {
	var check LastCheck
	data, err := os.ReadFile(filepath.Join(stateDir, lastCheckName))
	if err != nil || json.Unmarshal(data, &check) != nil {
		return nil
	}
	return &check
}

// SaveAsLastCheck records the outcome. It returns the record even if it cannot write it.
func (o *Outcome) SaveAsLastCheck(stateDir, command string, now time.Time) (*LastCheck, error) {
	check := &LastCheck{Time: now.UTC().Truncate(time.Second), Command: command, Result: o.Result, Drift: o.details.DriftCount()}
	if o.Result == Waiting || o.Result == Held || o.Run == nil && o.Result == Unchanged {
		check.Note = o.Note
	} else if o.Run == nil {
		check.Note = o.Failure
	}
	if o.Result.Succeeded() {
		check.LastSuccess = check.Time
	} else if previous := ReadLastCheck(stateDir); previous != nil {
		check.LastSuccess = previous.LastSuccess
	}
	data, err := json.Marshal(check)
	if err != nil {
		return check, err
	}
	return check, durable.WriteUnsynced(filepath.Join(stateDir, lastCheckName), data, 0o600)
}

// Report returns the check as it is printed, or nil if there is none.
func (c *LastCheck) Report() *report.Check {
	if c == nil {
		return nil
	}
	return &report.Check{Time: c.Time, Command: c.Command, Result: report.Result(c.Result), Drift: c.Drift, Note: c.Note, LastSuccess: c.LastSuccess}
}
