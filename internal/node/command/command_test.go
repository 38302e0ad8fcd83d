package command_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/command"
)

func outputOf(t *testing.T, err error) string {
	t.Helper()
	failure, ok := errors.AsType[*command.OutputError](err)
	require.True(t, ok, "%v", err)
	return failure.Output
}

func TestAFailureNamesOnlyTheProgram(t *testing.T) {
	err := command.Run(t.Context(), 0, []string{"sh", "-c", "echo hunter2; echo why >&2; exit 3"})
	require.EqualError(t, err, "sh failed: exit status 3")
	require.Equal(t, "hunter2\nwhy", outputOf(t, err))

	require.EqualError(t, command.Run(t.Context(), 0, []string{"/no/such", "hunter2"}), "cannot run /no/such: no such file or directory")
	require.EqualError(t, command.Run(t.Context(), 0, []string{"no-such"}), "cannot run no-such: executable file not found in $PATH")
	require.Error(t, command.Run(t.Context(), 0, nil))
}

func TestOnlyTheEndOfLongOutputIsKept(t *testing.T) {
	output := outputOf(t, command.Run(t.Context(), 0, []string{"sh", "-c", "seq 200000; false"}))
	require.Less(t, len(output), 17<<10)
	require.True(t, strings.HasPrefix(output, "...") && strings.HasSuffix(output, "199999\n200000"))
}

func TestSurroundings(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "/run/notify")
	t.Setenv("KEPT", "yes")
	answer, err := command.Output(t.Context(), 0, []string{"sh", "-c", `cat; echo "${NOTIFY_SOCKET-unset} $KEPT $PWD $1"`, "sh", "a  $b; c"})
	require.NoError(t, err)
	require.Equal(t, "unset yes / a  $b; c\n", answer)
}

func TestADeadline(t *testing.T) {
	err := command.Run(t.Context(), 20*time.Millisecond, []string{"sleep", "60"})
	require.EqualError(t, err, "sleep was stopped: it did not finish within 20ms")
}

func pidIn(path string) int {
	text, _ := os.ReadFile(path)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func TestADaemonLeftBehindIsNotWaitedFor(t *testing.T) {
	pidFile := filepath.Join(t.TempDir(), "pid")
	require.NoError(t, command.Run(t.Context(), 0, []string{"sh", "-c", `sleep 60 & echo $! >"$0"`, pidFile}))
	require.Positive(t, pidIn(pidFile))
	require.NoError(t, syscall.Kill(pidIn(pidFile), syscall.SIGKILL), "it is still running")
}
