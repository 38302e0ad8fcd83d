// Package cachefile keeps what can be worked out again. It never syncs, since a checksum shows up a torn file.
package cachefile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"nodectl/internal/storage/durable"
)

// Program identifies the running build. It belongs in a cache's key, since another build
// may work out something else from the same input. It is empty if it cannot be had.
var Program = sync.OnceValue(func() string {
	program, err := os.Stat("/proc/self/exe")
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d %d", program.Size(), program.ModTime().UnixNano())
})

// Write creates the file's folder if need be.
func Write(path string, data []byte) error {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	// ext4 flushes a file that replaces another or is truncated, and leaves a new one in memory.
	// And whoever has the old one mapped must not see it change.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = binary.Write(file, binary.LittleEndian, crc32.ChecksumIEEE(data))
	}
	return errors.Join(err, file.Close())
}

// Read returns nil for a file that is missing, damaged or half written.
func Read(path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	return payloadOf(data)
}

// payloadOf returns nil unless the checksum holds.
func payloadOf(stored []byte) []byte {
	end := len(stored) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(stored[:end]) != binary.LittleEndian.Uint32(stored[end:]) {
		return nil
	}
	return stored[:end:end]
}
