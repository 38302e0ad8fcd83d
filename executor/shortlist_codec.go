package executor

import (
	"bytes"
	"encoding/binary"

	"nodectl/internal/storage/nocopy"
)

// A shortlist is stored as its key, its flags, and each sieve. Numbers are varints, and a text follows its length.
// Only the build that wrote it reads it, and only if its checksum holds.

func (list *shortlist) encode(key string) []byte {
	size := len(key) + len(list.listed)
	for _, s := range list.sieves {
		for _, outline := range s.outlines {
			size += len(outline) + binary.MaxVarintLen32
		}
	}
	data := append(make([]byte, 0, size), key...)
	number := func(n int) { data = binary.AppendUvarint(data, uint64(n)) }
	text := func(s string) { number(len(s)); data = append(data, s...) }
	number(len(list.listed))
	data, _ = binary.Append(data, binary.LittleEndian, list.listed)
	for _, s := range list.sieves {
		text(s.kind)
		number(len(s.outlines))
		for i, outline := range s.outlines {
			number(s.positions[i])
			text(outline)
		}
	}
	return data
}

// decodeShortlist returns nil for data with another key. The result shares the memory of data.
func decodeShortlist(data []byte, key string) *shortlist {
	data, ok := bytes.CutPrefix(data, []byte(key))
	if !ok {
		return nil
	}
	take := func(length int) (taken []byte) {
		taken, data = data[:length], data[length:]
		return taken
	}
	number := func() int {
		n, length := binary.Uvarint(data)
		take(length)
		return int(n)
	}
	text := func() string { return nocopy.String(take(number())) }
	list := &shortlist{listed: make([]bool, number())}
	_, _ = binary.Decode(take(len(list.listed)), binary.LittleEndian, list.listed)
	for len(data) > 0 {
		kind, count := text(), number()
		s := &sieve{kind: kind, outlines: make([]string, count), positions: make([]int, count)}
		for i := range count {
			s.positions[i], s.outlines[i] = number(), text()
		}
		list.sieves = append(list.sieves, s)
	}
	return list
}
