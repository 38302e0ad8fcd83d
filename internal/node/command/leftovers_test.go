package command_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/command"
)

func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// worker writes its process ID to $0, and stays.
const worker = `sh -c 'echo $$ >"$0"; exec sleep 600' "$0"`

// TestRunToBeKilled is the run that killedRun starts in a process of its own.
func TestRunToBeKilled(t *testing.T) {
	if state := os.Getenv("TEST_STATE"); state != "" {
		ctx := command.Supervise(t.Context(), state, zerolog.Nop())
		require.NoError(t, command.Run(ctx, 0, []string{"sh", "-c", os.Getenv("TEST_SCRIPT"), state + "/pid"}))
	}
}

// killedRun kills a run in the middle of a script. It returns the state folder, the script's record and its worker.
func killedRun(t *testing.T, script string) (state, record string, pid int) {
	t.Helper()
	state = t.TempDir()
	run := exec.Command(os.Args[0], "-test.run=^TestRunToBeKilled$")
	run.Env = append(os.Environ(), "TEST_STATE="+state, "TEST_SCRIPT="+script)
	require.NoError(t, run.Start())
	require.Eventually(t, func() bool {
		records, _ := filepath.Glob(state + "/commands/*")
		record, pid = strings.Join(records, ""), pidIn(state+"/pid")
		written, _ := os.ReadFile(record)
		return pid != 0 && len(written) > 0
	}, 30*time.Second, 5*time.Millisecond)
	require.NoError(t, run.Process.Kill())
	require.Error(t, run.Wait())
	require.True(t, running(pid))
	t.Cleanup(func() {
		if running(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return state, record, pid
}

var waysToStartAChild = map[string]string{
	"the command itself":      "exec " + worker,
	"a child":                 worker + "; true",
	"in a group of its own":   "timeout 600 " + worker + "; true",
	"in a session of its own": "setsid " + worker + " & wait",
	"with no environment":     "exec env -i /bin/" + worker,
	"an orphan":               "(" + worker + " &); sleep 600",
}

func TestAKilledRunsCommandIsEndedByTheNextRun(t *testing.T) {
	for name, script := range waysToStartAChild {
		state, record, pid := killedRun(t, script)
		command.Supervise(t.Context(), state, zerolog.Nop())
		assert.False(t, running(pid), name)
		assert.NoFileExists(t, record)
	}
}

func TestCancellingEndsEveryKindOfChild(t *testing.T) {
	for name, script := range waysToStartAChild {
		pidFile := filepath.Join(t.TempDir(), "pid")
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- command.Run(ctx, 0, []string{"sh", "-c", script, pidFile}) }()
		require.Eventually(t, func() bool { return pidIn(pidFile) != 0 }, 30*time.Second, 5*time.Millisecond)
		cancel()
		require.ErrorIs(t, <-done, context.Canceled)
		assert.False(t, running(pidIn(pidFile)), name)
	}
}

func TestACommandIsFoundBeforeItsRecordIsComplete(t *testing.T) {
	state, record, pid := killedRun(t, worker+"; true")
	require.NoError(t, os.Truncate(record, 0))
	command.Supervise(t.Context(), state, zerolog.Nop())
	assert.False(t, running(pid))
}

func TestAProcessThatReusesTheRecordedIDIsLeftAlone(t *testing.T) {
	state, record, pid := killedRun(t, "exec "+worker)
	written, err := os.ReadFile(record)
	require.NoError(t, err)
	require.NoError(t, os.Remove(record))
	earlier := strings.Replace(string(written), `"started":"`, `"started":"1`, 1)
	require.NoError(t, os.WriteFile(state+"/commands/ANOTHER", []byte(earlier), 0o600))
	command.Supervise(t.Context(), state, zerolog.Nop())
	assert.True(t, running(pid))
}

func TestTheDaemonOfAFinishedCommandIsLeftAlone(t *testing.T) {
	state := t.TempDir()
	ctx := command.Supervise(t.Context(), state, zerolog.Nop())
	require.NoError(t, command.Run(ctx, 0, []string{"sh", "-c", `sleep 60 >/dev/null 2>&1 & echo $! >"$0"`, state + "/pid"}))
	command.Supervise(t.Context(), state, zerolog.Nop())
	require.True(t, running(pidIn(state+"/pid")))
	require.NoError(t, syscall.Kill(pidIn(state+"/pid"), syscall.SIGKILL))
}
