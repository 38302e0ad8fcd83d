// Command measure runs a command, and prints its wall time in nanoseconds, that time up to the end
// of a sync, and its peak resident memory in KiB. The command's own output goes to standard error.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func main() {
	cmd := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	started := time.Now()
	err := cmd.Run()
	took := time.Since(started)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Sync()
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	fmt.Println(took.Nanoseconds(), time.Since(started).Nanoseconds(), usage.Maxrss)
}
