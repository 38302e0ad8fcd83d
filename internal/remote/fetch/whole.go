package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"nodectl/internal/storage/content"
)

// ReadNoted is Read, but takes a path for a local source: Unchanged notices when it changes or appears.
func (f *Fetcher) ReadNoted(ctx context.Context, location string, limit int64) ([]byte, error) {
	if IsRemote(location) {
		return f.Read(ctx, location, limit)
	}
	data, err := f.read(ctx, location, limit)
	if errors.Is(err, fs.ErrNotExist) {
		f.noteLocal(location, "")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", location, err)
	}
	f.noteLocal(location, content.Sum(data))
	return data, nil
}

// ReadSource returns the bytes of a source, from the first mirror that has them.
func (f *Fetcher) ReadSource(ctx context.Context, source Source, limit int64) ([]byte, error) {
	o, err := f.locate(ctx, source)
	if err != nil {
		return nil, err
	}
	if o.local != "" {
		file, data, err := o.openVerified(ctx, o.local)
		if err != nil {
			return nil, err
		}
		return readAtMost(readCloser{Reader: data, Closer: file}, limit)
	}
	for i, at := range o.remote {
		var body io.ReadCloser
		if body, err = f.openMirror(ctx, at, o.sums, i < len(o.remote)-1); err != nil {
			continue
		}
		var data []byte
		if data, err = readAtMost(body, limit); err == nil {
			return data, nil
		}
	}
	return nil, err
}

func readAtMost(r io.ReadCloser, limit int64) ([]byte, error) {
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}
