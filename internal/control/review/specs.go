package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
)

// Side is one of two specs to compare. With no Source it is empty.
type Side struct {
	Source    string
	VarsFiles []env.VarsFile
	// LikeThisHost takes the facts that the flags leave out from this machine.
	LikeThisHost bool
}

// entry is one entry of one spec. The zero value stands for an entry that the spec lacks.
type entry struct {
	spec.Part
	// copied has the entry's local sources, by their paths from the spec's folder.
	copied map[string]copiedFile
}

type copiedFile struct {
	digest tasks.Digest
	// attributes are those that a tree copies too.
	attributes string
}

// CompareSpecs says what differs between two specs, for the host that the flags describe.
func CompareSpecs(ctx context.Context, e *env.Env, from, to Side) (*report.SpecComparison, []string, error) {
	before, _, beforeErr := readEntries(ctx, e, from)
	after, warnings, afterErr := readEntries(ctx, e, to)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, warnings, err
	}
	comparison := &report.SpecComparison{From: fetch.Redact(from.Source), To: fetch.Redact(to.Source), Changes: []report.Change{}}
	for _, id := range keysOfBoth(before, after) {
		if before[id].Digest != after[id].Digest || !maps.Equal(before[id].copied, after[id].copied) {
			comparison.Changes = append(comparison.Changes, compare(ctx, e, id, before[id], after[id]))
		}
	}
	return comparison, warnings, nil
}

func keysOfBoth[V entry | copiedFile](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func readEntries(ctx context.Context, e *env.Env, side Side) (map[string]entry, []string, error) {
	if e.VarsFiles = side.VarsFiles; side.Source == "" {
		return nil, nil, nil
	}
	s, folder, warnings, err := loader.ForOtherHost(ctx, e, side.Source, side.LikeThisHost)
	if err != nil {
		return nil, warnings, err
	}
	parts, err := compile.Format().Parts(s, folder)
	entries := map[string]entry{}
	for _, part := range parts {
		// Trees may share a folder, and checks need no name.
		whole := entries[part.ID]
		whole.Text, whole.Digest, whole.Secret = whole.Text+part.Text, whole.Digest+part.Digest, whole.Secret || part.Secret
		if whole.copied == nil {
			whole.copied = map[string]copiedFile{}
		}
		for _, path := range part.Sources {
			err = cmp.Or(err, addCopied(ctx, e, whole.copied, s.Relative(folder, path), path))
		}
		entries[part.ID] = whole
	}
	return entries, warnings, err
}

// addCopied passes over a source that is not there, since it may be a path on the node.
func addCopied(ctx context.Context, e *env.Env, copied map[string]copiedFile, name, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if !info.IsDir() {
		digest, err := e.Parts.Fetch.File(ctx, fetch.Source{Mirrors: []string{path}})
		copied[name] = copiedFile{digest: digest}
		return err
	}
	members, err := e.Parts.Fetch.Folder(ctx, path)
	for _, member := range members {
		copied[filepath.Join(name, member.Path)] = copiedFile{member.Digest, strings.TrimSpace(fmt.Sprintf("%04o %s", member.Mode, member.Target))}
	}
	return err
}

func compare(ctx context.Context, e *env.Env, id string, before, after entry) report.Change {
	change, builder := report.Change{ID: id, Action: string(tasks.Update)}, e.Builder(report.WithDiffs)
	switch {
	case before.Digest == "":
		change.Action = string(tasks.Create)
	case after.Digest == "":
		change.Action, change.Reason = string(tasks.Delete), "leaves the spec"
	case before.Digest != after.Digest && before.Text == after.Text:
		change.Reason = "a secret differs"
	}
	var secrecy tasks.Secrecy
	if before.Secret || after.Secret {
		secrecy = tasks.Secret
	}
	textOf := func(s entry) (text tasks.Text) {
		if s.Text != "" {
			text.Digest = e.Reader.Content().Add([]byte(s.Text))
		}
		// What has become secret is not shown as it was either.
		if after.Secret && !before.Secret && before.Digest != "" {
			text.Secrecy = tasks.Secret
		}
		return text
	}
	builder.CompareTexts(ctx, &change, id, textOf(before), textOf(after))
	for _, name := range keysOfBoth(before.copied, after.copied) {
		was, is := before.copied[name], after.copied[name]
		if was.attributes != is.attributes {
			change.Fields = append(change.Fields, report.Field{Name: name, Before: was.attributes, After: is.attributes})
		}
		builder.CompareTexts(ctx, &change, name, tasks.Text{Digest: was.digest, Secrecy: secrecy}, tasks.Text{Digest: is.digest, Secrecy: secrecy})
	}
	return change
}
