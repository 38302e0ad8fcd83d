package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/parallel"
)

// Record is what the journal knows of one task.
type Record struct {
	// Tenures are the times nodectl took the task on, oldest first. There is
	// more than one only where it was left on the node and declared again.
	Tenures []Tenure `json:"tenures"`
	// Last is the state in which nodectl left it.
	Last Payload `json:"last"`
	// DeclaredIn is a resolved spec that has the task, where the one in force may not.
	DeclaredIn content.Digest `json:"declaredIn,omitempty"`
	// Kept means that the task has left the spec and stayed on the node.
	Kept bool `json:"kept,omitempty"`
}

// Tenure is one period during which nodectl owned a task.
type Tenure struct {
	Since uint64  `json:"since"`
	Found Payload `json:"found"`
}

// Owned reports whether nodectl manages the task now.
func (r Record) Owned() bool { return len(r.Tenures) > 0 && !r.Kept }

// After returns the index of the first tenure that began after seq.
func (r Record) After(seq uint64) int {
	if i := slices.IndexFunc(r.Tenures, func(t Tenure) bool { return t.Since > seq }); i >= 0 {
		return i
	}
	return len(r.Tenures)
}

// A stored record is a flag and JSON. The flag answers what a run with nothing
// to do asks of every task, without decoding.
const (
	flagOwned = 'o'
	flagKept  = 'k'
)

// Record returns what is known of a task, the open run included.
func (f *Fold) Record(task string) (Record, error) {
	record, err := f.Stored(task)
	if t := f.openTrail(task); t != nil && err == nil {
		record = f.Open.affect(record, t)
	}
	return record, err
}

// Stored is Record without the open run.
//
// Deprecated: It is internal to nodectl.
func (f *Fold) Stored(task string) (Record, error) {
	record, err := decodeRecord(f.records[task])
	if err != nil {
		return record, fmt.Errorf("cannot read the record of %s: %w", task, err)
	}
	return record, nil
}

// Differing lists, in no order, the tasks whose records differ between two folds. It leaves out the open run.
//
// Deprecated: It is internal to nodectl.
func (f *Fold) Differing(other *Fold) []string {
	var differing []string
	for task, record := range f.records {
		if !bytes.Equal(record, other.records[task]) {
			differing = append(differing, task)
		}
	}
	for task := range other.records {
		if _, shared := f.records[task]; !shared {
			differing = append(differing, task)
		}
	}
	return differing
}

// ShareRecords frees the memory of those records that another fold has too.
//
// Deprecated: It is internal to nodectl.
func (f *Fold) ShareRecords(other *Fold) {
	for task, record := range other.records {
		if bytes.Equal(record, f.records[task]) {
			f.records[task] = record
		}
	}
}

// Owns reports whether nodectl manages a task.
func (f *Fold) Owns(task string) bool {
	if f.openTrail(task) != nil {
		record, err := f.Record(task)
		return err != nil || record.Owned()
	}
	stored, ok := f.records[task]
	return ok && stored[0] == flagOwned
}

// Tasks lists, in no order, every task that may have a record.
func (f *Fold) Tasks() []string { return slices.Collect(f.EachTask) }

// EachTask is Tasks as an iterator.
//
// Deprecated: It is internal to nodectl. Use Tasks.
func (f *Fold) EachTask(yield func(string) bool) {
	for task := range f.records {
		if !yield(task) {
			return
		}
	}
	if f.Open == nil {
		return
	}
	for task := range f.Open.trails {
		if _, recorded := f.records[task]; !recorded && !yield(task) {
			return
		}
	}
}

func (f *Fold) openTrail(task string) *trail {
	if f.Open == nil {
		return nil
	}
	return f.Open.trails[task]
}

// affect returns a record as the run leaves it so far.
func (r *Run) affect(record Record, t *trail) Record {
	reinstated := t.reinstated != nil && r.Undoing == nil
	if reinstated {
		record = *t.reinstated
		record.Tenures = slices.Clone(record.Tenures)
	}
	take := func(found Payload) {
		if !record.Owned() {
			record.Tenures = append(record.Tenures, Tenure{Since: r.First, Found: found})
			record.Last, record.Kept = found, false
		}
		// The spec in force is kept anyway, and a record must not keep it once it is superseded.
		if record.DeclaredIn = r.Spec.Tasks; r.Committed {
			record.DeclaredIn = ""
		}
	}
	if t.adopted != nil {
		take(*t.adopted)
		record.Last = *t.adopted
	}
	succeeded := true
	for _, i := range t.steps {
		step := &r.Steps[i]
		succeeded = step.Succeeded()
		if !step.Stands() {
			continue
		}
		if !step.Release {
			take(step.Before)
		}
		if step.Found != nil && len(record.Tenures) > 0 {
			record.Tenures[len(record.Tenures)-1].Found = *step.Found
		}
		if succeeded {
			record.Last = step.After
		}
	}
	if t.left != nil && !reinstated {
		record.DeclaredIn = t.left.Spec
	}
	if t.released != nil && succeeded && r.Undoing == nil && !reinstated {
		return r.release(record, t.released.Keep)
	}
	return record
}

func (r *Run) release(record Record, keep bool) Record {
	switch {
	case keep:
	case r.Back != nil:
		record.Tenures = record.Tenures[:record.After(r.Back.Seq)]
	case record.Owned():
		record.Tenures = record.Tenures[:len(record.Tenures)-1]
	}
	record.Kept = true
	return record
}

// keepTrails writes the open run's effects into the records.
func (f *Fold) keepTrails() error {
	tasks := slices.Collect(maps.Keys(f.Open.trails))
	encoded, errs := make([][]byte, len(tasks)), make([]error, len(tasks))
	parallel.Each(len(tasks), func(i int) {
		var record Record
		if record, errs[i] = f.Record(tasks[i]); errs[i] == nil {
			encoded[i], errs[i] = encodeRecord(tasks[i], record)
		}
	})
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	clear(f.Open.trails)
	for i, task := range tasks {
		f.setRecord(task, encoded[i])
	}
	return nil
}

// setRecord drops a task's record if it is given no bytes.
func (f *Fold) setRecord(task string, encoded []byte) {
	f.dirty[task] = true
	if encoded == nil {
		delete(f.records, task)
		return
	}
	f.records[task] = encoded
}

// encodeRecord returns no bytes for a record that has nothing to keep.
func encodeRecord(task string, record Record) ([]byte, error) {
	if len(record.Tenures) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the record of %s: %w", task, err)
	}
	flag := byte(flagOwned)
	if record.Kept {
		flag = flagKept
	}
	return append([]byte{flag}, data...), nil
}
