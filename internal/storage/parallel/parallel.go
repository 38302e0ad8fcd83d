// Package parallel spreads many small jobs over the cores, where a goroutine for each would cost more than the job.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const mostWorkers = 8

// Each calls do for each index below count.
func Each(count int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	work := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	for range min(count, runtime.GOMAXPROCS(0), mostWorkers) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
}
