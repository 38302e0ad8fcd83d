package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// bbolt's data pages have no checksums, so every value carries its own. An
// event is its SHA-256 and its JSON. A derived value is a CRC-32 of its key and
// bytes, and the bytes.

var (
	metaBucket    = []byte("meta")    // the format, which is package migrations' to read
	eventsBucket  = []byte("events")  // sequence number: event
	foldBucket    = []byte("fold")    // "head": Head; "records": how many there are
	ownedBucket   = []byte("owned")   // task: Record
	runsBucket    = []byte("runs")    // run number: Summary
	touchedBucket = []byte("touched") // hash of task, run number: nothing
	headKey       = []byte("head")
	recordsKey    = []byte("records")
)

func numberKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// taskPrefix keeps the index small however long a task's name is.
func taskPrefix(task string) []byte {
	sum := sha256.Sum256([]byte(task))
	return sum[:12:12]
}

func touchedKey(task string, run int) []byte {
	return binary.BigEndian.AppendUint32(taskPrefix(task), uint32(run))
}

func encodeEvent(e *Event) (stored []byte, hash string, err error) {
	// The hash goes in front, once the JSON is behind it.
	buffer := bytes.NewBuffer(make([]byte, sha256.Size))
	if err := json.NewEncoder(buffer).Encode(e); err != nil {
		return nil, "", fmt.Errorf("cannot encode an event: %w", err)
	}
	stored = bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
	sum := sha256.Sum256(stored[sha256.Size:])
	copy(stored, sum[:])
	return stored, chainHash(e, sum), nil
}

// chainHash is what the next event names as its Prev.
func chainHash(e *Event, sum [sha256.Size]byte) string {
	if recovery := e.recovery(); recovery.Gap && recovery.Hash != "" {
		return recovery.Hash
	}
	return hex.EncodeToString(sum[:])
}

func decodeEvent(stored []byte) (e *Event, hash string, err error) {
	if len(stored) < sha256.Size {
		return nil, "", errors.New("it is missing or cut short")
	}
	sum := sha256.Sum256(stored[sha256.Size:])
	if !bytes.Equal(sum[:], stored[:sha256.Size]) {
		return nil, "", errors.New("it does not match its hash")
	}
	e = &Event{}
	if err := json.Unmarshal(stored[sha256.Size:], e); err != nil {
		return nil, "", err
	}
	return e, chainHash(e, sum), nil
}

// decodeRecord returns the zero Record for no bytes.
func decodeRecord(stored []byte) (record Record, err error) {
	if len(stored) > 0 {
		err = json.Unmarshal(stored[1:], &record)
	}
	return record, err
}

func decodeRecords(stored map[string][]byte) (records map[string]Record, err error) {
	records = make(map[string]Record, len(stored))
	for task, data := range stored {
		if records[task], err = decodeRecord(data); err != nil {
			return nil, fmt.Errorf("cannot read the record of %s: %w", task, err)
		}
	}
	return records, nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func seal(key, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, crc32.Size+len(value)), checksum(key, value)), value...)
}

func unseal(key, stored []byte) ([]byte, error) {
	if len(stored) <= crc32.Size || binary.BigEndian.Uint32(stored) != checksum(key, stored[crc32.Size:]) {
		return nil, fmt.Errorf("the value of %.80q does not match its checksum", key)
	}
	return stored[crc32.Size:], nil
}

type sealed interface {
	Head | Summary | horizon | witness
}

func sealJSON[T sealed](key []byte, value *T) ([]byte, error) {
	data, err := json.Marshal(value)
	return seal(key, data), err
}

func unsealJSON[T sealed](key, stored []byte, into *T) error {
	data, err := unseal(key, stored)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
