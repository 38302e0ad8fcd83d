package fetch

import "fmt"

const (
	// maxFileSize bounds a file, a download and a member of an archive.
	maxFileSize = 4 << 30
	// maxEntries bounds an archive and a tree.
	maxEntries = 200_000
	// maxExpansion is how many times its own size an archive may hold, beyond maxFileSize.
	maxExpansion = 100
	// maxNames bounds all the paths and link targets of an archive together.
	maxNames = 64 << 20
	// maxWindow bounds the memory that a compressed stream may ask for. The presets of xz and zstd stay within it.
	maxWindow = 128 << 20
	// maxPath and maxLinks are the kernel's limits on one path.
	maxPath  = 4096
	maxLinks = 40
)

var errTooManyEntries = fmt.Errorf("it has more than the limit of %d entries", maxEntries)

func tooLarge(limit int64) error {
	return fmt.Errorf("it is larger than the limit of %s", byteCount(limit))
}

// byteCount writes a size for people.
func byteCount(n int64) string {
	for _, unit := range []struct {
		name string
		size int64
	}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}} {
		switch {
		case n < unit.size:
		case n%unit.size == 0:
			return fmt.Sprintf("%d %s", n/unit.size, unit.name)
		default:
			return fmt.Sprintf("%.1f %s", float64(n)/float64(unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%d bytes", n)
}
