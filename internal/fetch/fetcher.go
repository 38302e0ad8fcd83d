// Package fetch reads paths, https:// and s3:// URLs, and the archives they hold.
package fetch

import (
	"nodectl/internal/host"
	"nodectl/internal/rootfs"
)

// Fetcher is safe for concurrent use.
type Fetcher struct {
	host *host.Host
	fs   *rootfs.FS
}

// New does no I/O.
func New(h *host.Host, fs *rootfs.FS) *Fetcher { return &Fetcher{host: h, fs: fs} }
