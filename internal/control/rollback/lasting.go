package rollback

import (
	"cmp"
	"fmt"
	"slices"

	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// LeftByUndo lists what an undone run has left on the node: the commands that it ran, and its repairs.
func LeftByUndo(reader *state.Reader, run *state.Run) ([]report.Lasting, error) {
	if run.Result != state.RolledBack {
		return nil, nil
	}
	lasting, err := commandsRun(reader, run.First, run.Last)
	if err == nil {
		lasting, err = addNotes(lasting, reader, run.First, run.Last)
	}
	for i := range run.Steps {
		step := &run.Steps[i]
		repair := report.Lasting{ID: cmp.Or(step.PartOf, step.Task), Reason: "it was repaired, and a repair stays"}
		if step.Repair && !step.Implicit && step.Stands() && !slices.Contains(lasting, repair) {
			lasting = append(lasting, repair)
		}
	}
	return lasting, err
}

// LeftByRollback lists what stays of the runs between a rollback's target and the event before. If the
// rollback has been made, last is its last event, and otherwise it equals before.
func LeftByRollback(reader *state.Reader, rollback *state.Began, before, last uint64) ([]report.Lasting, error) {
	if rollback.Back == nil {
		return nil, nil
	}
	lasting, err := commandsRun(reader, rollback.Back.Seq+1, before)
	if err != nil {
		return lasting, err
	}
	return addNotes(lasting, reader, rollback.Back.Seq+1, last)
}

// addNotes adds what the kinds themselves have said cannot be taken back, between two events.
func addNotes(lasting []report.Lasting, reader *state.Reader, first, last uint64) ([]report.Lasting, error) {
	var steps []string
	err := reader.Events(first, last, func(event *state.Event, _ string) error {
		if event.Began != nil {
			steps = nil
		}
		for i := range event.Intents {
			steps = append(steps, cmp.Or(event.Intents[i].PartOf, event.Intents[i].Task))
		}
		for _, outcome := range slices.Concat(event.Outcomes, event.Restored) {
			if outcome.Lasting == "" || outcome.Step >= len(steps) {
				continue
			}
			if note := (report.Lasting{ID: steps[outcome.Step], Reason: outcome.Lasting}); !slices.Contains(lasting, note) {
				lasting = append(lasting, note)
			}
		}
		return nil
	})
	if err != nil {
		err = fmt.Errorf("cannot tell what is not taken back: %w", err)
	}
	return lasting, err
}

// commandsRun lists the tasks whose command was started between two events, such as a file's onChange or a
// unit that runs once. nodectl cannot know what they did. Checks are left out, since they only look.
func commandsRun(reader *state.Reader, first, last uint64) ([]report.Lasting, error) {
	var lasting []report.Lasting
	listed, owesCommand := map[string]bool{}, map[string]bool{}
	started := map[string]bool{}
	var run int
	add := func(task string) {
		if !listed[task] {
			listed[task] = true
			lasting = append(lasting, report.Lasting{ID: task, Reason: fmt.Sprintf("its command ran in run %d", run)})
		}
	}
	err := reader.Events(first, last, func(event *state.Event, _ string) error {
		if event.Began != nil {
			run = event.Began.Number
			clear(owesCommand)
			clear(started)
		}
		for _, receipt := range event.Paid {
			// A restart of a unit that runs once is a command too. A check's receipt is silent.
			if started[receipt.Target] && receipt.Action == string(tasks.Ran) && !receipt.Silent {
				add(receipt.Target)
			}
		}
		for _, owed := range event.Owed {
			owesCommand[owed.Target] = owesCommand[owed.Target] || owed.Verb == string(tasks.Run)
		}
		for _, target := range event.Paying {
			// A command that was cut off has no receipt, so it counts from its start.
			started[target] = true
			if owesCommand[target] {
				add(target)
			}
		}
		return nil
	})
	if err != nil {
		err = fmt.Errorf("cannot tell which commands were run and are not taken back: %w", err)
	}
	return lasting, err
}
