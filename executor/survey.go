package executor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// stepDeadline is a backstop: kinds give their commands and jobs shorter ones.
const stepDeadline = time.Hour

// survey gathers the planner's input from the store and the node. It changes neither.
type survey struct {
	*Executor
	in *planner.Input
	// places are those that a rollback has yet to bring back, and forgotten the tasks that were given up since its target.
	places    []effect.Target
	forgotten map[string]bool
	// jointOps are the operations of joint kinds that a rollback goes back over.
	jointOps []tasks.Op
	// isPreview means that the plan is to be shown, and not carried out.
	isPreview bool
}

func (x *Executor) newInput(fold *state.Fold, request *Request) *planner.Input {
	return &planner.Input{Kinds: x.Kinds, Run: &request.Began, Fold: fold, Now: x.Now(), Offline: x.Offline, Others: map[content.Digest]*planner.Catalog{}}
}

func (x *Executor) newSurvey(ctx context.Context, reader *state.Reader, fold *state.Fold, request *Request) (*survey, error) {
	in := x.newInput(fold, request)
	load := func(digest content.Digest) (*planner.Catalog, error) {
		var like tasks.Set
		if in.Goal != nil {
			like = in.Goal.Tasks
		}
		set, err := x.stored(ctx, reader, state.Spec{Tasks: digest}, like)
		return planner.NewCatalog(set), err
	}
	var err error
	if request.Goal != nil {
		in.Goal = planner.NewCatalog(request.Goal)
	} else if in.Goal, err = load(request.Spec.Tasks); err != nil {
		return nil, err
	}
	if in.InForce = in.Goal; fold.InForce.Tasks != request.Spec.Tasks {
		if in.InForce, err = load(fold.InForce.Tasks); err != nil {
			return nil, err
		}
	}
	if request.Back != nil {
		if in.Earlier, err = reader.At(request.Back.Seq); err != nil {
			return nil, err
		}
		in.Earlier.ShareRecords(fold)
	}
	others := in.Unexplained()
	if fold.Stray != nil {
		others = append(others, fold.Stray.Spec.Tasks)
	}
	for _, digest := range others {
		if in.Others[digest], err = load(digest); err != nil && !errors.Is(err, content.ErrMissing) {
			return nil, err
		}
	}
	s := &survey{Executor: x, in: in}
	return s, s.readPlaces(ctx, reader)
}

// Stored reads a resolved spec from the store.
func (x *Executor) Stored(ctx context.Context, reader *state.Reader, spec state.Spec) (tasks.Set, error) {
	return x.stored(ctx, reader, spec, nil)
}

func (x *Executor) stored(ctx context.Context, reader *state.Reader, spec state.Spec, like tasks.Set) (tasks.Set, error) {
	if spec.Tasks == "" {
		return tasks.Set{}, nil
	}
	data, err := readStored(ctx, reader, spec)
	if err != nil {
		return nil, err
	}
	return x.Kinds.DecodeSet(data, like)
}

func readStored(ctx context.Context, reader *state.Reader, spec state.Spec) ([]byte, error) {
	data, err := reader.Content().Read(ctx, spec.Tasks, math.MaxInt64-1)
	if err != nil {
		return nil, fmt.Errorf("cannot read a stored spec (`nodectl verify` says whether it is damaged or past retention): %w", err)
	}
	return data, nil
}

// plan observes and diffs one part of the run.
func (s *survey) plan(ctx context.Context, part planner.Part) *planner.Plan {
	return s.planTasks(ctx, part, s.in.Declared(part), s.in.Leaving(part))
}

func (s *survey) planTasks(ctx context.Context, part planner.Part, declared []*tasks.Task, leaving [][]*tasks.Task) *planner.Plan {
	ids := make([]tasks.ID, 0, len(declared))
	for _, task := range declared {
		ids = append(ids, task.ID)
	}
	for _, task := range slices.Concat(leaving...) {
		if s.in.NeedsLook(task) {
			ids = append(ids, task.ID)
		}
	}
	plan := s.in.Plan(declared, leaving, s.observe(ctx, ids))
	if part == planner.Node {
		s.previewRestores(ctx, plan)
	}
	return plan
}

func (s *survey) observe(ctx context.Context, ids []tasks.ID) planner.Observed {
	ctx, cancel := context.WithTimeout(ctx, stepDeadline)
	defer cancel()
	batches := byKind(ids, func(id tasks.ID) tasks.ID { return id })
	answers := make([][]tasks.Observation, len(batches))
	isIndependent := func(batch []tasks.ID) bool {
		kind, _ := s.Kinds.Of(batch[0])
		_, is := kind.(tasks.Independent)
		return is
	}
	var beside sync.WaitGroup
	for i, batch := range batches {
		if isIndependent(batch) {
			beside.Go(func() { answers[i] = s.observeBatch(ctx, batch) })
		}
	}
	for i, batch := range batches {
		if !isIndependent(batch) {
			answers[i] = s.observeBatch(ctx, batch)
		}
	}
	beside.Wait()
	observed := make(planner.Observed, len(ids))
	for i, batch := range batches {
		for n, seen := range answers[i] {
			observed[batch[n]] = seen
		}
	}
	return observed
}

// observeBatch takes tasks of one kind.
func (s *survey) observeBatch(ctx context.Context, ids []tasks.ID) []tasks.Observation {
	kind, err := s.Kinds.Of(ids[0])
	if err != nil {
		return slices.Repeat([]tasks.Observation{{Err: err}}, len(ids))
	}
	subjects := make([]tasks.Subject, len(ids))
	for i, id := range ids {
		subjects[i] = s.in.Subject(id)
	}
	return kind.Observe(ctx, subjects)
}

// foresee observes the targets of bills and fills the bills in.
func (s *survey) foresee(ctx context.Context, bills []*planner.Bill, goal func(tasks.ID) tasks.State) {
	var ids []tasks.ID
	for _, bill := range bills {
		if task := s.in.Goal.Task(bill.Target); !bill.Has(tasks.Refresh) && (task == nil || !task.Judge) {
			ids = append(ids, bill.Target)
		}
	}
	observed := s.observe(ctx, ids)
	for _, bill := range bills {
		s.in.Foresee(bill, observed[bill.Target], goal(bill.Target))
	}
	s.findObstacles(ctx, bills)
}

// checks returns a bill for each of the goal's checks.
func (s *survey) checks() []*planner.Bill {
	var bills []*planner.Bill
	for i := range s.in.Goal.Tasks {
		if task := &s.in.Goal.Tasks[i]; task.Judge {
			bills = append(bills, &planner.Bill{Payment: tasks.Payment{Target: task.ID, Verbs: []tasks.Verb{tasks.Run}}})
		}
	}
	return bills
}

// byKind splits items into batches of one kind, keeping their order.
func byKind[T comparable](items []T, idOf func(T) tasks.ID) [][]T {
	var batches [][]T
	position := map[string]int{}
	for _, item := range items {
		kind := idOf(item).Kind()
		i, ok := position[kind]
		if !ok {
			i, position[kind], batches = len(batches), len(batches), append(batches, nil)
		}
		batches[i] = append(batches[i], item)
	}
	return batches
}
