package tasktest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/host"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// NewHost returns an offline host with an empty root and a store of its own.
func NewHost(t *testing.T) *host.Host {
	t.Helper()
	return &host.Host{Root: t.TempDir(), Offline: true, CacheDir: t.TempDir(), Content: content.New(t.TempDir()), Log: zerolog.Nop(), Now: time.Now, Diagnostics: &host.Diagnostics{}}
}

// Past is a tasks.Past with fixed answers. The zero value knows nothing.
type Past struct{ AsFound, AsLeft, AsEarlier tasks.State }

// Found implements tasks.Past.
func (p Past) Found() tasks.State { return p.AsFound }

// Last implements tasks.Past.
func (p Past) Last() tasks.State { return p.AsLeft }

// Earlier implements tasks.Past.
func (p Past) Earlier() tasks.State { return p.AsEarlier }

// trial is a case whose change has been planned and recorded, and not yet made.
type trial struct {
	Case
	t     *testing.T
	op    tasks.Op
	found string
}

func begin(t *testing.T, given Case) *trial {
	t.Helper()
	c := &trial{Case: given, t: t}
	require.Equal(t, c.Kind.Name(), c.ID.Kind())
	c.found = c.snapshot()
	stored := encode(t, c.Want)
	want, err := c.Kind.DecodeDesired([]byte(stored))
	require.NoError(t, err)
	require.JSONEq(t, stored, encode(t, want), "the desired does not survive JSON")
	c.Want = want

	situation := c.situation(want, Past{})
	change, err := want.Diff(situation)
	require.NoError(t, err)
	require.NotEmpty(t, change.Action, "the case has nothing to do")
	require.NotEmpty(t, change.Reason, "a change must say why")
	if preparer, ok := c.Kind.(tasks.Preparer); ok {
		prepared, err := preparer.Prepare(t.Context(), tasks.Op{ID: c.ID, From: before(situation.Observed, change), To: change.To, Want: want})
		require.NoError(t, err)
		change.To = prepared.To
	}
	c.op = c.record(situation.Observed, change, want)
	require.Equal(t, c.found, c.snapshot(), "planning changed the node")
	return c
}

func before(observed tasks.State, change tasks.Change) tasks.State {
	if change.From != nil {
		return change.From
	}
	return observed
}

// record returns a change as a resumed run would find it in the journal.
func (c *trial) record(observed tasks.State, change tasks.Change, want tasks.Desired) tasks.Op {
	return tasks.Op{ID: c.ID, From: c.store(before(observed, change)), To: c.store(change.To), Want: want}
}

func (c *trial) store(state tasks.State) tasks.State {
	require.NotNil(c.t, state)
	require.NoError(c.t, c.Host.Content.Persist(c.t.Context(), state.Content()))
	decoded, err := c.Kind.DecodeState([]byte(encode(c.t, state)))
	require.NoError(c.t, err)
	require.True(c.t, state.Same(decoded) && decoded.Same(state), "the state does not survive JSON")
	require.Equal(c.t, state.View(), decoded.View())
	require.ElementsMatch(c.t, state.Content(), decoded.Content())
	return decoded
}

func (c *trial) owned() Past { return Past{AsFound: c.op.From, AsLeft: c.op.To} }

func (c *trial) situation(want tasks.Desired, past Past) tasks.Situation {
	seen := c.Kind.Observe(c.t.Context(), []tasks.Subject{{ID: c.ID, Want: want, Past: past}})
	require.Len(c.t, seen, 1)
	require.NoError(c.t, seen[0].Err)
	situation := tasks.Situation{ID: c.ID, Observed: seen[0].State, Past: past, Now: c.Host.Now(), Offline: c.Host.Offline, Final: true}
	if past.AsLeft != nil {
		situation.Previous = c.Want
	}
	return situation
}

func (c *trial) apply(op tasks.Op) {
	if vetter, ok := c.Kind.(tasks.Vetter); ok && op.Want != nil {
		require.NoError(c.t, vetter.Vet(c.t.Context(), op))
	}
	errs := c.Kind.Apply(c.t.Context(), []tasks.Op{op})
	require.Len(c.t, errs, 1)
	require.NoError(c.t, errs[0])
}

func (c *trial) interrupt() {
	if c.Interrupt != nil {
		c.Interrupt(c.t, c.op)
	}
}

func (c *trial) snapshot() string {
	if c.Snapshot == nil {
		return ""
	}
	return c.Snapshot(c.t)
}

func (c *trial) requireAt(state tasks.State) {
	seen := c.situation(c.Want, c.owned()).Observed
	require.True(c.t, seen.Same(state), "the node shows %s\nand not %s", encode(c.t, seen), encode(c.t, state))
}

func (c *trial) requireAsFound() {
	c.requireAt(c.op.From)
	require.Equal(c.t, c.found, c.snapshot())
}

// encode takes a tasks.State or a tasks.Desired.
func encode(t *testing.T, value interface{ Content() []content.Digest }) string {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}
