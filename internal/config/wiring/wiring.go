// Package wiring makes the clients of one command, and runs the models and the compiler with them.
package wiring

import (
	"context"
	"errors"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/containerd"
	"nodectl/internal/config/kubeproxy"
	"nodectl/internal/config/network"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
)

// Parts are the clients that one command shares. Making them does no I/O.
type Parts struct {
	compile.Clients
}

// New returns the parts for a host.
func New(h *host.Host) *Parts {
	fs := rootfs.New(h)
	return &Parts{compile.Clients{Host: h, FS: fs, Fetch: fetch.New(h, fs), Systemd: systemd.New(h, fs)}}
}

// Expand replaces the sections that models stand for with plain entries.
func (p *Parts) Expand(ctx context.Context, s *spec.Merged) error {
	return errors.Join(network.Expand(ctx, p.Host, p.Fetch, s), kubeproxy.Expand(s), containerd.Expand(p.Host, p.FS, s))
}

// Compile turns an expanded spec into tasks.
func (p *Parts) Compile(ctx context.Context, s *spec.Merged) (tasks.Set, error) {
	return compile.Tasks(ctx, p.Host, p.FS, p.Fetch, s)
}

// Close ends connections and removes temporary files.
func (p *Parts) Close() {
	p.Systemd.Close()
	p.Fetch.Close()
}
