// Package boltfile reads the pages of a bbolt file without trusting them.
//
// bbolt believes what its pages say. A wrong page number can send it round a
// cycle until the stack or the memory is gone, which no recover can catch, and
// a wrong free list makes it write over live data. Here every number is checked
// before it is used and no page is visited twice.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// The layout of bbolt's file format 2, which is in the byte order of the CPU.
const (
	magic   = 0xED0CDAED
	version = 2

	headerSize  = 16 // page number, flags, count, overflow
	elementSize = 16
	bucketSize  = 16 // root page, sequence; an inline bucket's page follows
	metaSize    = 64

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01
	// longFreelist as a count means that the true one is the first entry.
	longFreelist = 0xFFFF

	minPageSize = 1 << 10
	maxPageSize = 1 << 16
)

func u16(b []byte) int    { return int(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

type meta struct{ pageSize, root, freelist, pages, txid uint64 }

// File is one pass over a database. Damage is collected, and what is sound is still read.
type File struct {
	r    io.ReaderAt
	size uint64
	meta
	// claimed has a bit for each page that something is known to use.
	claimed  []uint64
	buckets  map[string][]byte
	problems []error
	// spare is a buffer that is free for the next page.
	spare []byte
}

// Open reads the meta pages and the list of buckets.
func Open(r io.ReaderAt, size int64) *File {
	f := &File{r: r, size: uint64(size), buckets: map[string][]byte{}}
	if !f.chooseMeta() {
		return f
	}
	if f.pages > f.size/f.pageSize {
		f.problem("the file is cut short")
		f.pages = f.size / f.pageSize
	}
	f.claimed = make([]uint64, f.pages/64+1)
	f.claimed[0] = 0b11
	root := walk{File: f, leaves: AllLeaves, visit: func(key, value []byte, bucket bool) {
		if !bucket || len(value) < bucketSize {
			f.problem("%.40q should be a bucket, and is not", key)
			return
		}
		f.buckets[string(key)] = value
	}}
	root.descend(f.root, 0, nil, nil)
	return f
}

// chooseMeta takes the newer meta page. bbolt silently falls back on the older
// one, and so would lose a commit: here a bad one is damage.
func (f *File) chooseMeta() bool {
	first, firstOK := f.readMeta(0)
	second, secondOK := f.readMeta(first.pageSize)
	for at := uint64(minPageSize); !firstOK && !secondOK && at <= maxPageSize; at *= 2 {
		second, secondOK = f.readMeta(at)
	}
	if !firstOK || !secondOK {
		f.problem("a meta page does not match its checksum")
	}
	if f.meta = first; second.txid > first.txid || !firstOK {
		f.meta = second
	}
	return firstOK || secondOK
}

func (f *File) readMeta(at uint64) (meta, bool) {
	var page [headerSize + metaSize]byte
	if _, err := f.r.ReadAt(page[:], int64(at)); err != nil {
		return meta{}, false
	}
	b, sum := page[headerSize:], fnv.New64a()
	sum.Write(b[:metaSize-8])
	m := meta{pageSize: u32(b[8:]), root: u64(b[16:]), freelist: u64(b[32:]), pages: u64(b[40:]), txid: u64(b[48:])}
	if u32(b) != magic || u32(b[4:]) != version || u64(b[56:]) != sum.Sum64() || m.pageSize < minPageSize || m.pageSize > maxPageSize {
		return meta{}, false
	}
	return m, true
}

// Err returns the first damage found so far.
func (f *File) Err() error {
	switch len(f.problems) {
	case 0:
		return nil
	case 1:
		return f.problems[0]
	}
	return fmt.Errorf("%w, and more", f.problems[0])
}

func (f *File) problem(format string, args ...any) {
	if len(f.problems) < 2 {
		f.problems = append(f.problems, fmt.Errorf(format, args...))
	}
}

func (f *File) claim(id uint64) bool {
	switch {
	case id >= f.pages:
		f.problem("page %d is past the end", id)
	case f.claimed[id/64]&(1<<(id%64)) != 0:
		f.problem("page %d is used twice", id)
	default:
		f.claimed[id/64] |= 1 << (id % 64)
		return true
	}
	return false
}

// page claims and reads a page with its overflow, or returns nil.
func (f *File) page(id uint64) []byte {
	if !f.claim(id) {
		return nil
	}
	page, err := f.read(id, 1)
	if err == nil && u64(page) != id {
		err = errors.New("it does not hold its own number")
	}
	if err == nil && u32(page[12:]) > 0 {
		overflow := u32(page[12:])
		for next := id + 1; next <= id+overflow; next++ {
			if !f.claim(next) {
				return nil
			}
		}
		page, err = f.read(id, 1+overflow)
	}
	if err != nil {
		f.problem("cannot read page %d: %w", id, err)
		return nil
	}
	return page
}

func (f *File) read(id, count uint64) ([]byte, error) {
	size := int(count * f.pageSize)
	page := slices.Grow(f.spare[:0], size)[:size]
	f.spare = nil
	_, err := f.r.ReadAt(page, int64(id*f.pageSize))
	return page, err
}

// Freelist claims the free pages, so that no bucket read afterwards can lead into one.
func (f *File) Freelist() {
	page := f.page(f.freelist)
	if page == nil {
		return
	}
	count, ids := uint64(u16(page[10:])), page[headerSize:]
	if count == longFreelist {
		count, ids = u64(ids), ids[8:]
	}
	if u16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		f.problem("page %d is no list of free pages", f.freelist)
		return
	}
	for i := range count {
		f.claim(u64(ids[8*i:]))
	}
}
