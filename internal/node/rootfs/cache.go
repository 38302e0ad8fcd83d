package rootfs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"nodectl/internal/storage/cachefile"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/nocopy"
)

// The cache file is a header, and records of one size.
const (
	cacheName   = "hashes"
	numbersSize = 5 * 8
	digestSize  = 64
	recordSize  = numbersSize + digestSize + 2
	// maxIdle saves without use drop a record. Not every command looks at every file.
	maxIdle = 4
)

// hashCache spares reading files that have not changed.
type hashCache struct {
	loading sync.Once
	mu      sync.Mutex
	known   map[inode]*fileHash
	// written are the files that Apply made. They count once the clock has moved past their ctime.
	written map[inode]fileHash
	devices map[uint64]bool
	changed bool
}

func (f *FS) cache() *hashCache {
	c := &f.hashes
	c.loading.Do(func() {
		var data []byte
		if !f.host.Rehash && f.host.CacheDir != "" {
			data = cachefile.Read(filepath.Join(f.host.CacheDir, cacheName))
		}
		c.known, c.written, c.devices = decodeCache(data), map[inode]fileHash{}, map[uint64]bool{}
	})
	return c
}

func (c *hashCache) get(id inode, now version) (fileHash, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.known[id]
	if !ok || known.version != now {
		return fileHash{}, false
	}
	known.idle = 0
	return *known, true
}

func (c *hashCache) put(id inode, known fileHash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known[id], c.changed = &known, true
	delete(c.written, id)
}

func (c *hashCache) putWritten(id inode, known fileHash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written[id] = known
}

// keepsTime is hasTrueCtime, asked once a device.
func (c *hashCache) keepsTime(device uint64, handle int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	keeps, asked := c.devices[device]
	if !asked {
		keeps = hasTrueCtime(handle)
		c.devices[device] = keeps
	}
	return keeps
}

// SaveCache keeps what was learned of files' hashes. Only the holder of the run lock calls it.
func (f *FS) SaveCache() error {
	c, now := f.cache(), fileClock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, known := range c.written {
		if known.agedBy(now) {
			c.known[id], c.changed = &known, true
		}
	}
	clear(c.written)
	if !c.changed || f.host.CacheDir == "" {
		return nil
	}
	if err := cachefile.Write(filepath.Join(f.host.CacheDir, cacheName), encodeCache(c.known)); err != nil {
		return fmt.Errorf("cannot save the hash cache: %w", err)
	}
	c.changed = false
	return nil
}

// cacheHeader ties a cache to one boot. After a power cut a file may have its new
// ctime and its old bytes, and devices may be numbered anew.
func cacheHeader() []byte {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return append([]byte("nodectl hashes 1 "), boot...)
}

func encodeCache(known map[inode]*fileHash) []byte {
	data := append(make([]byte, 0, (len(known)+2)*recordSize), cacheHeader()...)
	for id, hash := range known {
		if hash.idle > maxIdle {
			continue
		}
		for _, number := range [...]uint64{id.device, id.number, uint64(hash.size), uint64(hash.mtime), uint64(hash.ctime)} {
			data = binary.LittleEndian.AppendUint64(data, number)
		}
		var bare byte
		if hash.bare {
			bare = 1
		}
		data = append(append(data, hash.digest...), bare, hash.idle)
	}
	return data
}

// decodeCache keeps data.
func decodeCache(data []byte) map[inode]*fileHash {
	records, ours := bytes.CutPrefix(data, cacheHeader())
	if !ours {
		return map[inode]*fileHash{}
	}
	hashes := make([]fileHash, len(records)/recordSize)
	known := make(map[inode]*fileHash, len(hashes))
	for i := range hashes {
		record := records[i*recordSize:]
		number := func(i int) uint64 { return binary.LittleEndian.Uint64(record[8*i:]) }
		hashes[i] = fileHash{
			version: version{int64(number(2)), int64(number(3)), int64(number(4))},
			digest:  content.Digest(nocopy.String(record[numbersSize : numbersSize+digestSize])),
			bare:    record[recordSize-2] == 1,
			idle:    record[recordSize-1] + 1,
		}
		known[inode{number(0), number(1)}] = &hashes[i]
	}
	return known
}
