// Package fetch reads paths, https:// and s3:// URLs, and the archives they hold.
//
// It names content by digest and offers it to the content store, so that
// nothing is downloaded or unpacked until it is needed. It writes to the state
// folder only in SaveCache.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/awsclient"
	"nodectl/internal/storage/content"
)

// ErrNoNetwork means that the answer needs the network, and the command uses none.
var ErrNoNetwork = errors.New("this command does not use the network")

// documentTimeout bounds a Read.
const documentTimeout = 2 * time.Minute

// Fetcher is safe for concurrent use.
type Fetcher struct {
	unpinned  unpinned
	host      *host.Host
	fs        *rootfs.FS
	aws       awsclient.Client
	transport func() *http.Transport
	policy    retryPolicy

	// keepCache is set where the archives seen so far may not be all that the spec uses.
	keepCache atomic.Bool

	mu       sync.Mutex
	locals   map[string]content.Digest
	archives map[content.Digest]*archive
}

// New returns a Fetcher. It does no I/O.
func New(h *host.Host, fs *rootfs.FS) *Fetcher {
	return &Fetcher{
		host:      h,
		fs:        fs,
		transport: sync.OnceValue(newTransport),
		policy:    defaultPolicy(),
		locals:    map[string]content.Digest{},
		archives:  map[content.Digest]*archive{},
	}
}

// AWS returns the command's AWS client.
func (f *Fetcher) AWS() *awsclient.Client { return &f.aws }

// Read returns a document of at most limit bytes from an absolute path or a
// URL. One that is not there is fs.ErrNotExist.
func (f *Fetcher) Read(ctx context.Context, location string, limit int64) ([]byte, error) {
	f.host.Diagnostics.MarkVolatile()
	data, err := f.read(ctx, location, limit)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", Redact(location), err)
	}
	return data, nil
}

func (f *Fetcher) read(ctx context.Context, location string, limit int64) ([]byte, error) {
	at, err := parseLocation(location, false)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	var r io.ReadCloser
	if at.isLocal() {
		r, err = openRegular(at.path)
	} else {
		r, err = f.download(ctx, at, false)
	}
	if err != nil {
		return nil, err
	}
	return readAtMost(r, limit)
}

// Close frees temporary files. Content that was offered to the store may be unreadable afterwards.
func (f *Fetcher) Close() {
	for _, a := range f.usedArchives() {
		a.close()
	}
}
