//go:build crashpoints

package crash

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
)

var (
	setting  = os.Getenv("NODECTL_CRASH_AT")
	fatal, _ = strconv.ParseInt(setting, 10, 64)
	stop, _  = strconv.ParseInt(os.Getenv("NODECTL_STOP_AT"), 10, 64)
	passed   atomic.Int64
)

// Point kills the process when it is the point that NODECTL_CRASH_AT names or counts to.
// With NODECTL_CRASH_AT=trace, it names every point instead. At the point that
// NODECTL_STOP_AT counts to, the process stops until it is sent SIGCONT.
func Point(name string) {
	if setting == "trace" {
		fmt.Fprintln(os.Stderr, "passed point:", name)
	}
	count := passed.Add(1)
	if count == stop {
		fmt.Fprintln(os.Stderr, "stop point:", name)
		// A signal to this very thread stops it before the call returns.
		runtime.LockOSThread()
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTOP)
		runtime.UnlockOSThread()
	}
	if count != fatal && name != setting {
		return
	}
	fmt.Fprintln(os.Stderr, "crash point:", name)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// WaveLimit lets NODECTL_WAVE_LIMIT make a small run split its waves as a huge one does.
func WaveLimit(usual int) int {
	if limit, err := strconv.Atoi(os.Getenv("NODECTL_WAVE_LIMIT")); err == nil {
		return limit
	}
	return usual
}
