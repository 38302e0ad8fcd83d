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
	lasting, err := readLasting(reader, run.First, run.Last, run.Last)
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
	return readLasting(reader, rollback.Back.Seq+1, before, last)
}

// readLasting lists the commands that were run from the event first to lastCommand, and then the kinds' notes up to last.
func readLasting(reader *state.Reader, first, lastCommand, last uint64) ([]report.Lasting, error) {
	commands := newCommandsRun()
	var notes kindsNotes
	err := reader.Events(first, last, func(event *state.Event, _ string) error {
		if event.Seq <= lastCommand {
			commands.read(event)
		}
		notes.read(event)
		return nil
	})
	if err != nil {
		err = fmt.Errorf("cannot tell what is not taken back: %w", err)
	}
	return slices.Concat(commands.lasting, notes.lasting), err
}

// kindsNotes gathers what the kinds themselves have said cannot be taken back.
type kindsNotes struct {
	lasting []report.Lasting
	// steps has the task of each step of the run that is being read.
	steps []string
}

func (n *kindsNotes) read(event *state.Event) {
	if event.Began != nil {
		n.steps = nil
	}
	for i := range event.Intents {
		n.steps = append(n.steps, cmp.Or(event.Intents[i].PartOf, event.Intents[i].Task))
	}
	for _, outcome := range slices.Concat(event.Outcomes, event.Restored) {
		if outcome.Lasting == "" || outcome.Step >= len(n.steps) {
			continue
		}
		if note := (report.Lasting{ID: n.steps[outcome.Step], Reason: outcome.Lasting}); !slices.Contains(n.lasting, note) {
			n.lasting = append(n.lasting, note)
		}
	}
}

// commandsRun gathers the tasks whose command was started, such as a file's onChange or a unit that
// runs once. nodectl cannot know what they did. Checks are left out, since they only look.
type commandsRun struct {
	lasting []report.Lasting
	listed  map[string]bool

	// These are about the run that is being read.
	run                  int
	owesCommand, started map[string]bool
}

func newCommandsRun() *commandsRun {
	return &commandsRun{listed: map[string]bool{}, owesCommand: map[string]bool{}, started: map[string]bool{}}
}

func (c *commandsRun) read(event *state.Event) {
	if event.Began != nil {
		c.run = event.Began.Number
		clear(c.owesCommand)
		clear(c.started)
	}
	for _, receipt := range event.Paid {
		// A restart of a unit that runs once is a command too. A check's receipt is silent.
		if c.started[receipt.Target] && receipt.Action == string(tasks.Ran) && !receipt.Silent {
			c.add(receipt.Target)
		}
	}
	for _, owed := range event.Owed {
		c.owesCommand[owed.Target] = c.owesCommand[owed.Target] || owed.Verb == string(tasks.Run)
	}
	for _, target := range event.Paying {
		// A command that was cut off has no receipt, so it counts from its start.
		c.started[target] = true
		if c.owesCommand[target] {
			c.add(target)
		}
	}
}

func (c *commandsRun) add(task string) {
	if !c.listed[task] {
		c.listed[task] = true
		c.lasting = append(c.lasting, report.Lasting{ID: task, Reason: fmt.Sprintf("its command ran in run %d", c.run)})
	}
}
