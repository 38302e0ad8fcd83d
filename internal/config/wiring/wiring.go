// Package wiring names the kinds and the models that nodectl is built with.
package wiring

import (
	"context"
	"errors"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/kubeproxy"
	"nodectl/internal/config/network"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
	"nodectl/tasks/addon"
	"nodectl/tasks/cert"
	"nodectl/tasks/check"
	"nodectl/tasks/file"
	"nodectl/tasks/image"
	"nodectl/tasks/module"
	"nodectl/tasks/mount"
	"nodectl/tasks/service"
	"nodectl/tasks/swap"
	"nodectl/tasks/sysctl"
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
	return tasks.Kinds{
		file.New(p.Host, p.FS),
		mount.New(p.Host, p.FS, p.Systemd),
		service.New(p.Host, p.FS, p.Systemd),
		check.New(),
		cert.New(p.Host, p.FS, p.Fetch),
		sysctl.New(p.Host),
		module.New(p.Host),
		swap.New(p.Host),
		image.New(p.Host),
		addon.New(p.Host),
	}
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
