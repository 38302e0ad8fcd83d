package edit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/tasks"
	"nodectl/tasks/internal/parts"
)

// Observe tries all the edits of a file on one draft, so that they make one write and cannot undo each other.
func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	// Releases are made before the other changes, and so have drafts of their own.
	declared, leaving := &rehearsal{kind: k, sightings: k.lookAhead(ctx, subjects)}, &rehearsal{kind: k}
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		r := declared
		if subject.Want == nil {
			r = leaving
		}
		observations[i].State, observations[i].Err = r.add(ctx, subject)
	}
	declared.finish(ctx)
	leaving.finish(ctx)
	return observations
}

// ObservesIndependently implements tasks.Independent.
func (*kind) ObservesIndependently() {}

// lookAhead observes all the declared files together, which reads the mount table only once.
func (k *kind) lookAhead(ctx context.Context, subjects []tasks.Subject) map[string]rootfs.Sighting {
	sightings := map[string]rootfs.Sighting{}
	var queries []rootfs.Query
	for _, subject := range subjects {
		for _, part := range desiredOf(subject.Want).Parts {
			if _, asked := sightings[part.Key.Path]; !asked {
				sightings[part.Key.Path], queries = rootfs.Sighting{}, append(queries, queryFor(part.Key.Path))
			}
		}
	}
	for i, seen := range k.fs.ObserveAll(ctx, queries) {
		sightings[queries[i].Path] = seen
	}
	return sightings
}

func queryFor(path string) rootfs.Query { return rootfs.Query{Path: path, Locate: true} }

// rehearsal makes some edits in memory.
type rehearsal struct {
	*kind
	sightings map[string]rootfs.Sighting
	drafts    []*draft
	edits     []*rehearsed
}

// rehearsed is one edit, with the two sides of its change.
type rehearsed struct {
	tasks.Subject
	want     *Desired
	from, to *state
}

func (e *rehearsed) placement() textedit.Hints {
	declared := desiredOf(cmp.Or(e.Want, e.Former))
	return textedit.Hints{Before: declared.Before, After: declared.After}
}

func (r *rehearsal) add(ctx context.Context, subject tasks.Subject) (tasks.State, error) {
	e := &rehearsed{Subject: subject, want: desiredOf(subject.Want), from: &state{}, to: &state{}}
	e.from.plan.to = e.to
	history := historyOf(subject.Past)
	for _, left := range history.ToGiveBack(e.want.Parts) {
		d, err := r.draftOf(ctx, e, left.Key.Path)
		if err != nil {
			return nil, err
		}
		e.from.plan.problem = cmp.Or(e.from.plan.problem, e.giveBack(ctx, d, history, left))
	}
	for _, wanted := range e.want.Parts {
		d, err := r.draftOf(ctx, e, wanted.Key.Path)
		if err != nil {
			return nil, err
		}
		e.from.plan.problem = cmp.Or(e.from.plan.problem, e.make(ctx, d, history, wanted))
	}
	r.edits = append(r.edits, e)
	return e.from, nil
}

func (r *rehearsal) newDraft(ctx context.Context, path string) (*draft, error) {
	if seen, known := r.sightings[path]; known {
		return r.draftFrom(ctx, path, &seen)
	}
	return r.readDraft(ctx, path)
}

// draftOf reads a file once, and notes that an edit works on it.
func (r *rehearsal) draftOf(ctx context.Context, e *rehearsed, path string) (*draft, error) {
	i := slices.IndexFunc(r.drafts, func(d *draft) bool { return d.found.Path == path })
	if i < 0 {
		d, err := r.newDraft(ctx, path)
		if err != nil {
			return nil, err
		}
		i, r.drafts = len(r.drafts), append(r.drafts, d)
	}
	d := r.drafts[i]
	if e.from.fileAt(path) == nil {
		e.from.Files = append(e.from.Files, d.found)
	}
	secrecy := desiredOf(cmp.Or(e.Want, e.Former)).Secrecy
	if secrecy == "" && d.private || stateOf(e.Past.Last()).Secrecy == tasks.Secret && secrecy != tasks.Public {
		secrecy = tasks.Secret
	}
	e.from.Secrecy = cmp.Or(secrecy, e.from.Secrecy)
	e.to.Secrecy = e.from.Secrecy
	return d, nil
}

