// Package metrics writes a node's state in Prometheus' text format.
package metrics

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"nodectl/internal/output/report"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// Node is what the metrics are taken from.
type Node struct {
	Head         *state.Head
	Owed         []state.Debt
	Check        *report.Check
	Paused       bool
	Certificates []report.Expiry
	Version      string
}

// Text returns the content of the metrics file.
func Text(n Node) []byte {
	var f file
	f.gauge("info", "The version of nodectl and the spec in force.").sample(1, "version", n.Version, "spec", report.Short(n.Head.InForce.Identity))
	f.gauge("last_run_timestamp_seconds", "When nodectl last looked at the node.").sample(seconds(n.Check.Time))
	f.gauge("last_success_timestamp_seconds", "When the node last matched today's spec; 0 for never.").sample(seconds(n.Check.LastSuccess))
	f.gauge("last_run_result", "1 for the result of the last run.")
	for _, result := range []report.Result{
		report.Unchanged, report.Applied, report.RolledBack, report.Failed, report.Partial, report.Held, report.Paused, report.Waiting, report.Rebooting,
	} {
		f.sample(flag(result == n.Check.Result), "result", string(result))
	}
	f.gauge("last_run_number", "The number of the last run that changed something or failed.").sample(int64(n.Head.LastRun))
	f.gauge("drifted_tasks", "Tasks that the last run found changed by someone else.").sample(int64(n.Check.Drift))
	f.gauge("failing_tasks", "Tasks whose repair keeps failing.").sample(int64(len(n.Head.Failing)))
	f.gauge("owed_restarts", "Units and commands that are still owed a restart, reload or run.").sample(owed(n.Owed))
	causes := slices.DeleteFunc(slices.Clone(n.Owed), func(debt state.Debt) bool { return debt.Verb != string(tasks.Reboot) })
	f.gauge("reboot_owed", "1 while a change waits for a reboot to take effect.").sample(flag(len(causes) > 0))
	for _, bill := range planner.Bills(causes) {
		f.gauge("reboot_owed_info", "The changes that wait for a reboot.").sample(1, "reason", bill.Reason())
	}
	f.gauge("held", "1 while a spec is held.").sample(flag(len(n.Head.Held) > 0))
	f.gauge("paused", "1 while the timer is paused.").sample(flag(n.Paused))
	f.gauge("on_trial", "1 while a run waits to be confirmed.").sample(flag(n.Head.Trial != nil))
	f.gauge("half_changed", "1 while a failed run has left the node between two specs.").sample(flag(n.Head.Stray != nil))
	if len(n.Certificates) > 0 {
		f.gauge("certificate_expiry_timestamp_seconds", "When a certificate ends.")
	}
	for _, cert := range n.Certificates {
		f.sample(seconds(cert.NotAfter), "name", tasks.ID(cert.ID).Name())
	}
	return f.text
}

type file struct {
	text []byte
	name string
}

func (f *file) gauge(name, help string) *file {
	f.name = "nodectl_" + name
	f.text = fmt.Appendf(f.text, "# HELP %s %s\n# TYPE %[1]s gauge\n", f.name, help)
	return f
}

// sample takes labels as names and values in turn.
func (f *file) sample(value int64, labels ...string) {
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(strings.ToValidUTF8(labels[i+1], "?"))
		pairs = append(pairs, labels[i]+`="`+escaped+`"`)
	}
	f.text = append(f.text, f.name...)
	if len(pairs) > 0 {
		f.text = fmt.Appendf(f.text, "{%s}", strings.Join(pairs, ","))
	}
	f.text = fmt.Appendf(f.text, " %d\n", value)
}

func owed(debts []state.Debt) (targets int64) {
	for _, bill := range planner.Bills(debts) {
		targets += flag(!bill.Has(tasks.Refresh) && !bill.Has(tasks.Reboot))
	}
	return targets
}

func seconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
