// Package systemd asks a running systemd over D-Bus, and reads and links its unit files.
//
// A unit is enabled by symlinks and nothing else, so this package writes them itself, the
// same way on a live node and under --root. That makes them durable. It also lets nodectl
// record the exact links, and put them back when the unit file that asked for them is gone.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
)

const (
	dialTimeout = 5 * time.Second
	// callTimeout allows for a daemon-reload on a busy node, during which nothing is answered.
	callTimeout = 90 * time.Second
	attempts    = 4
	// callsAtOnce stays well below the 128 unanswered calls that the bus allows a connection.
	callsAtOnce = 32
)

// ErrOffline is returned under --root by every method that needs a running systemd.
var ErrOffline = errors.New("this needs a running system")

// Manager is safe for concurrent use.
type Manager struct {
	host *host.Host
	fs   *rootfs.FS
	// calls holds one element for each call that waits for its answer.
	calls chan struct{}
	// machine returns the specifiers of this node.
	machine func() specifiers

	mu     sync.Mutex
	conn   *dbus.Conn
	hangUp context.CancelFunc
}

// New does not connect: the first use does.
func New(h *host.Host, fs *rootfs.FS) *Manager {
	m := &Manager{host: h, fs: fs, calls: make(chan struct{}, callsAtOnce)}
	m.machine = sync.OnceValue(m.readSpecifiers)
	return m
}

// Close ends the connection, if there is one.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.disconnect()
}

func (m *Manager) disconnect() {
	if m.conn != nil {
		m.conn.Close()
		m.hangUp()
		m.conn = nil
	}
}

// ConnectAhead spares the first call the wait for a connection. If it fails, that call tries again and reports why.
func (m *Manager) ConnectAhead(ctx context.Context) { _, _ = m.connect(ctx) }

func (m *Manager) connect(ctx context.Context) (*dbus.Conn, error) {
	if m.host.Offline {
		return nil, ErrOffline
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil && m.conn.Connected() {
		return m.conn, nil
	}
	m.disconnect()
	if _, err := os.Stat(RuntimeDir); err != nil {
		return nil, errors.New("cannot reach systemd: this machine was not booted with it (--root manages a folder without it)")
	}
	err := m.dial(ctx, dbus.NewSystemConnectionContext)
	// Root can do without the bus, as in early boot or while the bus restarts.
	for try := 0; err != nil && try < attempts && os.Geteuid() == 0 && ctx.Err() == nil; try++ {
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		err = m.dial(ctx, dialPrivate)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	return m.conn, nil
}

// dial puts a deadline on connecting only. The context given to open ends the connection, so it has none.
func (m *Manager) dial(ctx context.Context, open func(context.Context) (*dbus.Conn, error)) error {
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, hangUp)
	conn, err := open(life)
	if !keep() {
		err = context.Cause(ctx)
	}
	if err != nil {
		hangUp()
		return err
	}
	m.conn, m.hangUp = conn, hangUp
	return nil
}

func dialPrivate(ctx context.Context) (*dbus.Conn, error) {
	return dbus.NewConnection(func() (*godbus.Conn, error) {
		conn, err := godbus.Dial("unix:path=/run/systemd/private", godbus.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		if err := conn.Auth([]godbus.Auth{godbus.AuthExternal("0")}); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		// systemd can overlook a call that it reads together with the end of the handshake.
		time.Sleep(10 * time.Millisecond)
		return conn, nil
	})
}

// call makes a request with a deadline, and repeats it if the bus or systemd went away meanwhile.
func call[T any](ctx context.Context, m *Manager, request func(context.Context, *dbus.Conn) (T, error)) (answer T, err error) {
	select {
	case m.calls <- struct{}{}:
		defer func() { <-m.calls }()
	case <-ctx.Done():
		return answer, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for try := 1; ; try++ {
		conn, err := m.connect(ctx)
		if err != nil {
			return answer, err
		}
		answer, err = request(ctx, conn)
		lost := !conn.Connected() || isError(err, "org.freedesktop.DBus.Error.NoReply") || isError(err, "org.freedesktop.DBus.Error.ServiceUnknown")
		if err == nil || !lost || try == attempts || ctx.Err() != nil {
			return answer, err
		}
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
	}
}

func isError(err error, name string) bool {
	reply, ok := errors.AsType[godbus.Error](err)
	return ok && reply.Name == name
}

func isNotLoaded(err error) bool { return isError(err, "org.freedesktop.systemd1.NoSuchUnit") }

// DaemonReload has systemd read its unit files again, and returns when it has.
func (m *Manager) DaemonReload(ctx context.Context) error {
	_, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) (struct{}, error) {
		return struct{}{}, conn.ReloadContext(ctx)
	})
	if err != nil {
		return fmt.Errorf("cannot reload systemd: %w", err)
	}
	return nil
}

// Version returns the running systemd's major version.
func (m *Manager) Version(ctx context.Context) (int, error) {
	text, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) (string, error) {
		// This request takes no context, and ends when the connection does.
		defer context.AfterFunc(ctx, conn.Close)()
		return conn.GetManagerProperty("Version")
	})
	if err != nil {
		return 0, fmt.Errorf("cannot ask systemd for its version: %w", err)
	}
	return parseVersion(text)
}

// parseVersion reads forms such as "252.39-1~deb12u1", "v243-4.fc31" and "systemd 219".
func parseVersion(text string) (int, error) {
	version, err := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(text))
	if err != nil {
		return 0, fmt.Errorf("cannot read systemd's version %s", text)
	}
	return version, nil
}