func (e *rehearsed) make(ctx context.Context, d *draft, history parts.History[key], wanted parts.Part[key]) error {
	h, err := d.withOwn(ctx, e.placement(), wanted.Key, history.Last.Owned(), e.want.Parts)
	if err != nil {
		return err
	}
	now, err := d.get(wanted.Key, h)
	e.from.Parts, e.to.Parts = append(e.from.Parts, parts.Part[key]{Key: wanted.Key, Value: now}), append(e.to.Parts, wanted)
	if err != nil {
		return err
	}
	if now != wanted.Value && wanted.Value != "" {
		for _, caveat := range textedit.Caveats(d.text, wanted.Key.Selector, h) {
			if warning := wanted.Key.Path + ": " + caveat; !slices.Contains(e.from.plan.warnings, warning) {
				e.from.plan.warnings = append(e.from.plan.warnings, warning)
			}
		}
	}
	return d.set(ctx, wanted, h)
}

func (e *rehearsed) giveBack(ctx context.Context, d *draft, history parts.History[key], left parts.Part[key]) error {
	if !d.found.Exists() {
		return nil
	}
	h, err := d.withOwn(ctx, textedit.Hints{GivingBack: true}, left.Key, history.Last, history.Found)
	if found := stateOf(e.Past.Found()).fileAt(left.Key.Path); err == nil && found != nil {
		h.Original, err = d.read(ctx, found.Digest)
	}
	if err != nil {
		return err
	}
	now, err := d.get(left.Key, h)
	from, to, ok := history.GiveBack(left, now)
	switch {
	case err != nil:
		return fmt.Errorf("%w, or run `nodectl forget %s`", err, e.ID)
	case !ok && now != "":
		e.from.plan.warnings = append(e.from.plan.warnings, fmt.Sprintf("%s in %s is left in place: it has changed since nodectl wrote it", left.Key.Selector, left.Key.Path))
		return nil
	case !ok:
		return nil
	}
	e.from.Parts, e.to.Parts = append(e.from.Parts, from), append(e.to.Parts, to)
	return d.set(ctx, to, h)
}

// finish gives each edit the files as all the edits leave them.
func (r *rehearsal) finish(ctx context.Context) {
	for _, d := range r.drafts {
		edits := slices.DeleteFunc(slices.Clone(r.edits), func(e *rehearsed) bool { return e.from.fileAt(d.found.Path) == nil })
		mode := uint32(0o644)
		for _, e := range edits {
			if e.from.plan.problem == nil && !d.holds(ctx, e.to.Parts.Owned()) {
				e.from.plan.problem = fmt.Errorf("another edit of %s changes the same part, or adds a line that `match` fits too; remove one", d.found.Path)
			}
			if e.want.Secrecy == tasks.Secret {
				mode = 0o600
			}
		}
		result := d.result(mode)
		if earlier := d.earlierVersion(ctx, edits); earlier != nil && !earlier.Exists() {
			result = *earlier
		} else if earlier != nil {
			result.Digest = earlier.Digest
		}
		for _, e := range edits {
			e.to.Files = append(e.to.Files, result)
		}
	}
}

// earlierVersion returns a recorded version of the file that has the wanted values, if making the edits on
// that version gives today's text. Nobody else has changed the file then, and it can go back byte for byte.
func (d *draft) earlierVersion(ctx context.Context, edits []*rehearsed) *file {
	for _, e := range edits {
		past := e.Past.Earlier()
		if e.Want == nil {
			past = e.Past.Found()
		}
		candidate := stateOf(past).fileAt(d.found.Path)
		if candidate == nil || d.text == d.original {
			continue
		}
		text, err := d.read(ctx, candidate.Digest)
		replay := &draft{kind: d.kind, found: *candidate, text: text}
		fits := err == nil && !slices.ContainsFunc(edits, func(e *rehearsed) bool { return !replay.holds(ctx, e.to.Parts) })
		for _, e := range edits {
			fits = fits && replay.setAll(ctx, e.from.Parts, e.to.Parts, e.placement()) == nil
		}
		// Edits that were made in another order give another text, but leave the same once they are taken back.
		if fits && (replay.text == d.original || text == d.text) {
			return candidate
		}
	}
	return nil
}
