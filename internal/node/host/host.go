// Package host holds what the kinds and the models share for one command.
package host

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"nodectl/internal/storage/content"
)

// Host is the node being managed, and how.
type Host struct {
	// Root is the folder managed as if it were /.
	Root string
	// Offline is true under --root: no running system is asked, and no command of the spec's is run.
	Offline bool
	// CacheDir, inside the state folder, holds what can be worked out again. It need not exist.
	CacheDir string
	// Rehash distrusts all cached hashes.
	Rehash bool
	// NoNetwork is true in validate: what needs the network is passed over, and is no error.
	NoNetwork bool

	Kubeconfig string
	// NodeName is never empty: it defaults to the host name.
	NodeName string

	Content *content.Store
	Log     zerolog.Logger
	Now     func() time.Time

	volatile atomic.Bool
	mu       sync.Mutex
	warnings []string
}

// StateDir is the state folder on this machine, which no spec may touch.
func (h *Host) StateDir() string { return filepath.Dir(h.CacheDir) }

// Volatile says that resolving the spec looked up something that can change
// while its documents and local sources stay the same, so that it must be
// resolved again on every run.
func (h *Host) Volatile() { h.volatile.Store(true) }

// IsVolatile reports whether Volatile was called.
func (h *Host) IsVolatile() bool { return h.volatile.Load() }

// ResetVolatile forgets the calls of Volatile so far.
func (h *Host) ResetVolatile() { h.volatile.Store(false) }

// Warn notes something about the spec that stops nothing.
func (h *Host) Warn(message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.warnings = append(h.warnings, message)
}

// TakeWarnings returns the warnings so far, and forgets them.
func (h *Host) TakeWarnings() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	warnings := h.warnings
	h.warnings = nil
	return warnings
}
