package state_test

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/content"
	"nodectl/state"
)

var epoch = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

// files maps a task to its text.
type files map[string]string

// node writes the events that an executor would, for tasks that are just text.
type node struct {
	testing.TB
	*state.Journal
	dir  string
	disk files
}

func newNode(tb testing.TB, found files) *node {
	n := &node{TB: tb, dir: filepath.Join(tb.TempDir(), "state"), disk: files{}}
	maps.Copy(n.disk, found)
	return n.open()
}

func (n *node) open() *node {
	journal, err := state.NewReader(n.dir).Lock(n.Context(), "the test", 0)
	require.NoError(n, err)
	n.Cleanup(func() { _ = journal.Close() })
	n.Journal = journal
	return n
}

// reopen also forgets the content that was only in memory.
func (n *node) reopen() {
	_ = n.Close()
	n.open()
}

// clone copies the state folder, and leaves the copy closed.
func (n *node) clone(tb testing.TB) *node {
	c := &node{TB: tb, dir: filepath.Join(tb.TempDir(), "state"), disk: maps.Clone(n.disk)}
	require.NoError(tb, os.CopyFS(c.dir, os.DirFS(n.dir)))
	return c
}

func (n *node) reader() *state.Reader { return state.NewReader(n.dir) }

func (n *node) needs(spec content.Digest) ([]content.Digest, error) {
	data, err := n.reader().Content().Read(n.Context(), spec, 1<<30)
	if err != nil {
		return nil, err
	}
	var named map[string]content.Digest
	err = json.Unmarshal(data, &named)
	return slices.Collect(maps.Values(named)), err
}

// run is a run being put together.
type run struct {
	*node
	first  state.Event
	stores []content.Digest
}

func (r *run) payload(text string, exists bool) state.Payload {
	if !exists {
		return state.Payload{Data: []byte(`{"absent":true}`)}
	}
	digest := r.Content().Add([]byte(text))
	r.stores = append(r.stores, digest)
	return state.Payload{Data: []byte(`{"digest":"` + digest + `"}`), Content: []content.Digest{digest}}
}

func (n *node) begin(mode state.Mode, spec state.Spec) *run {
	began := &state.Began{Number: n.Now().LastRun + 1, Actor: state.Actor{Command: "apply", User: "root"}, Mode: mode, Spec: spec}
	return &run{node: n, first: state.Event{Time: epoch, Began: began}}
}

func (r *run) set(task, text string, exists, release bool) {
	old, existed := r.disk[task]
	if release {
		r.first.Released = append(r.first.Released, state.Release{Task: task})
	}
	if old == text && existed == exists {
		if !release && !r.Now().Owns(task) {
			r.first.Adopted = append(r.first.Adopted, state.Adoption{Task: task, Seen: r.payload(old, existed)})
		}
		return
	}
	r.first.Intents = append(r.first.Intents, state.Intent{
		Task: task, Action: "update", Release: release, Before: r.payload(old, existed), After: r.payload(text, exists),
	})
	if r.disk[task] = text; !exists {
		delete(r.disk, task)
	}
}

func (r *run) start() *run {
	require.NoError(r, r.Content().Persist(r.Context(), r.stores))
	require.NoError(r, r.Append(r.first))
	return r
}

// finish returns the run's last event.
func (r *run) finish() uint64 {
	last := state.Event{Time: epoch, Committed: true, Ended: &state.Ended{Result: state.Applied}}
	for i := range r.first.Intents {
		last.Outcomes = append(last.Outcomes, state.Outcome{Step: i})
	}
	require.NoError(r, r.Append(last))
	return r.Now().Seq
}

func (n *node) text(payload state.Payload) (string, bool) {
	if len(payload.Content) == 0 {
		return "", false
	}
	data, err := n.reader().Content().Read(n.Context(), payload.Content[0], 1<<30)
	require.NoError(n, err)
	return string(data), true
}

func (r *run) converge(want files) *run {
	for _, task := range slices.Sorted(slices.Values(r.Now().Tasks())) {
		if _, stays := want[task]; !stays && r.Now().Owns(task) {
			record, err := r.Now().Record(task)
			require.NoError(r, err)
			text, exists := r.text(record.Tenures[len(record.Tenures)-1].Found)
			r.set(task, text, exists, true)
		}
	}
	for _, task := range slices.Sorted(maps.Keys(want)) {
		r.set(task, want[task], true, false)
	}
	return r
}

