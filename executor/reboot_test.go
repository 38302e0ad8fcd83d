package executor_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/executor"
	"nodectl/state"
)

func mayReboot(request *executor.Request) { request.MayReboot = true }

// withBoots gives the bench a machine, and returns what boots it.
func (b *bench) withBoots() (boot func()) {
	boots := 0
	b.x.Boot = func() string { return strconv.Itoa(boots) }
	return func() { boots++ }
}

// In these traces a crash is a power cut, so it is followed by a boot too.
func TestTracesWithReboots(t *testing.T) {
	v1 := []string{"a=1 reboot", "b=1 after:a", "ssh judge"}
	v2 := []string{"a=2 reboot", "b=2 after:a", "ssh judge"}
	for name, row := range map[string]struct {
		faults map[string][]string
		// noLeave runs without leave to reboot.
		noLeave bool
		calls   string
		result  state.Result
		owed    bool
	}{
		"checks wait for the boot": {calls: "a=2, b=2, REBOOT | run ssh", result: state.Applied},
		"a failure after it is undone with one more": {
			faults: map[string][]string{"run ssh": {"fail"}}, calls: "a=2, b=2, REBOOT | run ssh, b=1, a=1, REBOOT | ", result: state.RolledBack,
		},
		"a failure before it needs none": {faults: map[string][]string{"b=2": {"fail"}}, calls: "a=2, b=2, b=1, a=1", result: state.RolledBack},
		"a power cut among the changes is not the reboot": {
			faults: map[string][]string{"b=2": {"crash"}}, calls: "a=2, b=2 | b=2, REBOOT | run ssh", result: state.Applied,
		},
		"but it has picked up what must then be undone": {
			faults: map[string][]string{"b=2": {"crash", "fail"}}, calls: "a=2, b=2 | b=2, b=1, a=1, REBOOT | ", result: state.RolledBack,
		},
		"a power cut in the undo causes no third": {
			faults: map[string][]string{"run ssh": {"fail"}, "a=1": {"crash"}},
			calls:  "a=2, b=2, REBOOT | run ssh, b=1, a=1 | a=1, REBOOT | ", result: state.RolledBack,
		},
		"the planned boot is no attempt": {
			faults: map[string][]string{"b=2": {"crash", "crash", "crash"}}, calls: "a=2, b=2 | b=2 | b=2 | b=2, REBOOT | run ssh", result: state.Applied,
		},
		"a half-undone node is not rebooted": {
			faults: map[string][]string{"run ssh": {"fail"}, "a=1": {"fail"}}, calls: "a=2, b=2, REBOOT | run ssh, b=1, a=1", result: state.Failed, owed: true,
		},
		"without leave it stays owed": {noLeave: true, calls: "a=2, b=2, run ssh", result: state.Applied, owed: true},
		"unless the run is undone": {
			noLeave: true, faults: map[string][]string{"run ssh": {"fail"}}, calls: "a=2, b=2, run ssh, b=1, a=1", result: state.RolledBack,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			boot := b.withBoots()
			b.apply(v1...)
			boot()
			if row.faults != nil {
				b.faults = row.faults
			}
			report, err := b.try(func(request *executor.Request) { request.MayReboot = !row.noLeave }, v2...)
			require.NoError(t, err)
			var calls []string
			for ; report == nil || report.Rebooting; report = b.resume() {
				if report != nil {
					b.trace = append(b.trace, "REBOOT")
				}
				calls = append(calls, b.calls())
				require.Less(t, len(calls), 9)
				boot()
			}
			assert.Equal(t, row.calls, strings.Join(append(calls, b.calls()), " | "))
			assert.Equal(t, row.result, report.Result)
			assert.Equal(t, row.owed, len(b.head().Debts) > 0)
		})
	}
}

func TestARebootIsOwedUntilAnyBoot(t *testing.T) {
	b := newBench(t)
	boot := b.withBoots()
	b.apply("a=1 reboot")
	b.faults["b=1"] = []string{"fail"}
	require.Equal(t, state.RolledBack, b.apply("a=2 reboot", "b=1 after:a").Result)
	require.Len(t, b.x.Owed(new(b.head())), 1, "an undo does not cancel what an earlier run has left owed")

	boot()
	assert.Empty(t, b.x.Owed(new(b.head())))
	report, err := b.try(mayReboot, "a=1 reboot")
	require.NoError(t, err)
	assert.Equal(t, state.Unchanged, report.Result)
	assert.Empty(t, b.head().Debts)
}

func TestARebootThatNeverComesEndsInAnUndo(t *testing.T) {
	b := newBench(t)
	b.withBoots()
	report, err := b.try(mayReboot, "a=1 reboot")
	require.NoError(t, err)
	asked := 0
	for ; report.Rebooting && asked < 9; report = b.resume() {
		asked++
	}
	assert.Equal(t, 4, asked)
	assert.Equal(t, state.RolledBack, report.Result)
	assert.Empty(t, b.shows())
}

func TestWhatBreaksWithTheBootUndoesTheChange(t *testing.T) {
	for name, failedBefore := range map[string]bool{"it worked before": false, "it was failing already": true} {
		b := newBench(t)
		boot := b.withBoots()
		b.apply("a=1", "s=up")
		want := state.RolledBack
		if b.faults["s=up"] = []string{"fail", "fail"}; failedBefore {
			b.node["s"], want = "down", state.Failed
		}
		report, err := b.try(mayReboot, "a=2 reboot", "s=up")
		require.NoError(t, err)
		for b.node["s"] = "down"; report.Rebooting; report = b.resume() {
			boot()
		}
		assert.Equal(t, want, report.Result, name)
		assert.Equal(t, failedBefore, b.node["a"] == "2", name)
	}
}
