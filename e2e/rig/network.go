package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	threadNamespace = "/proc/thread-self/ns/net"
	noMetadata      = "AWS_EC2_METADATA_DISABLED=true"
)

// A Network is a network namespace with loopback only: any port is free in it, and no route leads out.
// Containers and daemons in it share 127.0.0.1, which a vm in it sees as HostFromVM.
type Network struct {
	t testing.TB
	// The namespace has no name, so it goes away with its last process however the test ends.
	namespace *os.File
}

// NewNetwork makes a network for the length of the test.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	n := &Network{t: t}
	require.NoError(t, offThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("cannot make a network namespace, which needs root: %w", err)
		}
		n.namespace, err = os.Open(threadNamespace)
		return err
	}))
	t.Cleanup(func() { require.NoError(t, n.namespace.Close()) })
	require.NoError(t, run(n.Command(Tool(t, "ip"), "link", "set", "lo", "up")))
	return n
}

// offThread lets work move its thread to another namespace. The thread is moved back rather than
// thrown away, because its end would send the parent-death signal to the daemons it once started.
func offThread(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	err = work()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(fmt.Sprintf("cannot return to the test's network namespace: %v", err))
	}
	return errors.Join(err, home.Close())
}

func (n *Network) inside(work func() error) error {
	return offThread(func() error {
		if err := unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

// Command prepares a program of this machine to run in the network.
func (n *Network) Command(program string, args ...string) *exec.Cmd {
	enter := fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), n.namespace.Fd())
	cmd := exec.Command("nsenter", append([]string{enter, "--", program}, args...)...)
	cmd.Env = append(os.Environ(), noMetadata)
	return cmd
}

// Daemon starts a program of this machine in the network. A failed test prints the end of its log.
func (n *Network) Daemon(program string, args ...string) *Daemon {
	n.t.Helper()
	d := startDaemon(n.t, n.Command(program, args...), syscall.SIGKILL)
	n.t.Cleanup(func() {
		d.Stop()
		if n.t.Failed() {
			n.t.Logf("log of %s:\n%s", filepath.Base(program), tail(d.Log(), 15))
		}
	})
	return d
}

// Listen opens a TCP address in the network, for a server in the test process.
func (n *Network) Listen(address string) net.Listener {
	n.t.Helper()
	var listener net.Listener
	require.NoError(n.t, n.inside(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	n.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Serve serves HTTP on an address in the network.
func (n *Network) Serve(address string, handler http.Handler) {
	n.t.Helper()
	server, listener := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}, n.Listen(address)
	go func() { _ = server.Serve(listener) }()
	n.t.Cleanup(func() { _ = server.Close() })
}

// DialContext connects from the test process to an IP address and port in the network.
func (n *Network) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.inside(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// WaitForPort waits until something listens on a TCP address in the network.
func (n *Network) WaitForPort(address string) {
	n.t.Helper()
	Eventually(n.t, 2*time.Minute, func() error {
		conn, err := n.DialContext(n.t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Forward returns an address on this machine's own loopback that leads to an address in the network.
func (n *Network) Forward(address string) string {
	n.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(outer, address)
		}
	}()
	return listener.Addr().String()
}

func (n *Network) relay(outer net.Conn, address string) {
	inner, err := n.DialContext(n.t.Context(), "tcp", address)
	if err != nil {
		_ = outer.Close()
		return
	}
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end sees a failure as a closed connection
		_ = to.Close()
	}
	go pump(inner, outer)
	pump(outer, inner)
}
