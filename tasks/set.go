package tasks

import (
	"bytes"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/storage/content"
)

// Set is a resolved spec: its tasks, each after those in its After.
type Set []Task

// Content lists what the tasks need in the store.
func (set Set) Content() []content.Digest {
	digests := make([]content.Digest, 0, len(set))
	for i := range set {
		digests = append(digests, set[i].Want.Content()...)
	}
	return digests
}

// Encode writes a line for each task: its links, a tab, and what it wants. JSON
// holds neither tabs nor newlines, so each part is decoded in one pass.
func (set Set) Encode() ([]byte, error) {
	parts := make([][]byte, shares)
	err := inShares(len(set), func(share, start, end int) (err error) {
		parts[share], err = set[start:end].encodeLines()
		return err
	})
	if err != nil {
		return nil, err
	}
	data, i := bytes.Join(parts, nil), 0
	for line := range bytes.Lines(data) {
		set[i].line, i = line[:len(line)-1], i+1
	}
	return data, nil
}

func (set Set) encodeLines() ([]byte, error) {
	const usualLine = 200
	out := bytes.NewBuffer(make([]byte, 0, len(set)*usualLine))
	encoder := json.NewEncoder(out)
	for i := range set {
		err := encoder.Encode(&set[i])
		if err == nil {
			// The encoder ends each value with a newline.
			out.Bytes()[out.Len()-1] = '\t'
			err = encoder.Encode(set[i].Want)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot encode %s: %w", set[i].ID, err)
		}
	}
	return out.Bytes(), nil
}

// shares is enough to keep the cores busy.
const shares = 8

// inShares divides count items among the cores.
func inShares(count int, do func(share, start, end int) error) error {
	var group errgroup.Group
	size := count/shares + 1
	for start := 0; start < count; start += size {
		group.Go(func() error { return do(start/size, start, min(start+size, count)) })
	}
	return group.Wait()
}

// DecodeSet reads what Encode wrote. A task that stands in the same place in like, which
// may be nil, is taken from there: one spec mostly differs little from the next.
func (kinds Kinds) DecodeSet(data []byte, like Set) (Set, error) {
	lines := bytes.Split(data, []byte("\n"))
	set := make(Set, len(lines)-1)
	return set, inShares(len(set), func(_, start, end int) error {
		for i := start; i < end; i++ {
			if i < len(like) && len(like[i].line) > 0 && bytes.Equal(like[i].line, lines[i]) {
				set[i] = like[i]
			} else if err := kinds.decodeTask(lines[i], &set[i]); err != nil {
				return fmt.Errorf("cannot read the stored spec: %w", err)
			}
		}
		return nil
	})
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
	task.line = line
	task.Want, err = kind.DecodeDesired(want)
	return err
}
