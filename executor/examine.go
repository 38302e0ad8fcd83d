package executor

import (
	"context"
	"sync"

	"nodectl/tasks"
)

// Vital is what an examination found of one task.
//
// Deprecated: It is internal to nodectl.
type Vital struct {
	ID tasks.ID
	tasks.Pulse
	// Err says why the task does not work.
	Err error
}

// Examination chooses what to examine, and how closely.
//
// Deprecated: It is internal to nodectl.
type Examination struct {
	// Declared are examined if they are expected to work.
	Declared tasks.Set
	// Changed are examined whether or not they are declared.
	Changed []string
	// Probes runs the tasks' probes too.
	Probes bool
}

// Examine looks at the tasks whose kind is a tasks.Examiner.
//
// Deprecated: It is internal to nodectl.
func (x *Executor) Examine(ctx context.Context, e Examination) (vitals []Vital) {
	changed, wants := map[tasks.ID]bool{}, map[tasks.ID]tasks.Desired{}
	for _, id := range e.Changed {
		changed[tasks.ID(id)], wants[tasks.ID(id)] = true, nil
	}
	for i := range e.Declared {
		wants[e.Declared[i].ID] = e.Declared[i].Want
	}
	var mu sync.Mutex
	var running sync.WaitGroup
	for id, want := range wants {
		kind, _ := x.Kinds.Of(id)
		examiner, ok := kind.(tasks.Examiner)
		if !ok || id.Name() == "" {
			continue
		}
		running.Go(func() {
			pulse, err := examiner.Pulse(ctx, id, want)
			if !pulse.Expected && !changed[id] {
				return
			}
			if err == nil && e.Probes {
				err = examiner.Examine(ctx, id, want)
			}
			mu.Lock()
			defer mu.Unlock()
			vitals = append(vitals, Vital{ID: id, Pulse: pulse, Err: err})
		})
	}
	running.Wait()
	return vitals
}
