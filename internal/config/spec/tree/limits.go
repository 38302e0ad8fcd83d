package tree

import (
	"errors"
	"io"
	"runtime/metrics"
	"sync/atomic"
)

const (
	// maxValues is far above what 200,000 tasks take, and bounds the memory of the nodes.
	maxValues = 4_000_000
	// maxItems bounds one list, as the limit on tasks does in the end.
	maxItems = 200_000
	// valueWeight is what a value counts for besides its text, so that aliases of empty lists add up too.
	valueWeight = 16
	// maxParserHeap bounds what the YAML library may hold for one document. It leaves room for maxValues.
	maxParserHeap = 1 << 30

	tooDeep      = "values are nested more than 64 deep, which is the limit"
	tooManyItems = "the spec holds more than 200,000 tasks or 4,000,000 values, which is the limit"
	tooExpanded  = "aliases expand to more than 64 MiB, which is the limit"
)

// usage counts what the inputs of one spec have used of the limits that they share.
type usage struct {
	values atomic.Int64
	// expanded is the weight of all that aliases stand for.
	expanded atomic.Int64
}

var errTooLarge = errors.New("parsing one document takes more than 1 GiB of memory, which is the limit; a spec has at most 200,000 tasks, and may be split into documents")

// heapGuard fails once the heap has grown too much. The YAML library builds a whole
// document before anything can be counted, at 200 bytes for each `a,` of a list.
type heapGuard struct {
	io.Reader
	unchecked int
	start     uint64
	tripped   bool
}

func (g *heapGuard) Read(buffer []byte) (int, error) {
	if g.unchecked > 256<<10 {
		g.unchecked = 0
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		heap := sample[0].Value.Uint64()
		if g.start == 0 {
			g.start = heap
		}
		if g.tripped = heap > g.start+maxParserHeap; g.tripped {
			return 0, errTooLarge
		}
	}
	n, err := g.Reader.Read(buffer)
	g.unchecked += n
	return n, err
}
