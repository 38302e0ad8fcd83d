package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets the heap grow by half between collections, but at least by 10 MiB. Go's
// default, to let it double, collects too often for a small spec and too seldom for a large one.
func paceCollector() {
	const leastGrowth, leastHeap = 10 << 20, 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(50, int(100*leastGrowth/max(live[0].Value.Uint64(), leastHeap))))
	// The next collection finds this unreachable.
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
