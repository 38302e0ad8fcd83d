// Package cachefile keeps what can be worked out again. It never syncs, since a checksum shows up a torn file.
package cachefile

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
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

// Write creates the file's folder if need be. It may append to data.
func Write(path string, data []byte) error {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	// ext4 flushes a file that replaces another or is truncated, and leaves a new one in memory.
	_ = os.Remove(path)
	return os.WriteFile(path, binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), 0o600)
}

// Read returns nil for a file that is missing, damaged or half written.
func Read(path string) []byte {
	data, err := os.ReadFile(path)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil
	}
	return data[:end]
}
