//go:build bench

package bench

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"

	"nodectl/e2e/rig"
)

const unitText = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sleep infinity\n"

// workload is the work that every tool is given. Service i restarts on file i.
type workload struct {
	name     string
	files    []file
	services []string
	binaries []binary
}

type file struct{ path, content string }

type binary struct{ source, path, sha256 string }

func newWorkload(node *rig.Node, name string) *workload {
	w := &workload{name: name}
	for i := range map[string]int{"node": 200, "2k": 2000, "20k": 20000}[name] {
		w.files = append(w.files, file{fmt.Sprintf("/srv/bench/d%03d/f%02d.conf", i/50, i%50), text(i, 0)})
	}
	if name != "node" {
		return w
	}
	for i := range 10 {
		w.services = append(w.services, fmt.Sprintf("bench%d.service", i))
	}
	for i, mebibytes := range []int{4, 4, 4, 4, 4, 4, 50, 100} {
		b := binary{source: fmt.Sprintf("/srv/sources/b%d", i), path: fmt.Sprintf("/srv/bench/bin/b%d", i)}
		b.sha256 = node.Sh(fmt.Sprintf("mkdir -p /srv/sources; head -c %dM /dev/urandom | tee %s | sha256sum | cut -c-64", mebibytes, b.source))
		w.binaries = append(w.binaries, b)
	}
	return w
}

// text is 1 KiB in 16 lines, with nothing in it that any tool would expand.
func text(file, revision int) string {
	random := rand.New(rand.NewPCG(uint64(file), uint64(revision)))
	var out strings.Builder
	for line := range 16 {
		fmt.Fprintf(&out, "setting_%04d = %016x%016x%016x\n", line, random.Uint64(), random.Uint64(), random.Uint64())
	}
	return out.String()
}

func (w *workload) checksums() string {
	var out strings.Builder
	for _, f := range w.files {
		sum := sha256.Sum256([]byte(f.content))
		fmt.Fprintf(&out, "%s  %s\n", hex.EncodeToString(sum[:]), f.path)
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "%s  %s\n", b.sha256, b.path)
	}
	return out.String()
}

func (w *workload) folders() []string {
	folders := []string{"/srv/bench", "/srv/bench/bin"}
	for i := 0; i < len(w.files); i += 50 {
		folders = append(folders, w.files[i].path[:strings.LastIndex(w.files[i].path, "/")])
	}
	return folders
}
