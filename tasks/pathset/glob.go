// Package pathset has the kinds of task whose paths only the node can tell:
// all that a pattern matches, and all that a folder holds beyond what is declared.
package pathset

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
	"nodectl/tasks/internal/parts"
)

// limit bounds the paths of one task, since they are all in one journal event.
const limit = 10_000

// Glob sets the mode and owner of what a pattern matches. The pattern is the task's name.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Glob struct {
	// Type is File or Directory. Matches of another type are left alone.
	Type  rootfs.Type `json:"type"`
	Mode  *uint32     `json:"mode,omitempty"`
	Owner string      `json:"owner,omitempty"`
	Group string      `json:"group,omitempty"`
}

// Content implements tasks.Desired.
func (*Glob) Content() []content.Digest { return nil }

// matches has the permissions of each path. Paths are escaped by package bytename. Its JSON is a stored format.
type matches struct {
	Type  rootfs.Type        `json:"type,omitempty"`
	Paths parts.List[string] `json:"paths,omitempty"`

	// owner is known of an observed state only.
	owner owner.Lookup
}

const permissionsFormat = "%04o %d:%d"

func permissionsOf(e rootfs.Entry) string {
	return fmt.Sprintf(permissionsFormat, e.Mode, e.UID, e.GID)
}

func withPermissions(e rootfs.Entry, permissions string) rootfs.Entry {
	_, _ = fmt.Sscanf(permissions, "%o %d:%d", &e.Mode, &e.UID, &e.GID) // permissionsOf wrote it.
	return e
}

// matchesOf returns no matches for nil.
func matchesOf(s tasks.State) *matches {
	if known, ok := s.(*matches); ok {
		return known
	}
	return &matches{}
}

func (m *matches) Same(other tasks.State) bool { return m.Paths.Agrees(matchesOf(other).Paths) }

func (*matches) Content() []content.Digest { return nil }

func (m *matches) View() (view tasks.View) {
	for _, p := range m.Paths {
		view.Fields = append(view.Fields, tasks.Field{Name: bytename.Display(p.Key), Value: p.Value})
	}
	return view
}

type globKind struct {
	tasks.Codec[*Glob, *matches]
	fs *rootfs.FS
}

// NewGlobs returns the kind for patterns.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func NewGlobs(fs *rootfs.FS) tasks.Kind { return &globKind{fs: fs} }

func (*globKind) Name() string { return "glob" }

func (k *globKind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	observations, owners := make([]tasks.Observation, len(subjects)), k.fs.Owners()
	for i, subject := range subjects {
		now := &matches{Type: matchesOf(subject.Past.Last()).Type}
		if want, declared := subject.Want.(*Glob); declared {
			now.Type, now.owner = want.Type, owner.LookUp(ctx, owners, want.Owner, want.Group)
		}
		observations[i] = tasks.Observation{State: now, Err: k.match(ctx, subject.ID.Name(), now)}
	}
	return observations
}

// match follows a shell: a wildcard matches no slash, and no leading dot.
func (k *globKind) match(ctx context.Context, pattern string, now *matches) error {
	queries := []rootfs.Query{{Path: "/"}}
	for part := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		var next []rootfs.Query
		for _, folder := range queries {
			names, err := k.fs.List(folder.Path)
			if err != nil {
				return err
			}
			for _, name := range names {
				if fits, _ := path.Match(strings.ReplaceAll(part, "[!", "[^"), name); fits && (name[0] != '.' || part[0] == '.') {
					next = append(next, rootfs.Query{Path: path.Join(folder.Path, name), Shallow: true})
				}
			}
		}
		if queries = next; len(queries) > limit {
			return fmt.Errorf("it matches more than %d paths; make it narrower", limit)
		}
	}
	for i, seen := range k.fs.ObserveAll(ctx, queries) {
		if seen.Err != nil {
			return seen.Err
		}
		if seen.Type == now.Type {
			now.Paths = append(now.Paths, parts.Part[string]{Key: bytename.Escape(queries[i].Path), Value: permissionsOf(seen.Entry)})
		}
	}
	return nil
}

// Diff implements tasks.Desired.
func (g *Glob) Diff(s tasks.Situation) (change tasks.Change, err error) {
	now, to := matchesOf(s.Observed), &matches{Type: g.Type}
	for _, p := range now.Paths {
		e := withPermissions(rootfs.Entry{}, p.Value)
		decision, err := now.owner.Decide(s, owner.IDs{UID: e.UID, GID: e.GID})
		if err != nil {
			return change, err
		}
		e.Mode, e.UID, e.GID = *cmp.Or(g.Mode, &e.Mode), decision.UID, decision.GID
		to.Paths = append(to.Paths, parts.Part[string]{Key: p.Key, Value: permissionsOf(e)})
		change.Reason = cmp.Or(change.Reason, decision.Wait)
		if decision.Skipped != nil {
			change.Skipped = decision.Skipped
		}
	}
	change.Deferred = change.Reason != ""
	differing := now.Paths.Differing(to.Paths)
	if len(differing) == 0 && !change.Deferred {
		return change, nil
	}
	change.Action, change.To = tasks.Update, to
	change.Reason = cmp.Or(change.Reason, fmt.Sprintf("%d of the %d matches have another mode or owner", len(differing), len(now.Paths)))
	if found := matchesOf(s.Past.Found()).Paths; s.Past.Found() != nil {
		// Paths come and go, as logs do, and those that have gone are not remembered.
		change.Found = &matches{Type: g.Type, Paths: slices.Concat(found.Without(found.Without(now.Paths)), differing.Without(found))}
	}
	return change, nil
}

// Release puts back the permissions of each path that is still as nodectl left it.
func (*globKind) Release(s tasks.Situation) (tasks.Change, error) {
	now, history := matchesOf(s.Observed), parts.History[string]{Found: matchesOf(s.Past.Found()).Paths, Last: matchesOf(s.Past.Last()).Paths}
	to := &matches{Type: now.Type}
	for _, left := range history.ToGiveBack(nil) {
		if value, exists := now.Paths.Get(left.Key); exists && value == left.Value {
			_, found, _ := history.GiveBack(left, value)
			to.Paths = append(to.Paths, found)
		}
	}
	if len(to.Paths) == 0 {
		return tasks.Change{}, nil
	}
	return tasks.Change{Action: tasks.Update, Reason: "it left the spec, and its matches are put back as they were found", To: to}, nil
}

func (k *globKind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		to := matchesOf(op.To)
		var writes []rootfs.Write
		for _, p := range to.Paths.Differing(matchesOf(op.From).Paths) {
			// Going by place, the write creates no file that has gone meanwhile.
			name := bytename.Unescape(p.Key)
			seen := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: name, Shallow: true, Locate: true}})[0]
			if errs[i] = cmp.Or(errs[i], seen.Err); seen.Err == nil && seen.Type == to.Type {
				writes = append(writes, rootfs.Write{Path: name, At: seen.Place, To: withPermissions(seen.Entry, p.Value), Task: string(op.ID)})
			}
		}
		errs[i] = cmp.Or(errs[i], cmp.Or(k.fs.Restore(ctx, writes)...))
	}
	return errs
}
