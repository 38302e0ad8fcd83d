package tasks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/storage/content"
)

// Set is a resolved spec: its tasks, each after those in its After.
type Set []Task

// Content lists what the tasks need in the store.
func (set Set) Content() []content.Digest {
	var digests []content.Digest
	for i := range set {
		digests = append(digests, set[i].Want.Content()...)
	}
	return digests
}

// Encode writes a line for each task: its links, a tab, and what it wants. JSON
// holds neither tabs nor newlines, so each part is decoded in one pass.
func (set Set) Encode() ([]byte, error) {
	parts := make([][]byte, 0, 4*len(set))
	tab, newline := []byte("\t"), []byte("\n")
	for i := range set {
		task := &set[i]
		links, err := json.Marshal(task)
		if err == nil {
			task.encoded, err = json.Marshal(task.Want)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot encode %s: %w", task.ID, err)
		}
		parts = append(parts, links, tab, task.encoded, newline)
	}
	data, i := bytes.Join(parts, nil), 0
	for line := range bytes.Lines(data) {
		set[i].line, i = line[:len(line)-1], i+1
	}
	return data, nil
}

// DecodeSet reads what Encode wrote. A task that stands in the same place in like, which
// may be nil, is taken from there: one spec mostly differs little from the next.
func (kinds Kinds) DecodeSet(data []byte, like Set) (Set, error) {
	lines := bytes.Split(data, []byte("\n"))
	set := make(Set, len(lines)-1)
	var group errgroup.Group
	share := len(set)/runtime.GOMAXPROCS(0) + 1
	for start := 0; start < len(set); start += share {
		group.Go(func() error {
			for i := start; i < min(start+share, len(set)); i++ {
				if i < len(like) && len(like[i].line) > 0 && bytes.Equal(like[i].line, lines[i]) {
					set[i] = like[i]
				} else if err := kinds.decodeTask(lines[i], &set[i]); err != nil {
					return fmt.Errorf("cannot read the stored spec: %w", err)
				}
			}
			return nil
		})
	}
	return set, group.Wait()
}

func (kinds Kinds) decodeTask(line []byte, task *Task) error {
	links, want, _ := bytes.Cut(line, []byte("\t"))
	if err := json.Unmarshal(links, task); err != nil {
		return err
	}
	kind, err := kinds.Of(task.ID)
	if err != nil {
		return err
	}
	task.encoded = want
	task.Want, err = kind.DecodeDesired(want)
	return err
}
