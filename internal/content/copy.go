package content

import (
	"io"
	"sync"
)

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Copy is io.Copy through a shared buffer: thousands of small files would
// otherwise allocate one each.
func Copy(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[256 << 10]byte) //nolint:forcetypeassert // The pool holds nothing else.
	defer buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}
