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
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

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

// Read returns nil for a file that is missing, damaged or half written. The result is read-only.
//
// It maps the file until the process ends, which costs a fraction of a copy. Write never changes a file that may be mapped.
func Read(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < crc32.Size {
		return nil
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil || !isSound(data) {
		return nil
	}
	mapped.Add(info.Size())
	return slices.Clip(data[:len(data)-crc32.Size])
}

var mapped atomic.Int64

// Mapped is how many bytes Read has returned. They take memory, but the garbage collector does not see them.
func Mapped() int64 { return mapped.Load() }

func isSound(data []byte) bool {
	// A page that the disk cannot deliver is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	end := len(data) - crc32.Size
	return crc32.ChecksumIEEE(data[:end]) == binary.LittleEndian.Uint32(data[end:])
}
