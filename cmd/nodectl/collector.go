package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// tuneCollector fits garbage collection to a short-lived program. A run with nothing to do ends before
// the first collection. The larger a run is, the more it gives of another core to keep its memory down.
func tuneCollector() {
	const beforeTheFirst = 240
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(beforeTheFirst)
	afterEachCollection(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		debug.SetGCPercent(percentOfGarbage(live[0].Value.Uint64() >> 20))
	})
}

func percentOfGarbage(liveMiB uint64) int {
	switch {
	case liveMiB > 350:
		return 20
	case liveMiB > 16:
		return 40
	case liveMiB > 8:
		return 70
	}
	return 100
}

func afterEachCollection(do func()) {
	// The object is garbage at once. It holds a pointer, so that it is not packed together with live ones.
	runtime.AddCleanup(new(*int), func(do func()) {
		do()
		afterEachCollection(do)
	}, do)
}
