package tasktest

import (
	"testing"
	"time"

	"github.com/rs/zerolog"

	"nodectl/internal/node/host"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// NewHost returns an offline host with an empty root and a content store of its own.
func NewHost(t *testing.T) *tasks.Host {
	t.Helper()
	return &tasks.Host{
		Root: t.TempDir(), Offline: true, CacheDir: t.TempDir(), Content: content.New(t.TempDir()),
		Log: zerolog.Nop(), Now: time.Now, Diagnostics: &host.Diagnostics{},
	}
}

// Past is a tasks.Past with fixed answers. The zero value knows nothing.
type Past struct{ AsFound, AsLeft, AsEarlier tasks.State }

// Found implements tasks.Past.
func (p Past) Found() tasks.State { return p.AsFound }

// Last implements tasks.Past.
func (p Past) Last() tasks.State { return p.AsLeft }

// Earlier implements tasks.Past.
func (p Past) Earlier() tasks.State { return p.AsEarlier }
