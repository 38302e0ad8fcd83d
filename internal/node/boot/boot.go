// Package boot tells one boot of the machine from the next.
package boot

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ID is the kernel's boot ID with the start time of process 1, since a container may keep its host's ID when it boots.
func ID() string {
	// Whatever cannot be read is the same in every boot, and so never passes for a new one.
	kernel, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, _ := os.ReadFile("/proc/1/stat")
	id := strings.TrimSpace(string(kernel))
	// The start time is field 22. Field 2 is the name, which may hold anything.
	const startTime = 22 - 3
	if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > startTime {
		id += "/" + fields[startTime]
	}
	return id
}

// Uptime is a clock that all processes of one boot share, and that nobody can set.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}
