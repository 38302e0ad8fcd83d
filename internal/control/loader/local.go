package loader

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/config/spec"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/parallel"
)

// document is one file of a spec.
type document struct {
	spec.Input
	digest content.Digest
	// isUnread means that it is a local file, of which only the digest is known so far.
	isUnread bool
}

func documentsOf(inputs []spec.Input) []document {
	documents := make([]document, len(inputs))
	for i, input := range inputs {
		documents[i] = document{Input: input, digest: content.Sum(input.Data)}
	}
	return documents
}

// listLocal returns the documents of a file or a folder. It leaves them unread: for an unchanged one, a stat gives the digest.
func (l *Loader) listLocal(ctx context.Context, path string) ([]document, error) {
	inputs, err := spec.ListPath(path)
	if err != nil {
		return nil, err
	}
	documents := make([]document, len(inputs))
	var size atomic.Int64
	parallel.Each(len(inputs), func(i int) {
		documents[i] = document{Input: inputs[i], isUnread: true}
		if info, err := os.Stat(inputs[i].Name); err == nil && info.Mode().IsRegular() && size.Add(info.Size()) <= spec.MaxSize {
			if digest, _, err := l.env.Parts.FS.HashLocal(ctx, inputs[i].Name); err == nil {
				documents[i].digest = digest
			}
		}
	})
	if slices.ContainsFunc(documents, func(d document) bool { return d.digest == "" }) {
		// A pipe can be read only once. For anything else, the reader says what is wrong.
		inputs, err := spec.ReadPath(path)
		return documentsOf(inputs), err
	}
	return documents, nil
}

// readUnread gives every document its text, or else its parsed form from the cache, which may be nil.
func readUnread(documents []document, cache *parseCache) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range documents {
		if d := &documents[i]; d.isUnread {
			group.Go(func() error { return d.read(cache) })
		}
	}
	return group.Wait()
}

func (d *document) read(cache *parseCache) (err error) {
	if d.isUnread = false; cache.recall(d) {
		return nil
	}
	if d.Data, err = spec.ReadFile(d.Name); err != nil {
		return err
	}
	// The file may have changed since it was listed.
	d.digest = content.Sum(d.Data)
	cache.expect(d)
	return nil
}
