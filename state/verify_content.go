package state

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/storage/content"
)

// verifyContent reads all of the store and, if the events can say what belongs there, holds it against them.
func (r *Reader) verifyContent(ctx context.Context, v *Verdict, sound bool, needs Needs) error {
	inventory, err := r.store.Check(ctx)
	if err != nil {
		return err
	}
	v.Pieces, v.Bytes = len(inventory.Sound), inventory.Bytes
	if n := inventory.Damaged(); n > 0 {
		v.add(Damage, repairCommand, "%s: damage in %s", filepath.Join(r.Dir(), contentName), count(n, "file"))
	}
	h, err := r.readHorizon()
	if err != nil || !sound {
		return v.note(err)
	}
	live, err := r.live(ctx, v.Events, h, needs)
	if err != nil {
		return err
	}
	for _, spec := range live.unreadable {
		// One that is lost is reported as such below.
		if inventory.Sound[spec.digest] && inventory.Damaged() == 0 {
			return spec.err
		}
	}
	known := map[content.Digest]bool{}
	for _, digest := range h.Lost {
		known[digest] = true
	}
	losses := map[loss][]string{}
	for _, digest := range live.missing(inventory) {
		kind := loss{role: live.uses[digest].role, known: known[digest]}
		losses[kind] = append(losses[kind], live.uses[digest].task)
	}
	reportLosses(v, losses)
	return nil
}

func (l *liveSet) missing(inventory *content.Inventory) []content.Digest {
	var missing []content.Digest
	for digest, use := range l.uses {
		if !inventory.Sound[digest] && use.role != ifStored {
			missing = append(missing, digest)
		}
	}
	slices.Sort(missing)
	return missing
}

// loss is a kind of missing content. It is known if a repair has recorded it.
type loss struct {
	role  role
	known bool
}

func reportLosses(v *Verdict, losses map[loss][]string) {
	for _, effect := range []struct {
		role       role
		text, next string
	}{
		{asFound, "what was found before nodectl cannot be put back", "nodectl forget ID, before the task leaves the spec"},
		{forPresent, "drift cannot be repaired without the spec's sources", "nodectl apply"},
		{forRollback, "some earlier runs cannot be rolled back to", ""},
		{forHistory, "history cannot show some diffs", ""},
	} {
		for _, known := range []bool{false, true} {
			tasks := losses[loss{role: effect.role, known: known}]
			grade, next := Damage, repairCommand
			if known {
				grade, next = Warning, effect.next
			}
			if len(tasks) > 0 {
				v.add(grade, next, "lost %s of content (%s): %s", count(len(tasks), "piece"), someOf(tasks), effect.text)
			}
		}
	}
}

// someOf names the first few of the tasks that content is for.
func someOf(tasks []string) string {
	const few = 5
	var names []string
	for _, task := range tasks {
		names = append(names, cmp.Or(task, "a stored spec"))
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
