package cachefile

import (
	"os"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var mapped atomic.Int64

// Map is Read at a fraction of the cost, and its result is read-only. The file stays mapped
// until the process ends, so this is not for code that other programs call again and again.
func Map(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	stored, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil {
		return nil
	}
	mapped.Add(info.Size())
	// A page that the disk cannot deliver is a fault, and makes the file a damaged one.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	return payloadOf(stored)
}

// Mapped is how many bytes Map has mapped. They take memory, but the garbage collector does not see them.
func Mapped() int64 { return mapped.Load() }
