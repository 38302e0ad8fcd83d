package rig

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Daemon is a program that runs on this machine until it is stopped or the test ends.
type Daemon struct {
	process *os.Process
	fatal   syscall.Signal
	log     buffer
	exited  chan struct{}
}

// startDaemon starts cmd. The signal that ends it is also sent if the test process dies.
func startDaemon(t testing.TB, cmd *exec.Cmd, fatal syscall.Signal) *Daemon {
	t.Helper()
	d := &Daemon{fatal: fatal, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &d.log, &d.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: fatal, Setsid: true}
	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the starting thread ends, and some tests end the threads that they lock.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // it ends by a signal, and its log tells of anything else
		}
		close(d.exited)
	}()
	require.NoError(t, <-started)
	d.process = cmd.Process
	return d
}

// Stop kills the program and waits until it is gone.
func (d *Daemon) Stop() {
	_ = d.process.Signal(d.fatal) // fails only if it has ended already
	<-d.exited
}

// Log returns all that the program has printed.
func (d *Daemon) Log() string { return d.log.String() }

func (d *Daemon) running() bool { return !closed(d.exited) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A buffer can be read while a process writes to it.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// tail returns the last n lines, with very long ones cut short.
func tail(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	lines = lines[max(0, len(lines)-n):]
	for i, line := range lines {
		lines[i] = line[:min(len(line), 400)]
	}
	return strings.Join(lines, "\n")
}
