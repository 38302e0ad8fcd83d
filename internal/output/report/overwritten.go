package report

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/effect"
	"nodectl/state"
	"nodectl/tasks"
)

// ContentOf returns the text of a recorded state that is one file. Any other state gives no digest.
func (b Builder) ContentOf(task string, payload state.Payload) tasks.Text {
	texts := viewOf(b.Decode(task, payload)).Texts
	if len(texts) != 1 || texts[0].Digest == effect.Unread {
		return tasks.Text{}
	}
	return b.conceal(task, texts[0])
}

// conceal makes a text secret if its task is concealed, or the file that it is in.
func (b Builder) conceal(task string, text tasks.Text) tasks.Text {
	file := cmp.Or(text.Path, tasks.ID(task).Name())
	covers := func(concealed string) bool {
		return concealed == task || path.IsAbs(file) && tasks.ID(concealed).Name() == file
	}
	if text.Secrecy == "" && slices.ContainsFunc(b.Concealed, covers) {
		text.Secrecy = tasks.Secret
	}
	return text
}

// TextsOf returns what an effect replaced and what it wrote. Each is secret if its mode, its folder or its step says so.
func (b Builder) TextsOf(step *state.Step, e *effect.Effect) (before, after tasks.Text) {
	stepTexts := slices.Concat(viewOf(b.Decode(step.Task, step.Before)).Texts, viewOf(b.Decode(step.Task, step.After)).Texts)
	textOf := func(entry effect.Entry) tasks.Text {
		text := tasks.Text{Digest: entry.Digest}
		for _, known := range stepTexts {
			if known.Secrecy == tasks.Public && known.Digest == entry.Digest {
				text.Secrecy = tasks.Public
				return text
			}
			if known.Secrecy == tasks.Secret && (len(stepTexts) <= 2 || known.Digest == entry.Digest) {
				text.Secrecy = tasks.Secret
			}
		}
		if entry.Type == effect.File && (e.Private || entry.Mode&0o004 == 0) {
			text.Secrecy = tasks.Secret
		}
		return b.conceal(step.Task, text)
	}
	return textOf(e.Before), textOf(e.After)
}

// addOverwritten shows what others wrote during a run, and the run or its undo then replaced.
func (b Builder) addOverwritten(ctx context.Context, r *Report, m *merger, run *state.Run) {
	for _, e := range run.Surprises() {
		step := &run.Steps[e.Step]
		i, listed := m.byOwner[cmp.Or(step.PartOf, step.Task)]
		if !listed {
			continue
		}
		path := bytename.Display(e.Path())
		r.Warn(tasks.ID(step.Task), fmt.Sprintf("%s was changed by others during the run; that is stored, and `nodectl show %d %[1]s --before%[3]s` prints it",
			path, run.Number, nthFlag(run, &e)))
		if b.Detail == WithDiffs {
			before, after := b.TextsOf(step, &e)
			diff := Diff{Name: path + " (as others had changed it)"}
			diff.Unified, diff.Omitted = b.diff(ctx, path, before, after)
			m.changes[i].Diffs = append(m.changes[i].Diffs, diff)
		}
	}
}

// nthFlag tells `show` which of the contents that a run replaced at a place is meant.
func nthFlag(run *state.Run, wanted *effect.Effect) string {
	var replaced []tasks.Digest
	for _, e := range run.Effects() {
		if e.Place == wanted.Place && e.Before.Digest != "" && !slices.Contains(replaced, e.Before.Digest) {
			replaced = append(replaced, e.Before.Digest)
		}
	}
	if nth := slices.Index(replaced, wanted.Before.Digest) + 1; nth > 1 {
		return fmt.Sprintf(" --nth %d", nth)
	}
	return ""
}
