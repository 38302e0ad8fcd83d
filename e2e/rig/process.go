package rig

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// announcePID prints the command's process ID and then runs it. The outer shell stays, in silence,
// to turn a death by signal into an exit code that nsenter and ssh pass on alike.
const announcePID = `exec 3>&2 2>/dev/null; sh -c 'echo $$; exec "$@" 2>&3 3>&-' sh "$@"; exit $?`

// A Process is a command that runs on a node while the test goes on.
type Process struct {
	// PID is its ID on the node.
	PID int

	node           *Node
	label          string
	cmd            *exec.Cmd
	stdout, stderr buffer
	exited         chan struct{}
}

// Start starts a program, without a shell, so that Signal reaches the program itself.
// For variables, begin with "env", "NAME=value".
func (n *Node) Start(args ...string) *Process {
	n.t.Helper()
	cmd, err := n.machine.command(append([]string{"sh", "-c", announcePID, "sh"}, args...))
	require.NoError(n.t, err)
	p := &Process{node: n, label: strings.Join(args, " "), cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, time.Second
	require.NoError(n.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // told by the exit code
		close(p.exited)
	}()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(p.stdout.String(), "\n"); time.Sleep(time.Millisecond) {
		require.True(n.t, time.Now().Before(deadline), "%s did not start: %s", p.label, &p.stderr)
	}
	line, _, _ := strings.Cut(p.stdout.String(), "\n")
	p.PID, err = strconv.Atoi(line)
	require.NoError(n.t, err)
	return p
}

// Signal sends a signal, and reports whether the process was still there to get it.
func (p *Process) Signal(signal syscall.Signal) bool {
	p.node.t.Helper()
	return p.Running() && p.node.Try(fmt.Sprintf("kill -%d %d", signal, p.PID)).Code == 0
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool { return !closed(p.exited) }

// Output returns what the process has printed so far: standard output, then standard error.
func (p *Process) Output() string { return p.printed() + p.stderr.String() }

// Wait waits for the process to end, for five minutes at most.
func (p *Process) Wait() Result {
	p.node.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(5 * time.Minute):
		p.node.t.Fatalf("%s does not end:\n%s", p.label, p.Output())
	}
	return Result{Code: exitCode(p.cmd.ProcessState), Stdout: p.printed(), Stderr: p.stderr.String(), command: p.label}
}

func (p *Process) printed() string {
	_, afterPID, _ := strings.Cut(p.stdout.String(), "\n")
	return afterPID
}
