package boltfile

import (
	"bytes"
	"math"
	"slices"
)

// AllLeaves asks Bucket to read a whole bucket.
const AllLeaves = math.MaxInt

// maxDepth is far more than the tree of any real file has.
const maxDepth = 32

// Buckets names the top-level buckets, in order.
func (f *File) Buckets() [][]byte {
	var names [][]byte
	for name := range f.buckets {
		names = append(names, []byte(name))
	}
	slices.SortFunc(names, bytes.Compare)
	return names
}

// Bucket checks every branch of a top-level bucket and its last few leaves.
// Branches are about one page in a hundred, and only they can form a cycle.
// visit, if not nil, is given the entries of those leaves, from last to first.
// Call it once for a bucket.
func (f *File) Bucket(name []byte, leaves int, visit func(key, value []byte)) {
	header, ok := f.buckets[string(name)]
	if !ok {
		f.problem("the bucket %q is missing", name)
		return
	}
	w := walk{File: f, leaves: leaves, visit: func(key, value []byte, bucket bool) {
		if bucket {
			f.problem("%.40q in %q should be a value, and is a bucket", key, name)
		} else if visit != nil {
			visit(key, value)
		}
	}}
	// Unless visit may keep a leaf's bytes, its buffer serves the next page.
	w.reusesLeaves = visit == nil
	switch root, inline := u64(header), header[bucketSize:]; {
	case root != 0:
		w.descend(root, 0, nil, nil)
	case len(inline) < headerSize || u16(inline[8:]) != leafPage || !w.leaf(inline, nil, nil):
		f.problem("the bucket %q is malformed", name)
	}
}

type walk struct {
	*File
	// leaves is how many more are to be read.
	leaves int
	// height is the depth of the leaves plus one, once one has been reached.
	height int
	visit  func(key, value []byte, bucket bool)

	reusesLeaves bool
}

// descend reads a page whose keys must be at least low and, unless that is nil, less than high.
func (w *walk) descend(id uint64, depth int, low, high []byte) {
	if depth+1 == w.height && w.leaves <= 0 {
		w.claim(id)
		return
	}
	page := w.page(id)
	if page == nil {
		return
	}
	sound := false
	switch kind := u16(page[8:]); {
	case kind == leafPage:
		w.height, w.leaves = depth+1, w.leaves-1
		if sound = w.leaf(page, low, high); w.reusesLeaves {
			w.spare = page
		}
	case kind == branchPage && depth < maxDepth:
		sound = w.branch(page, depth, low, high)
	}
	if !sound {
		w.problem("page %d is malformed", id)
	}
}

func (w *walk) branch(page []byte, depth int, low, high []byte) bool {
	count := u16(page[10:])
	if count == 0 || headerSize+count*elementSize > len(page) {
		return false
	}
	for i := count - 1; i >= 0; i-- {
		element := page[headerSize+i*elementSize:]
		key, ok := slice(element, u32(element), u32(element[4:]))
		if !ok || !between(key, low, high) {
			return false
		}
		w.descend(u64(element[8:]), depth+1, key, high)
		high = key
	}
	return true
}

func (w *walk) leaf(page, low, high []byte) bool {
	count := u16(page[10:])
	if headerSize+count*elementSize > len(page) {
		return false
	}
	sound := true
	for i := count - 1; i >= 0; i-- {
		element := page[headerSize+i*elementSize:]
		keySize := u32(element[8:])
		entry, ok := slice(element, u32(element[4:]), keySize+u32(element[12:]))
		if !ok || keySize == 0 || !between(entry[:keySize], low, high) {
			sound = false
			continue
		}
		high = entry[:keySize]
		w.visit(high, entry[keySize:], u32(element)&bucketFlag != 0)
	}
	return sound
}

func slice(b []byte, start, length uint64) ([]byte, bool) {
	if start+length > uint64(len(b)) {
		return nil, false
	}
	return b[start : start+length], true
}

func between(key, low, high []byte) bool {
	return bytes.Compare(key, low) >= 0 && (high == nil || bytes.Compare(key, high) < 0)
}
