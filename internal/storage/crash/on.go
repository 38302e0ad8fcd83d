//go:build crashpoints

package crash

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
)

var (
	setting  = os.Getenv("NODECTL_CRASH_AT")
	fatal, _ = strconv.ParseInt(setting, 10, 64)
	passed   atomic.Int64
)

// Point kills the process when it is the point that NODECTL_CRASH_AT counts to.
// With NODECTL_CRASH_AT=trace, it names every point instead.
func Point(name string) {
	if setting == "trace" {
		fmt.Fprintln(os.Stderr, "passed point:", name)
	}
	if passed.Add(1) != fatal {
		return
	}
	fmt.Fprintln(os.Stderr, "crash point:", name)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}
