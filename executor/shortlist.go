package executor

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"nodectl/internal/storage/cachefile"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// shortlist spares a run with nothing to do the decoding of the spec in force. It holds for one
// point in the journal, at which nodectl owned every task of that spec and no other.
//
// It says nothing of the node. Each run still asks the kinds whether the outlined tasks are settled.
type shortlist struct {
	// listed has a flag for each task of the spec. It is set for those that need a step even if all others are settled.
	listed []bool
	sieves []*sieve
}

// shortlistFile returns no path if nothing is to be cached.
func (x *Executor) shortlistFile(fold *state.Fold) (path, key string) {
	if x.CacheDir == "" || cachefile.Program() == "" {
		return "", ""
	}
	return filepath.Join(x.CacheDir, "shortlist"), fmt.Sprintln(cachefile.Program(), fold.Hash)
}

// onlyLooksAfter reports whether a request asks for no more than to keep the stored spec in force as it is.
func (request *Request) onlyLooksAfter(fold *state.Fold) bool {
	return request.Goal == nil && request.Mode == state.Repair && request.Back == nil && len(request.Force) == 0 &&
		request.Spec.Tasks == fold.InForce.Tasks && fold.Open == nil
}

// surveyByShortlist returns a survey of the listed tasks alone, if all others are settled.
// Otherwise it returns what it has learned of which tasks are settled, if anything.
func (x *Executor) surveyByShortlist(ctx context.Context, journal *state.Journal, request *Request) (_ *survey, settled []bool, err error) {
	fold := journal.Now()
	path, key := x.shortlistFile(fold)
	if path == "" || !request.onlyLooksAfter(fold) {
		return nil, nil, nil
	}
	list := decodeShortlist(cachefile.Read(path), key)
	if list == nil {
		return nil, nil, nil
	}
	settled = x.sift(ctx, list.sieves, len(list.listed))
	for i, isListed := range list.listed {
		if !isListed && !settled[i] {
			return nil, settled, nil
		}
	}
	set, err := x.listedTasks(ctx, journal.Reader, request.Spec, list.listed)
	if err != nil {
		return nil, nil, err
	}
	in := x.newInput(fold, request)
	in.Goal, in.Abridged = planner.NewCatalog(set), true
	in.InForce = in.Goal
	return &survey{Executor: x, in: in}, nil, nil
}

func (x *Executor) listedTasks(ctx context.Context, reader *state.Reader, spec state.Spec, listed []bool) (tasks.Set, error) {
	if !slices.Contains(listed, true) {
		return tasks.Set{}, nil
	}
	stored, err := readStored(ctx, reader, spec)
	if err != nil {
		return nil, err
	}
	return x.Kinds.DecodeSet(pickLines(stored, listed), nil)
}

func pickLines(data []byte, picks []bool) (picked []byte) {
	for line := range bytes.Lines(data) {
		if picks[0] {
			picked = append(picked, line...)
		}
		picks = picks[1:]
	}
	return picked
}

// unabridge reads the whole spec, for a run that has turned out to have work.
func (s *survey) unabridge(ctx context.Context, reader *state.Reader) error {
	set, err := s.Stored(ctx, reader, s.in.Run.Spec)
	s.in.Goal, s.in.Abridged = planner.NewCatalog(set), false
	s.in.InForce = s.in.Goal
	return err
}

// saveShortlist follows a run that has succeeded. The run began when the newest event had the hash before.
func (r *run) saveShortlist(before string) {
	fold, goal := r.fold, r.in.Goal
	path, key := r.shortlistFile(fold)
	moved := fold.Hash != before
	// A spec that is read afresh every time has no use for a shortlist, and is not to pay for one in every run.
	if path == "" || r.in.Abridged || !moved && r.request.Goal != nil || len(fold.Forgotten) > 0 || fold.InForce.Tasks != r.request.Spec.Tasks {
		return
	}
	next := r.in.NextRepair()
	if !next.MaySift(slices.Concat(next.Leaving(planner.Node), next.Leaving(planner.Cluster))) {
		return
	}
	if r.sieves == nil {
		r.sieves, r.canSettle = r.outline(goal.Tasks)
	}
	// What a run has just dealt with is likely to be settled. If it is not, the next run makes a better list.
	likely := r.settled
	if moved || likely == nil {
		likely = r.canSettle
	}
	list := shortlist{sieves: r.sieves, listed: next.Unsifted(likely)}
	if err := cachefile.Write(path, list.encode(key)); err != nil {
		r.Log.Debug().Err(err).Msg("cannot save the shortlist")
	}
}
