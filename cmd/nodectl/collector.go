package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"nodectl/internal/storage/cachefile"
)

// tuneCollector fits garbage collection to a short-lived program. A small run with nothing to do ends before
// the first collection. The larger a run is, the more it gives of another core to keep its memory down.
func tuneCollector() {
	const beforeTheFirst = 240
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(beforeTheFirst)
	afterEachCollection(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		// The share of garbage is of all that the run holds, but the runtime measures it against the heap alone.
		heap, mapped := max(int64(live[0].Value.Uint64()), 1), cachefile.Mapped()
		held := heap + mapped
		debug.SetGCPercent(int(percentOfGarbage(held>>20) * held / heap))
		debug.SetMemoryLimit(memoryLimit(held>>20) - mapped)
	})
}

func percentOfGarbage(heldMiB int64) int64 {
	switch {
	case heldMiB > 12:
		return 40
	case heldMiB > 4:
		return 55
	}
	return 100
}

// memoryLimit is for huge runs. Unlike a percentage, a limit also makes the runtime give free pages back at once.
func memoryLimit(heldMiB int64) int64 {
	// The tight headroom keeps a run of 190,000 files under 700 MiB.
	const headroomMiB, tightHeadroomMiB = 108, 68
	switch {
	case heldMiB >= 520:
		return (heldMiB + tightHeadroomMiB) << 20
	case heldMiB >= 350:
		return (heldMiB + headroomMiB) << 20
	}
	return math.MaxInt64
}

func afterEachCollection(do func()) {
	// The object is garbage at once. It holds a pointer, so that it is not packed together with live ones.
	runtime.AddCleanup(new(*int), func(do func()) {
		do()
		afterEachCollection(do)
	}, do)
}
