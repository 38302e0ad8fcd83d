package state

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"nodectl/internal/storage/boltfile"
	"nodectl/migrations"
)

// salvage is what can be read out of a damaged database.
type salvage struct {
	file *os.File
	// found are the events by number. A commit that failed can leave a second one.
	found map[uint64][]copyOf
	// head is the stored one, or nil, and records the stored ones that match their checksums.
	head    *Head
	records map[string][]byte
	// count is the stored number of records, sealed.
	count []byte
	// newest is the furthest that the journal is known to have got.
	newest witness
	// final means that head is known to be that of the last commit.
	final bool
	// format is the highest that any event has.
	format int
}

// copyOf is where an event lies in the file.
type copyOf struct {
	offset, length int64
	hash, prev     string
}

func (r *Reader) salvage(ctx context.Context) (*salvage, error) {
	s := &salvage{found: map[uint64][]copyOf{}, records: map[string][]byte{}, newest: r.db.witness()}
	if h, _ := r.readHorizon(); h.Seq > s.newest.Seq {
		s.newest = witness{Seq: h.Seq}
	}
	file, err := os.Open(r.db.path())
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if s.file = file; err == nil {
		s.readDerived(boltfile.Open(file, info.Size()))
		err = s.scan(ctx, info.Size())
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

func (s *salvage) readDerived(pages *boltfile.File) {
	rootSound := pages.Err() == nil
	pages.Freelist()
	pages.Bucket(foldBucket, boltfile.AllLeaves, func(key, value []byte) {
		var head Head
		if bytes.Equal(key, headKey) && unsealJSON(key, value, &head) == nil {
			s.head = &head
		} else if bytes.Equal(key, recordsKey) {
			s.count = bytes.Clone(value)
		}
	})
	pages.Bucket(ownedBucket, boltfile.AllLeaves, func(key, value []byte) {
		if record, err := unseal(key, value); err == nil {
			s.records[string(key)] = bytes.Clone(record)
		}
	})
	if s.head != nil && s.newest.check(s.head) == nil {
		s.newest, s.final = witness{Seq: s.head.Seq, Hash: s.head.Hash, LastRun: s.head.LastRun}, rootSound
	}
}

// eventStart is how the JSON of every event begins. Its hash comes just before.
const eventStart = `{"seq":`

// scan looks for events in the raw bytes, and needs no page to be whole. It also
// finds the copies that bbolt leaves in freed pages.
func (s *salvage) scan(ctx context.Context, size int64) error {
	const block = 4 << 10
	seen := map[[sha256.Size]byte]bool{}
	buffer := make([]byte, sha256.Size+block+len(eventStart)-1)
	for base := int64(0); base < size && ctx.Err() == nil; base += block {
		// A block that the disk cannot read is passed over.
		n, _ := s.file.ReadAt(buffer, base)
		for at := sha256.Size; at < n; at++ {
			next := bytes.Index(buffer[at:n], []byte(eventStart))
			if next < 0 {
				break
			}
			at += next
			if sum := [sha256.Size]byte(buffer[at-sha256.Size:]); !seen[sum] && s.try(base+int64(at), sum) {
				seen[sum] = true
			}
		}
	}
	return context.Cause(ctx)
}

func (s *salvage) try(offset int64, sum [sha256.Size]byte) bool {
	var body json.RawMessage
	if json.NewDecoder(io.NewSectionReader(s.file, offset, math.MaxInt32)).Decode(&body) != nil {
		return false
	}
	e, hash, err := decodeEvent(slices.Concat(sum[:], body))
	if err != nil {
		return false
	}
	s.found[e.Seq] = append(s.found[e.Seq], copyOf{
		offset: offset - sha256.Size, length: int64(sha256.Size + len(body)), hash: hash, prev: e.Prev,
	})
	s.format = max(s.format, e.Format)
	return true
}

// longestGap keeps a nonsensical number from asking for endless stand-ins.
const longestGap = 1 << 24

// link is one place on the saved chain. With no copy, its event is lost.
type link struct {
	copyOf
	lost bool
}

// pickLinks takes the events from the newest back, each vouched for by the one
// after it. So one that was altered and hashed anew counts as lost.
func (s *salvage) pickLinks() ([]link, error) {
	if s.format > migrations.Current() {
		return nil, &migrations.NewerError{Found: s.format, Known: migrations.Current()}
	}
	top, want := s.newest.Seq, s.newest.Hash
	for seq := range s.found {
		if !s.final && seq > top && seq < s.newest.Seq+longestGap {
			top, want = seq, ""
		}
	}
	links := make([]link, top)
	for i := range slices.Backward(links) {
		copies := s.found[uint64(i+1)]
		if pick := slices.IndexFunc(copies, func(c copyOf) bool { return want == "" || c.hash == want }); pick >= 0 {
			links[i], want = link{copyOf: copies[pick]}, copies[pick].prev
		} else {
			links[i], want = link{copyOf: copyOf{hash: want}, lost: true}, ""
		}
	}
	return links, nil
}

func (s *salvage) read(c copyOf) ([]byte, error) {
	stored := make([]byte, c.length)
	_, err := s.file.ReadAt(stored, c.offset)
	return stored, err
}
