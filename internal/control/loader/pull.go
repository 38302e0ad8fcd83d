package loader

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/durable"
)

// documentTimeout bounds the download of a spec that is not a bundle.
const documentTimeout = 2 * time.Minute

// pulledBundle describes the copy of the last bundle that was downloaded. With it, an unchanged one is not downloaded again.
type pulledBundle struct {
	// Source is the hash of the URL, which may hold a token.
	Source  content.Digest `json:"source"`
	Version fetch.Version  `json:"version"`
	SHA256  string         `json:"sha256"`

	data *io.SectionReader
}

func (l *Loader) pulledPath() string { return filepath.Join(l.env.Parts.Host.CacheDir, "bundle") }

// readURL downloads a document or a bundle.
func (l *Loader) readURL(ctx context.Context, in *Inputs, source string) ([]spec.Input, error) {
	name, pulled := withoutCredentials(source), l.lastPulled(source)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := time.AfterFunc(documentTimeout, cancel)
	defer deadline.Stop()
	body, err := l.env.Parts.Fetch.OpenIfChanged(ctx, source, &pulled.Version)
	if errors.Is(err, fetch.ErrUnchanged) {
		return l.takeBundle(in, name, pulled.data)
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	stream := bufio.NewReader(body)
	start, err := stream.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if !bundle.Recognise(start) {
		data, err := io.ReadAll(io.LimitReader(stream, spec.MaxSize+1))
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, err)
		}
		return []spec.Input{{Name: name, Base: name[:strings.LastIndex(name, "/")+1], Data: data}}, nil
	}
	// A bundle may take long. The download has its own limits on stalls and on speed.
	deadline.Stop()
	if pulled.data, err = l.spool(stream); err != nil {
		return nil, fmt.Errorf("cannot download %s: %w", name, err)
	}
	l.pulled = pulled
	return l.takeBundle(in, name, pulled.data)
}

// lastPulled has no version unless the cache holds a sound copy of that source.
func (l *Loader) lastPulled(source string) *pulledBundle {
	fresh := &pulledBundle{Source: content.Sum([]byte(source))}
	var last pulledBundle
	described, err := os.ReadFile(l.pulledPath() + ".json")
	if err != nil || l.env.Rehash || json.Unmarshal(described, &last) != nil || last.Source != fresh.Source {
		return fresh
	}
	if last.data = l.localBundle(l.pulledPath()); last.data == nil {
		return fresh
	}
	if digest, err := hashOf(last.data); err != nil || digest != last.SHA256 {
		return fresh
	}
	return &last
}

// spool copies a stream to a file without a name, since plan may not write to the state folder.
func (l *Loader) spool(stream io.Reader) (*io.SectionReader, error) {
	file, err := os.CreateTemp("", "nodectl-download-")
	if err != nil {
		return nil, err
	}
	l.env.OnClose(func() { _ = file.Close() })
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	size, err := io.Copy(file, io.LimitReader(stream, bundle.MaxSize+1))
	if size > bundle.MaxSize {
		err = errors.New("it is larger than 2 GiB, which is the limit for a bundle")
	}
	return io.NewSectionReader(file, 0, size), err
}

// SavePulled keeps a bundle that was downloaded, also one that was refused. The caller holds the run lock.
func (l *Loader) SavePulled() (err error) {
	pulled := l.pulled
	if pulled == nil || pulled.Version == (fetch.Version{}) {
		return nil
	}
	if pulled.SHA256, err = hashOf(pulled.data); err != nil {
		return err
	}
	described, err := json.Marshal(pulled)
	if err != nil {
		return err
	}
	if err := durable.WriteUnsynced(l.pulledPath()+".json", described, 0o600); err != nil {
		return err
	}
	// A plan may be reading the old copy. A new one that is cut short fails its hash.
	_ = os.Remove(l.pulledPath())
	file, err := os.OpenFile(l.pulledPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.NewSectionReader(pulled.data, 0, pulled.data.Size()))
	return errors.Join(err, file.Close())
}
