package cert

import (
	"context"
	"sync"

	"nodectl/internal/node/host"
	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Kind drives the tasks named cert:NAME. Its states have a method
// NotAfter() time.Time, which is zero where there is no certificate.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
type Kind struct {
	tasks.Codec[*Desired, *state]
	host    *host.Host
	fs      *rootfs.FS
	fetcher *fetch.Fetcher

	// prepared holds the newest *state that Prepare made for each tasks.ID.
	prepared sync.Map
}

// New returns the kind. It does no I/O.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, fs *rootfs.FS, fetcher *fetch.Fetcher) *Kind {
	return &Kind{host: h, fs: fs, fetcher: fetcher}
}

// Name is the first part of a task's ID.
func (*Kind) Name() string { return "cert" }

// material reads from the store or, with no digest, from a path on the node.
func (k *Kind) material(ctx context.Context, digest content.Digest, path string) ([]byte, error) {
	if digest == "" {
		return k.fs.ReadFile(path)
	}
	return k.host.Content.Read(ctx, digest, pki.MaxPEM)
}
