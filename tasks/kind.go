package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"nodectl/internal/node/command"
)

// Kind is the code for one type of task. It decodes, observes, changes and releases tasks of that type.
type Kind interface {
	Name() string
	DecodeDesired([]byte) (Desired, error)
	DecodeState([]byte) (State, error)

	// Release says how to give up a task that has left the spec: remove what
	// nodectl created, and put back what it took over. It is pure.
	Release(Situation) (Change, error)

	// Observe looks at the node and changes nothing. It answers in the order
	// asked, and offers the content of what it sees to the store.
	Observe(context.Context, []Subject) []Observation

	// Apply makes each subject match To, whatever it looks like now: an earlier call may have been
	// cut off halfway. Each success is durable when Apply returns, even if nothing had to change.
	// The operations do not depend on each other. Apply answers in the order asked.
	Apply(context.Context, []Op) []error
}

// ErrStale in the answer of Apply means that the node has changed since the plan in a way that makes
// the operation wrong. The task is then observed and diffed again.
var ErrStale = errors.New("the plan is out of date")

// Subject is something to observe.
type Subject struct {
	ID ID
	// Want is nil for what the spec does not declare.
	Want Desired
	// Former is, where Want is nil, what the task was last declared as, if that is known.
	Former Desired
	Past   Past
}

// Observation is a state, or the reason there is none.
type Observation struct {
	State State
	Err   error
}

// Op is one change to make. From is what was recorded before it, and need not
// be what is there: an undo swaps the two, whether or not the change was made.
type Op struct {
	ID       ID
	From, To State
	// Want is nil in a release and in an undo.
	Want Desired
	// Unfinished means, in an undo, that the change failed or is not known to have been made.
	Unfinished bool
}

// Preparer is a Kind whose changes need work, such as a new key, before they
// can be recorded. Prepare only adds content, and returns the state to apply.
// It is called in dependency order, and again whenever a task is diffed again.
type Preparer interface {
	Prepare(context.Context, Op) (Prepared, error)
}

// Prepared is the answer of Prepare. With no To, the change is called off.
type Prepared struct {
	To       State
	Warnings []string
}

// Vetter is a Kind that can reject a change without making it. Every operation
// of a wave is vetted before any is applied.
type Vetter interface {
	Vet(context.Context, Op) error
}

// Remote marks a Kind that does cluster work: it follows the node's part, and
// only goes forward.
type Remote interface {
	Remote()
}

// Kinds are the kinds that a program is wired with.
type Kinds []Kind

// Of returns the kind of a task.
func (kinds Kinds) Of(id ID) (Kind, error) {
	name := id.Kind()
	for _, kind := range kinds {
		if kind.Name() == name {
			return kind, nil
		}
	}
	return nil, fmt.Errorf("cannot handle %s: this version of nodectl has no %q tasks", id, name)
}

// IsRemote reports whether a task is cluster work.
func (kinds Kinds) IsRemote(id ID) bool {
	kind, _ := kinds.Of(id)
	_, remote := kind.(Remote)
	return remote
}

// Codec gives a Kind its two decoders. D and S are pointer types.
type Codec[D Desired, S State] struct{}

// DecodeDesired reads a stored Desired.
func (Codec[D, S]) DecodeDesired(data []byte) (Desired, error) {
	var desired D
	err := json.Unmarshal(data, &desired)
	return desired, err
}

// DecodeState reads a stored State.
func (Codec[D, S]) DecodeState(data []byte) (State, error) {
	var state S
	err := json.Unmarshal(data, &state)
	return state, err
}

// OutputError is a failure with text that helps to explain it, such as a
// command's output. The text is shown, and is kept out of the journal.
type OutputError = command.OutputError
