package report

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"nodectl/internal/node/sniff"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// diffLimit is the largest content that is shown line by line.
const diffLimit = 1 << 20

// Detail is how much a report says about each change.
type Detail int

// Each level adds to the one before.
const (
	Brief Detail = iota
	WithFields
	WithDiffs
)

// Builder makes reports from plans and from the journal.
type Builder struct {
	Kinds   tasks.Kinds
	Content *content.Store
	Detail  Detail
	// Concealed are the tasks that have become secret. Their earlier content is not shown either.
	Concealed []string
}

// Compare adds to a change what differs between two states. Either may be nil.
func (b Builder) Compare(ctx context.Context, change *Change, before, after tasks.State) {
	if b.Detail == Brief {
		return
	}
	from, to := viewOf(before), viewOf(after)
	for _, pair := range pairs(from.Fields, to.Fields, func(f tasks.Field) string { return f.Name }) {
		if pair[0].Value != pair[1].Value {
			change.Fields = append(change.Fields, Field{Name: cmp.Or(pair[0].Name, pair[1].Name), Before: pair[0].Value, After: pair[1].Value})
		}
	}
	if b.Detail < WithDiffs {
		return
	}
	for _, pair := range pairs(from.Texts, to.Texts, func(t tasks.Text) string { return t.Name }) {
		name := cmp.Or(pair[0].Name, pair[1].Name)
		if name == "content" {
			// The task is its content, so the task's name says more.
			name = bytename.Display(tasks.ID(change.ID).Name())
		}
		b.CompareTexts(ctx, change, name, b.conceal(change.ID, pair[0]), b.conceal(change.ID, pair[1]))
	}
}

func viewOf(state tasks.State) tasks.View {
	if state == nil {
		return tasks.View{Absent: true}
	}
	return state.View()
}

// pairs matches items by name. One that a side lacks is the zero value there.
func pairs[T tasks.Field | tasks.Text](before, after []T, name func(T) string) [][2]T {
	var matched [][2]T
	for side, items := range [2][]T{before, after} {
		for _, item := range items {
			i := slices.IndexFunc(matched, func(pair [2]T) bool { return side == 1 && name(pair[0]) == name(item) })
			if i < 0 {
				i = len(matched)
				matched = append(matched, [2]T{})
			}
			matched[i][side] = item
		}
	}
	return matched
}

// CompareTexts adds to a change how two texts differ, if they do.
func (b Builder) CompareTexts(ctx context.Context, change *Change, name string, before, after tasks.Text) {
	if before.Digest != after.Digest {
		diff := Diff{Name: name}
		diff.Unified, diff.Omitted = b.diff(ctx, name, before, after)
		change.Diffs = append(change.Diffs, diff)
	}
}

func (b Builder) diff(ctx context.Context, name string, before, after tasks.Text) (unified, omitted string) {
	if after.Secrecy != tasks.Public && (before.Secrecy == tasks.Secret || after.Secrecy == tasks.Secret) {
		return "", "secret"
	}
	if before.Digest == effect.Unread {
		return "", "large"
	}
	var texts [2]string
	labels := [2]string{"/dev/null", "/dev/null"}
	for i, digest := range [2]content.Digest{before.Digest, after.Digest} {
		if digest == "" {
			continue
		}
		data, err := b.Content.Read(ctx, digest, diffLimit)
		switch {
		case errors.Is(err, content.ErrTooLarge):
			return "", "large"
		case errors.Is(err, content.ErrMissing):
			return "", "not stored: not yet downloaded, or past retention"
		case err != nil:
			return "", "unreadable: " + err.Error()
		case bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data):
			return "", "binary"
		case after.Secrecy != tasks.Public && sniff.PrivateKey(data):
			// A kind cannot always know: it may only ever have seen the content's hash.
			return "", "secret"
		}
		texts[i], labels[i] = string(data), name
	}
	if unified = udiff.Unified(labels[0], labels[1], texts[0], texts[1]); unified == "" {
		return "", "empty"
	}
	return unified, ""
}
