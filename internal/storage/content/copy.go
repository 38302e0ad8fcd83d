package content

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// buffer is large enough to tell whether content goes into a pack.
type buffer [2 * packedLimit]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// borrowBuffer's result goes back with buffers.Put.
func borrowBuffer() *buffer {
	return buffers.Get().(*buffer) //nolint:forcetypeassert // The pool holds nothing else.
}

// Copy is io.Copy through a shared buffer: thousands of small files would
// otherwise allocate one each.
func Copy(w io.Writer, r io.Reader) (int64, error) {
	through := borrowBuffer()
	defer buffers.Put(through)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, through[:])
}

// CopyToDisk is Copy to the start of a file that is going to be synced. It sets the disk to work
// as it goes, so that the sync has little left to wait for. It makes nothing durable itself.
func CopyToDisk(file *os.File, r io.Reader) (int64, error) {
	const smallFile = 1 << 20
	w := &writeBehind{file: file}
	first, err := Copy(w, io.LimitReader(r, smallFile))
	if err != nil || first < smallFile {
		return first, err
	}
	rest, err := copyOnTwoCores(w, r)
	return first + rest, err
}

// CopyTo is CopyToDisk for content. If this process has stored that itself, and so has just checked it, the kernel
// does the copying. A filesystem that can share blocks between two files then writes none.
func (s *Store) CopyTo(ctx context.Context, file *os.File, digest Digest) (int64, error) {
	from, err := s.Open(ctx, digest)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	s.mu.Lock()
	size, isChecked := s.written[digest]
	s.mu.Unlock()
	stored := storedFile(from)
	if !isChecked || stored == nil || sizeOf(from) != size {
		return CopyToDisk(file, from)
	}
	w := &writeBehind{file: file}
	for w.written < size {
		n, err := io.CopyN(file, stored, min(size-w.written, stride))
		if w.advance(n); err != nil {
			return w.written, err
		}
	}
	return size, nil
}

// copyOnTwoCores writes one buffer while it reads the next. Reading includes hashing, which takes about as long as writing.
func copyOnTwoCores(w io.Writer, r io.Reader) (written int64, err error) {
	var writing errgroup.Group
	var pair [2]*buffer
	for i := range pair {
		pair[i] = borrowBuffer()
		defer buffers.Put(pair[i])
	}
	for turn := 0; ; turn = 1 - turn {
		n, readErr := r.Read(pair[turn][:])
		if err := writing.Wait(); err != nil {
			return written, err
		}
		writing.Go(func() error {
			_, err := w.Write(pair[turn][:n])
			return err
		})
		if written += int64(n); readErr == io.EOF {
			return written, writing.Wait()
		} else if readErr != nil {
			return written, errors.Join(readErr, writing.Wait())
		}
	}
}

type writeBehind struct {
	file            *os.File
	written, handed int64
}

// stride is how much is written before the disk is told to take it.
const stride = 2 << 20

func (w *writeBehind) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.advance(int64(n))
	return n, err
}

func (w *writeBehind) advance(written int64) {
	if w.written += written; w.written-w.handed >= stride {
		// Without its flags for waiting, this call leaves any write error for the sync to report.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.handed, w.written-w.handed, unix.SYNC_FILE_RANGE_WRITE)
		w.handed = w.written
	}
}

// Cancellable returns a reader that fails once ctx is done, so that a long read can be ended.
func Cancellable(ctx context.Context, r io.Reader) io.Reader { return &cancellable{ctx: ctx, r: r} }

type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c *cancellable) Read(p []byte) (int, error) {
	if err := context.Cause(c.ctx); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
