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
	fatal, _ = strconv.ParseInt(os.Getenv("NODECTL_CRASH_AT"), 10, 64)
	passed   atomic.Int64
)

// Point kills the process when it is the point that NODECTL_CRASH_AT counts to.
func Point(name string) {
	if passed.Add(1) != fatal {
		return
	}
	fmt.Fprintln(os.Stderr, "crash point:", name)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}
