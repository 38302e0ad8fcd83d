// Package systemd talks to systemd over D-Bus or, under --root, works on its files.
package systemd

import (
	"nodectl/internal/host"
	"nodectl/internal/rootfs"
)

// Manager is safe for concurrent use.
type Manager struct {
	host *host.Host
	fs   *rootfs.FS
}

// New does not connect: the first use does.
func New(h *host.Host, fs *rootfs.FS) *Manager { return &Manager{host: h, fs: fs} }

// Close ends the connection, if there is one.
func (m *Manager) Close() {}
