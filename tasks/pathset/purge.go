package pathset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Purge removes what a folder holds and the spec does not declare. The folder is the task's name.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Purge struct {
	// Declared are the paths that stay, with all that they hold. Entered are the folders that
	// stay and are purged too. Both are sorted, and escaped by package bytename.
	Declared []string `json:"declared,omitempty"`
	Entered  []string `json:"entered,omitempty"`
}

// Content implements tasks.Desired.
func (*Purge) Content() []content.Digest { return nil }

// strays is what a folder holds without being declared, parents first. Its JSON is a stored format.
type strays struct {
	Entries []stray `json:"entries,omitempty"`

	// obstacles are known of an observed state only. They say what has to stay.
	obstacles []string
}

type stray struct {
	// Path is escaped by package bytename.
	Path  string       `json:"path"`
	Place effect.Place `json:"place"`
	rootfs.Entry
}

// straysOf returns none for nil.
func straysOf(s tasks.State) *strays {
	if known, ok := s.(*strays); ok {
		return known
	}
	return &strays{}
}

func (s *strays) Same(other tasks.State) bool {
	return slices.EqualFunc(s.Entries, straysOf(other).Entries, func(a, b stray) bool { return a.Path == b.Path })
}

func (s *strays) Content() (digests []content.Digest) {
	for _, e := range s.Entries {
		digests = append(digests, e.Content()...)
	}
	return digests
}

func (s *strays) View() (view tasks.View) {
	for _, e := range s.Entries {
		view.Fields = append(view.Fields, tasks.Field{Name: bytename.Display(e.Path), Value: string(e.Type)})
	}
	return view
}

type purgeKind struct {
	tasks.Codec[*Purge, *strays]
	fs *rootfs.FS
}

// NewPurges returns the kind for purged folders.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func NewPurges(fs *rootfs.FS) tasks.Kind { return &purgeKind{fs: fs} }

func (*purgeKind) Name() string { return "purge" }

func (k *purgeKind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		now := &strays{}
		observations[i].State = now
		want, declared := subject.Want.(*Purge)
		if top := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: subject.ID.Name(), Shallow: true}})[0]; declared && top.Type == rootfs.Directory {
			_, observations[i].Err = k.collect(ctx, want, subject.ID.Name(), now)
		}
	}
	return observations
}

// collect adds the strays in a folder, and reports whether the folder will be empty.
func (k *purgeKind) collect(ctx context.Context, want *Purge, folder string, now *strays) (emptied bool, err error) {
	names, err := k.fs.List(folder)
	emptied = true
	for i := 0; i < len(names) && err == nil; i++ {
		var goes bool
		goes, err = k.collectOne(ctx, want, path.Join(folder, names[i]), now)
		emptied = emptied && goes
	}
	return emptied, err
}

func (k *purgeKind) collectOne(ctx context.Context, want *Purge, name string, now *strays) (goes bool, err error) {
	escaped := bytename.Escape(name)
	_, declared := slices.BinarySearch(want.Declared, escaped)
	_, entered := slices.BinarySearch(want.Entered, escaped)
	if base := path.Base(name); declared || base == "lost+found" || strings.HasPrefix(base, ".nodectl-undo-") {
		return false, nil
	}
	seen := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: name, Locate: true}})[0]
	switch {
	case seen.Err != nil || !seen.Exists():
		return true, seen.Err
	case entered && seen.Type == rootfs.Directory:
		_, err := k.collect(ctx, want, name, now)
		return false, err
	case entered:
		return false, nil
	case seen.MountPoint || seen.TooLarge || seen.Type == rootfs.Special:
		now.obstacles = append(now.obstacles, bytename.Display(escaped)+" is not purged: a mount, a device, a pipe, a socket or a file this large could not be brought back")
		return false, nil
	case len(now.Entries) == limit:
		return false, fmt.Errorf("cannot record more than %d entries for a rollback; remove them by hand", limit)
	}
	at := len(now.Entries)
	if now.Entries = append(now.Entries, stray{Path: escaped, Place: seen.Place, Entry: seen.Entry}); seen.Type != rootfs.Directory {
		return true, nil
	}
	if goes, err = k.collect(ctx, want, name, now); !goes {
		now.Entries = slices.Delete(now.Entries, at, at+1)
	}
	return goes, err
}

// Diff implements tasks.Desired.
func (*Purge) Diff(s tasks.Situation) (tasks.Change, error) {
	now := straysOf(s.Observed)
	change := tasks.Change{Warnings: now.obstacles}
	if len(now.Entries) > 0 {
		change.Action, change.To, change.Reason = tasks.Update, &strays{}, "it holds "+bytename.Display(now.Entries[0].Path)
		if len(now.Entries) > 1 {
			change.Reason += fmt.Sprintf(" and %d more", len(now.Entries)-1)
		}
		change.Reason += ", which the spec does not declare"
	}
	return change, nil
}

// Release brings back what the folder held when nodectl took it on.
func (*purgeKind) Release(s tasks.Situation) (tasks.Change, error) {
	if found := straysOf(s.Past.Found()); len(found.Entries) > 0 {
		return tasks.Change{Action: tasks.Update, Reason: "it left the spec, and what it held is put back", To: found}, nil
	}
	return tasks.Change{}, nil
}

// Apply removes the strays that it starts from, and brings back those that it goes to. The undo log stores each as it is by then.
func (k *purgeKind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		var writes []rootfs.Write
		for _, e := range straysOf(op.From).Entries {
			// Taking back a release must not remove what others have put there.
			if op.Want != nil || k.isAsRecorded(ctx, e) {
				writes = append(writes, rootfs.Write{Path: bytename.Unescape(e.Path), At: e.Place, Task: string(op.ID)})
			}
		}
		for _, e := range straysOf(op.To).Entries {
			writes = append(writes, rootfs.Write{Path: bytename.Unescape(e.Path), At: e.Place, To: e.Entry, Task: string(op.ID), Expect: rootfs.Expectation{Absent: true}})
		}
		for _, err := range k.fs.Restore(ctx, writes) {
			switch {
			case errors.Is(err, rootfs.ErrNotEmpty) && op.Want != nil:
				errs[i] = cmp.Or(errs[i], fmt.Errorf("%w: %w", tasks.ErrStale, err))
			case !errors.Is(err, rootfs.ErrUnexpected) && !errors.Is(err, rootfs.ErrNoFolder) && !errors.Is(err, rootfs.ErrNotEmpty):
				errs[i] = cmp.Or(errs[i], err)
			}
		}
	}
	return errs
}

func (k *purgeKind) isAsRecorded(ctx context.Context, e stray) bool {
	seen := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: bytename.Unescape(e.Path), At: e.Place}})[0]
	return seen.Err == nil && seen.Same(e.Entry)
}
