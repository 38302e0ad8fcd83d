package rig

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// SpecPath is where Apply, TryApply and Plan write the spec: in the folder that nodectl reads by default.
const SpecPath = "/etc/nodectl/spec.yaml"

// A Report is what nodectl prints with -o json. It is declared here, apart from the product's own
// types, so that the tests notice when a promised key changes.
type Report struct {
	// Run is 0 where the run has no number.
	Run      int       `json:"run"`
	Command  string    `json:"command"`
	Result   string    `json:"result"`
	Started  time.Time `json:"started"`
	User     string    `json:"user"`
	Message  string    `json:"message"`
	Changes  []Change  `json:"changes"`
	Skipped  []Change  `json:"skipped"`
	Warnings []string  `json:"warnings"`
	Note     string    `json:"note"`
	Error    struct {
		Message string `json:"message"`
		Task    string `json:"task"`
	} `json:"error"`

	// Exit has the exit code and the raw output.
	Exit Result `json:"-"`
}

// A Change is one entry of a report.
type Change struct {
	ID     string `json:"id"`
	Action string `json:"action"`
	Drift  bool   `json:"drift"`
	Reason string `json:"reason"`
}

func (r Report) String() string { return r.Exit.String() }

// Actions lists the changes in order, each like "update file:/etc/hosts".
func (r Report) Actions() []string {
	var actions []string
	for _, change := range r.Changes {
		actions = append(actions, change.Action+" "+change.ID)
	}
	return actions
}

// Drifted lists the IDs of the changes that are marked as drift.
func (r Report) Drifted() []string {
	var ids []string
	for _, change := range r.Changes {
		if change.Drift {
			ids = append(ids, change.ID)
		}
	}
	return ids
}

// Decode reads the report of a command that was given -o json.
func Decode(t testing.TB, result Result) Report {
	t.Helper()
	report := Report{Exit: result}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), "%s", result)
	return report
}

// Nodectl runs nodectl with -o json. It must exit 0. For text, or another shape of JSON, use Sh.
func (n *Node) Nodectl(args ...string) Report {
	n.t.Helper()
	report := n.TryNodectl(args...)
	report.Exit.must(n.t)
	return report
}

// TryNodectl is Nodectl for any exit code.
func (n *Node) TryNodectl(args ...string) Report {
	n.t.Helper()
	return Decode(n.t, n.Try("nodectl -o json "+Quote(args...)))
}

// Apply writes a spec to SpecPath and applies it, with any further flags. It must exit 0.
func (n *Node) Apply(spec string, flags ...string) Report {
	n.t.Helper()
	return n.Nodectl(n.withSpec("apply", spec, flags)...)
}

// TryApply is Apply for any exit code.
func (n *Node) TryApply(spec string, flags ...string) Report {
	n.t.Helper()
	return n.TryNodectl(n.withSpec("apply", spec, flags)...)
}

// Plan writes a spec to SpecPath and plans it. It must exit 0.
func (n *Node) Plan(spec string, flags ...string) Report {
	n.t.Helper()
	return n.Nodectl(n.withSpec("plan", spec, flags)...)
}

func (n *Node) withSpec(command, spec string, flags []string) []string {
	n.t.Helper()
	n.Write(SpecPath, spec)
	return append([]string{command, "-f", SpecPath}, flags...)
}