// change plans a change of spec.
func (n *node) change(want files) *run {
	r, named := n.begin(state.Change, state.Spec{}), map[string]content.Digest{}
	for task, text := range want {
		named[task] = r.payload(text, true).Content[0]
	}
	data, err := json.Marshal(named)
	require.NoError(n, err)
	spec := state.Spec{Identity: string(content.Sum(data)), Tasks: n.Content().AddDocument(data)}
	spec.Inputs = n.Content().AddDocument([]byte("inputs of " + spec.Identity))
	r.first.Began.Spec, r.first.Began.FromSources, r.stores = spec, true, append(r.stores, spec.Tasks, spec.Inputs)
	return r.converge(want)
}

func (n *node) apply(want files) uint64 { return n.change(want).start().finish() }

// repair sets one task under the spec in force, as a renewal or the repair of drift does.
func (n *node) repair(task, text string) uint64 {
	r := n.begin(state.Repair, n.Now().InForce.Spec)
	r.set(task, text, true, false)
	return r.start().finish()
}

// target reads from the store all that a rollback to seq would.
func (n *node) target(seq uint64) (state.InForce, files) {
	fold, err := n.reader().At(seq)
	require.NoError(n, err)
	if spec := fold.InForce.Spec; spec.Tasks != "" {
		needed, err := n.needs(spec.Tasks)
		require.NoError(n, err)
		for _, digest := range append(needed, spec.Inputs) {
			n.text(state.Payload{Content: []content.Digest{digest}})
		}
	}
	want := files{}
	for _, task := range fold.Tasks() {
		record, err := fold.Record(task)
		require.NoError(n, err)
		if record.Owned() {
			want[task], _ = n.text(record.Last)
		}
	}
	return fold.InForce, want
}

func (n *node) planRollback(seq uint64) *run {
	inForce, want := n.target(seq)
	r := n.begin(state.Rollback, inForce.Spec)
	r.first.Began.Back = &state.Position{Seq: seq, InForce: inForce}
	return r.converge(want)
}

func (n *node) rollback(seq uint64) { n.planRollback(seq).start().finish() }

func (n *node) collect(keep state.Retention) state.Collected {
	keep.Needs = n.needs
	collected, err := n.Collect(n.Context(), keep)
	require.NoError(n, err)
	return collected
}

func (n *node) retained(seq uint64) bool {
	retained, err := n.reader().Retained(seq)
	require.NoError(n, err)
	return retained
}

func (n *node) stored(text string) bool {
	stored, err := n.reader().Content().Stored(content.Sum([]byte(text)))
	require.NoError(n, err)
	return stored
}

func (n *node) release() {
	if n.Journal != nil {
		_ = n.Close()
	}
}

// verify and mend give the lock up for good.
func (n *node) verify(head string) *state.Verdict {
	n.release()
	verdict, err := n.reader().Verify(n.Context(), state.Inspection{Head: head, Needs: n.needs})
	require.NoError(n, err)
	return verdict
}

func (n *node) mend() *state.Repaired {
	n.release()
	actor := state.Actor{Command: "verify --repair", User: "root"}
	done, verdict, err := n.reader().Repair(n.Context(), state.Inspection{Needs: n.needs}, actor, time.Now())
	require.NoError(n, err)
	require.False(n, verdict.Damaged(), messages(verdict))
	return cmp.Or(done, &state.Repaired{})
}

func (n *node) path(names ...string) string { return filepath.Join(n.dir, filepath.Join(names...)) }

// edit rewrites a file of the state folder in place.
func (n *node) edit(path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(n, err)
	require.NoError(n, os.WriteFile(path, change(data), 0o600))
}

// tree maps the files under a part of the state folder to their bytes.
func (n *node) tree(under string) files {
	tree := files{}
	require.NoError(n, filepath.WalkDir(n.path(under), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "lock" {
			return err
		}
		data, err := os.ReadFile(path)
		tree[path] = string(data)
		return err
	}))
	return tree
}

// holding returns the file of the store that has some text in it.
func (n *node) holding(text string) string {
	for path, data := range n.tree("content") {
		if strings.Contains(data, text) {
			return path
		}
	}
	return ""
}

func messages(v *state.Verdict) string {
	var lines []string
	for _, finding := range v.Findings {
		lines = append(lines, string(finding.Grade)+": "+finding.Message+" -> "+finding.Next)
	}
	return strings.Join(lines, "\n")
}
