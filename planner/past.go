package planner

import (
	"fmt"

	"nodectl/state"
	"nodectl/tasks"
)

// past decodes a record only when asked: most diffs never look.
type past struct {
	in  *Input
	id  tasks.ID
	err error
}

func (in *Input) past(id tasks.ID) *past { return &past{in: in, id: id} }

func (p *past) Found() tasks.State {
	record := p.record(p.in.Fold)
	if p.in.rollback() && p.in.Goal.Task(p.id) == nil {
		if i := record.After(p.in.Run.Back.Seq); i < len(record.Tenures) {
			return p.decode(record.Tenures[i].Found)
		}
	}
	if !record.Owned() {
		return nil
	}
	return p.decode(record.Tenures[len(record.Tenures)-1].Found)
}

func (p *past) Last() tasks.State {
	record := p.record(p.in.Fold)
	if record.Owned() || record.Kept && p.in.rollback() {
		return p.decode(record.Last)
	}
	return nil
}

func (p *past) Since() []tasks.Op { return p.in.Since[p.id] }

func (p *past) Earlier() tasks.State {
	if p.in.Earlier == nil {
		return nil
	}
	if record := p.record(p.in.Earlier); record.Owned() {
		return p.decode(record.Last)
	}
	return nil
}

func (p *past) record(fold *state.Fold) state.Record {
	record, err := fold.Record(string(p.id))
	if err != nil {
		p.err = err
	}
	return record
}

func (p *past) decode(payload state.Payload) tasks.State {
	decoded, err := p.in.Decode(p.id, payload)
	if err != nil {
		p.err = err
	}
	return decoded
}

// Decode reads a task's state from the journal.
func (in *Input) Decode(id tasks.ID, payload state.Payload) (tasks.State, error) {
	kind, err := in.Kinds.Of(id)
	if err != nil {
		return nil, err
	}
	decoded, err := kind.DecodeState(payload.Data)
	if err != nil {
		return nil, fmt.Errorf("cannot read the recorded state of %s: %w", id, err)
	}
	return decoded, nil
}
