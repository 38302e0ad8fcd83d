//go:build e2e

package torture

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/histories"
	"nodectl/internal/testing/snapshot"
)

// A playground plays one history after another, each from a clean start.
type playground interface {
	cleanSite() histories.Site
}

// memoryDir returns a folder on a tmpfs, where a sync costs nothing.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "nodectl-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}

func emptyDir(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
}

func take(t *testing.T, dir string) snapshot.Tree {
	tree, err := snapshot.Take(dir)
	require.NoError(t, err)
	return tree
}

// offline runs nodectl under --root.
type offline struct {
	t                  *testing.T
	binary             string
	root, state, specs string
	// batch, if set, runs the commands that are not interrupted.
	batch *batch
	// env is added to the environment of every command.
	env []string
}

func newOffline(t *testing.T, binary, root, state string) *offline {
	o := &offline{t: t, binary: binary, root: root, state: state, specs: memoryDir(t)}
	require.NoError(t, histories.WriteSources(o.specs))
	return o
}

// inBatches has one process run all commands that are not interrupted. The release cannot do that.
func (o *offline) inBatches() *offline {
	if !rig.TestingRelease() {
		o.batch = &batch{t: o.t, binary: o.binary, env: o.env}
		o.t.Cleanup(o.batch.stop)
	}
	return o
}

func (o *offline) cleanSite() histories.Site {
	emptyDir(o.t, o.root)
	require.NoError(o.t, os.RemoveAll(o.state))
	return histories.Site{Root: o.root, Specs: o.specs, Run: o.run, NoShow: skipsShow()}
}

// skipsShow is true of the release, which has no `show`.
func skipsShow() bool { return rig.TestingRelease() }

func (o *offline) arguments(args []string) []string {
	return slices.Concat([]string{"--root", o.root, "--state-dir", o.state}, args)
}

func (o *offline) nodectl(args ...string) histories.Result {
	return o.run(histories.Command{Args: args})
}

// run interrupts a command at the crash point that it names.
func (o *offline) run(command histories.Command) histories.Result {
	if o.batch != nil && command.KillAt == 0 && command.StopAt == 0 {
		return o.batch.run(o.arguments(command.Args))
	}
	p := o.start(command.Args, fmt.Sprint("NODECTL_CRASH_AT=", command.KillAt), fmt.Sprint("NODECTL_STOP_AT=", command.StopAt))
	if command.StopAt > 0 && p.hasStopped() {
		// Meanwhile panics if the history fails.
		defer p.kill()
		command.Meanwhile()
		require.NoError(o.t, p.Process.Signal(syscall.SIGCONT))
	}
	return p.wait()
}

// process is a nodectl that has been started on this machine.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr strings.Builder
}

func (o *offline) start(args []string, env ...string) *process {
	p := &process{Cmd: exec.CommandContext(o.t.Context(), o.binary, o.arguments(args)...), t: o.t}
	p.Env, p.Stdout, p.Stderr = slices.Concat(env, o.env, []string{"AWS_EC2_METADATA_DISABLED=true"}), &p.stdout, &p.stderr
	require.NoError(o.t, p.Start())
	return p
}

// hasStopped waits until the process stops or ends.
func (p *process) hasStopped() bool {
	const stoppedBySignal = 5 // CLD_STOPPED
	var info unix.Siginfo
	err := error(unix.EINTR)
	for err == unix.EINTR { //nolint:errorlint // A system call returns the bare number.
		err = unix.Waitid(unix.P_PID, p.Process.Pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	}
	require.NoError(p.t, err)
	return info.Code == stoppedBySignal
}

// kill does nothing to a process that has ended.
func (p *process) kill() { _ = p.Process.Kill() }

func (p *process) wait() histories.Result {
	_ = p.Wait() // told by the exit code
	result := histories.Result{Exit: p.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String()}
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.Exit = 128 + int(status.Signal())
	}
	return result
}

// batch is a nodectl that runs many commands in one process: see cmd/nodectl/batch.go.
type batch struct {
	t      *testing.T
	binary string
	env    []string

	cmd      *exec.Cmd
	requests *gob.Encoder
	answers  *gob.Decoder
	stderr   strings.Builder
}

func (b *batch) start() {
	b.stderr.Reset()
	b.cmd = exec.CommandContext(b.t.Context(), b.binary)
	// Two threads in each of the workers' processes would mostly hand work to each other.
	b.cmd.Env = append([]string{"NODECTL_BATCH=1", "GOMAXPROCS=1", "GOGC=800", "AWS_EC2_METADATA_DISABLED=true"}, b.env...)
	b.cmd.Stderr = &b.stderr
	stdin, err := b.cmd.StdinPipe()
	require.NoError(b.t, err)
	stdout, err := b.cmd.StdoutPipe()
	require.NoError(b.t, err)
	require.NoError(b.t, b.cmd.Start())
	b.requests, b.answers = gob.NewEncoder(stdin), gob.NewDecoder(stdout)
}

func (b *batch) run(args []string) histories.Result {
	if b.cmd == nil {
		b.start()
	}
	var result histories.Result
	if b.requests.Encode(args) != nil || b.answers.Decode(&result) != nil {
		b.stop()
		const panicked = 2
		return histories.Result{Exit: panicked, Stderr: b.stderr.String()}
	}
	return result
}

func (b *batch) stop() {
	if b.cmd != nil {
		_ = b.cmd.Process.Kill()
		_ = b.cmd.Wait() // it was killed
		b.cmd = nil
	}
}

// mounting plays histories on a real node, whose /m is a folder of this machine.
// From here that folder shows every real place, also those that a mount covers on the node.
type mounting struct {
	t           *testing.T
	node        *rig.Node
	root, specs string
}

func newMounting(t *testing.T) *mounting {
	m := &mounting{t: t, root: t.TempDir(), specs: t.TempDir()}
	require.NoError(t, os.Mkdir(m.root+"/m", 0o755))
	require.NoError(t, histories.WriteSources(m.specs))
	m.node = rig.NewNode(t, rig.Tags("crashpoints"), rig.Bind(m.root+"/m", "/m"), rig.Bind(m.specs, "/specs"))
	return m
}

func (m *mounting) cleanSite() histories.Site {
	m.node.Sh(`rm -rf /var/lib/nodectl
		if [ -e /etc/systemd/system/m-cur.mount ] || mountpoint -q /m/cur; then
			while umount -q /m/cur; do :; done
			rm -f /etc/systemd/system/{,*/}m-cur.mount; systemctl daemon-reload
		fi
		systemctl reset-failed`)
	emptyDir(m.t, m.root+"/m")
	return histories.Site{Root: m.root, Specs: m.specs, Run: m.run, Mounted: m.mounted, NoShow: skipsShow()}
}

func (m *mounting) run(command histories.Command) histories.Result {
	result := m.node.Try(dyingAt(command.KillAt, "nodectl "+strings.ReplaceAll(rig.Quote(command.Args...), m.specs, "/specs")))
	return histories.Result{Exit: result.Code, Stdout: result.Stdout, Stderr: result.Stderr}
}

func (m *mounting) mounted() string {
	return m.node.Sh("for dir in /m/v1 /m/v2; do if [ $dir -ef " + histories.MountPoint + " ]; then echo $dir; fi; done")
}
