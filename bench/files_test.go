//go:build bench

package bench

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	unitText       = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sleep infinity\n"
	filesPerFolder = 50
	// linesPerFile make 1 KiB.
	linesPerFile = 16
)

// files is a workload of inline files, and perhaps binaries and services. Service i restarts on text i.
type files struct {
	node     arena
	texts    []file
	services []string
	binaries []binary
}

type file struct{ path, content string }

type binary struct{ source, path, sha256 string }

func newFiles(node arena, name string) *files {
	count, known := map[string]int{"node": 200, "2k": 2000, "20k": 20000}[name]
	require.True(node.t, known, "no workload is called %q", name)
	w := &files{node: node, texts: manyTexts(count, linesPerFile)}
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

func manyTexts(count, lines int) []file {
	texts := make([]file, count)
	for i := range texts {
		texts[i] = file{fmt.Sprintf("/srv/bench/d%03d/f%02d.conf", i/filesPerFolder, i%filesPerFolder), text(i, 0, lines)}
	}
	return texts
}

// text has nothing in it that any tool would expand.
func text(file, revision, lines int) string {
	random := rand.New(rand.NewPCG(uint64(file), uint64(revision)))
	var out strings.Builder
	for line := range lines {
		fmt.Fprintf(&out, "setting_%04d = %016x%016x%016x\n", line, random.Uint64(), random.Uint64(), random.Uint64())
	}
	return out.String()
}

func (w *files) contenders() []string {
	if len(w.texts) >= 20000 {
		return []string{"nodectl", "nodectl-split", "cfengine"}
	}
	return []string{"nodectl", "cfengine"}
}

func (w *files) units() []string { return w.services }

func (w *files) cleanNode(t *testing.T, tl tool) arena {
	a := arena{w.node.For(t), t}
	a.Sh("systemctl stop 'bench*'; rm -rf /srv/bench /etc/systemd/system/bench* " + inputs + " " + tl.memory + "; systemctl daemon-reload")
	return a
}

func (w *files) give(a arena, tl tool, revision int) {
	w.texts[0].content = text(0, revision, linesPerFile)
	switch {
	case tl.splits && revision > 0:
		a.writeInputs((&files{texts: w.texts[:filesPerFolder]}).splitSpec())
	case tl.splits:
		a.writeInputs(w.splitSpec())
	default:
		write := map[language]func() string{nodectl: w.nodectlSpec, cfengine: w.cfenginePolicy, puppet: w.puppetManifest, ansible: w.ansiblePlay}
		a.Write(tl.language.path(), write[tl.language]())
	}
	a.Write("/srv/checksums", w.checksums())
}

func (*files) check(a arena, _ int) {
	a.Sh(`sha256sum --check --quiet /srv/checksums || { grep -i -m5 error /srv/output; exit 1; }
		test -z "$(find /srv/bench -type f ! -perm 644 ! -perm 755)"`)
}

func (w *files) checksums() string {
	var out strings.Builder
	for _, f := range w.texts {
		fmt.Fprintf(&out, "%x  %s\n", sha256.Sum256([]byte(f.content)), f.path)
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "%s  %s\n", b.sha256, b.path)
	}
	return out.String()
}

func (w *files) folders() []string {
	folders := []string{"/srv/bench", "/srv/bench/bin"}
	for i := 0; i < len(w.texts); i += filesPerFolder {
		folders = append(folders, path.Dir(w.texts[i].path))
	}
	return folders
}
