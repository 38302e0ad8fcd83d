// Package wiring names the kinds and the models that nodectl is built with.
package wiring

import (
	"context"
	"errors"
	"slices"

	"nodectl/internal/compile"
	"nodectl/internal/fetch"
	"nodectl/internal/host"
	"nodectl/internal/kubeproxy"
	"nodectl/internal/network"
	"nodectl/internal/rootfs"
	"nodectl/internal/spec"
	"nodectl/internal/systemd"
	"nodectl/tasks"
)

// Parts are the clients that one command shares. Making them does no I/O.
type Parts struct {
	Host    *host.Host
	FS      *rootfs.FS
	Fetch   *fetch.Fetcher
	Systemd *systemd.Manager
}

// New returns the parts for a host.
func New(h *host.Host) *Parts {
	fs := rootfs.New(h)
	return &Parts{Host: h, FS: fs, Fetch: fetch.New(h, fs), Systemd: systemd.New(h, fs)}
}

// Kinds returns every kind of task.
func (p *Parts) Kinds() tasks.Kinds {
	return slices.Concat(p.fileKinds(), p.unitKinds(), p.certKinds(), p.kernelKinds(), p.addonKinds())
}

// Expand replaces the sections that models stand for with plain entries.
func (p *Parts) Expand(ctx context.Context, s *spec.Spec) error {
	return errors.Join(network.Expand(ctx, p.Host, p.Fetch, s), kubeproxy.Expand(s))
}

// Compile turns an expanded spec into tasks.
func (p *Parts) Compile(ctx context.Context, s *spec.Spec) (tasks.Set, error) {
	return compile.Tasks(ctx, p.Host, p.FS, p.Fetch, s)
}

// Close ends connections and removes temporary files.
func (p *Parts) Close() {
	p.Systemd.Close()
	p.Fetch.Close()
}
