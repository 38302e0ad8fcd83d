// Package host holds the configuration that the kinds and the models share, and the diagnostics of one run.
package host

import (
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"nodectl/internal/storage/content"
)

// Host describes the node being managed. Its fields are set once, before any client is made from it.
type Host struct {
	// Root is the folder managed as if it were /.
	Root string
	// Offline is true under --root: nodectl asks no running system, and runs none of the spec's commands.
	Offline bool
	// CacheDir, inside the state folder, holds what can be worked out again. It need not exist.
	CacheDir string
	// Rehash makes nodectl ignore all cached hashes.
	Rehash bool
	// NoNetwork is true in validate, which skips whatever needs the network.
	NoNetwork bool

	Kubeconfig string
	// NodeName is never empty: it defaults to the host name.
	NodeName string

	Content *content.Store
	Log     zerolog.Logger
	Now     func() time.Time

	// Diagnostics receives what the run has to tell. It may be nil if nobody reads it.
	Diagnostics *Diagnostics
}

// StateDir is the state folder on this machine, which no spec may touch.
func (h *Host) StateDir() string { return filepath.Dir(h.CacheDir) }
