package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// tuneCollector fits garbage collection to a short-lived program. A run with nothing to do ends before
// the first collection, and a large one gives a little of another core for a quarter of its memory.
func tuneCollector() {
	const beforeTheFirst, usual, whenLarge, largeHeap = 300, 100, 40, 16 << 20
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(beforeTheFirst)
	afterEachCollection(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		if metrics.Read(live); live[0].Value.Uint64() > largeHeap {
			debug.SetGCPercent(whenLarge)
		} else {
			debug.SetGCPercent(usual)
		}
	})
}

func afterEachCollection(do func()) {
	// The object is garbage at once. It holds a pointer, so that it is not packed together with live ones.
	runtime.AddCleanup(new(*int), func(do func()) {
		do()
		afterEachCollection(do)
	}, do)
}
