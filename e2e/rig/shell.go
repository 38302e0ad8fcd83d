package rig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// environment is all that a command on a node is given.
var environment = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8", noMetadata}

// A Result is how a command ended.
type Result struct {
	// Code is the exit code, or 128 plus the number of the signal that ended the command.
	Code           int
	Stdout, Stderr string

	command string
}

func (r Result) String() string {
	return fmt.Sprintf("$ %s\n%s%s[exit %d]", r.command, r.Stdout, r.Stderr, r.Code)
}

// Err is nil if the command succeeded, and else shows it with its output.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return errors.New(r.String())
}

func (r Result) must(t testing.TB) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("a command failed:\n%s", r)
	}
	return r.Stdout
}

// Quote joins words so that a shell reads them as they are.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Sh runs a bash script as root, under errexit and pipefail. It must succeed; its output comes back trimmed.
func (n *Node) Sh(script string) string {
	n.t.Helper()
	return strings.TrimSpace(n.Try(script).must(n.t))
}

// Try is Sh for a script that may fail.
func (n *Node) Try(script string) Result {
	n.t.Helper()
	return n.Pipe(nil, script)
}

// Pipe is Try with standard input.
func (n *Node) Pipe(stdin io.Reader, script string) Result {
	n.t.Helper()
	cmd, err := n.machine.command([]string{"bash", "-e", "-o", "pipefail", "-c", script})
	require.NoError(n.t, err)
	cmd.Stdin = stdin
	return capture(n.t, cmd, script)
}

// Eventually runs a script until it succeeds, and returns its output like Sh.
func (n *Node) Eventually(timeout time.Duration, script string) string {
	n.t.Helper()
	var last Result
	Eventually(n.t, timeout, func() error {
		last = n.Try(script)
		return last.Err()
	})
	return strings.TrimSpace(last.Stdout)
}

// Write writes a file on the node, in place, and makes its parents.
func (n *Node) Write(path, content string) {
	n.t.Helper()
	script := fmt.Sprintf("mkdir -p %s; cat >%s", Quote(filepath.Dir(path)), Quote(path))
	n.Pipe(strings.NewReader(content), script).must(n.t)
}

// Read returns the exact content of a file on the node.
func (n *Node) Read(path string) string {
	n.t.Helper()
	return n.Try(Quote("cat", path)).must(n.t)
}

// Exists reports whether a path is on the node. A dangling symlink is.
func (n *Node) Exists(path string) bool {
	n.t.Helper()
	return n.Sh(fmt.Sprintf("if [[ -e %[1]s || -L %[1]s ]]; then echo yes; fi", Quote(path))) == "yes"
}

// Put copies a file or folder of this machine to be nodePath, with its permissions and owned by root.
func (n *Node) Put(hostPath, nodePath string) {
	n.t.Helper()
	info, err := os.Stat(hostPath)
	require.NoError(n.t, err)
	if info.IsDir() {
		archive := capture(n.t, exec.Command("tar", "-c", "-C", hostPath, "."), "tar "+hostPath).must(n.t)
		script := fmt.Sprintf("mkdir -p %[1]s; tar -x --no-same-owner -C %[1]s", Quote(nodePath))
		n.Pipe(strings.NewReader(archive), script).must(n.t)
		return
	}
	file, err := os.Open(hostPath)
	require.NoError(n.t, err)
	script := fmt.Sprintf("mkdir -p %s; rm -f %[2]s; cat >%[2]s; chmod %o %[2]s", Quote(filepath.Dir(nodePath)), Quote(nodePath), info.Mode().Perm())
	result := n.Pipe(file, script)
	require.NoError(n.t, errors.Join(result.Err(), file.Close()))
}

// Run runs a command of this machine, such as one from Network.Command, to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	return capture(t, cmd, strings.Join(cmd.Args, " "))
}

func capture(t testing.TB, cmd *exec.Cmd, label string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = time.Second // what the command left in the background may hold its output open
	require.NoError(t, cmd.Start())
	_ = cmd.Wait() // told by the exit code
	return Result{Code: exitCode(cmd.ProcessState), Stdout: stdout.String(), Stderr: stderr.String(), command: label}
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
