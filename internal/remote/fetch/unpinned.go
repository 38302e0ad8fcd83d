package fetch

import (
	"context"
	"slices"
	"sync"

	"nodectl/internal/storage/content"
)

// unpinned has the digests of what ReadUnpinned has returned.
type unpinned struct {
	mu      sync.Mutex
	digests []content.Digest
}

// ReadUnpinned is Read for a part of a spec that may change while the spec's own text does not, such as a channel.
func (f *Fetcher) ReadUnpinned(ctx context.Context, location string, limit int64) ([]byte, error) {
	data, err := f.Read(ctx, location, limit)
	if err == nil {
		f.unpinned.mu.Lock()
		defer f.unpinned.mu.Unlock()
		f.unpinned.digests = append(f.unpinned.digests, content.Sum(data))
	}
	return data, err
}

// TakeUnpinned returns the digests of what ReadUnpinned has read since the last call, sorted.
func (f *Fetcher) TakeUnpinned() []content.Digest {
	f.unpinned.mu.Lock()
	defer f.unpinned.mu.Unlock()
	digests := f.unpinned.digests
	f.unpinned.digests = nil
	slices.Sort(digests)
	return digests
}
