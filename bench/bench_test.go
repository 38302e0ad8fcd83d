//go:build bench

// Package bench runs nodectl and its peers in turn on one real systemd node. It
// fails if a tool leaves the wrong result, and only reports on speed.
//
// TOOLS, WORKLOADS (comma-separated) and ROUNDS choose what runs.
package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

type phase int

const (
	first phase = iota
	nothing
	oneChanged
	phases
)

type sample struct {
	took time.Duration
	kib  int
}

// samples are those of one tool on one workload.
type samples [phases][]sample

func (s *samples) median(p phase) time.Duration {
	sorted := slices.SortedFunc(slices.Values(s[p]), func(a, b sample) int { return cmp.Compare(a.took, b.took) })
	return sorted[len(sorted)/2].took
}

func (s *samples) peakMiB(p phase) float64 {
	return float64(slices.MaxFunc(s[p], func(a, b sample) int { return cmp.Compare(a.kib, b.kib) }).kib) / 1024
}

func setting(name, otherwise string) []string {
	return strings.Split(cmp.Or(os.Getenv(name), otherwise), ",")
}

type arena struct {
	*rig.Node
	t *testing.T
}

func TestCompare(t *testing.T) {
	a := arena{rig.NewNode(t), t}
	a.Put(rig.Build(t, "./bench/measure"), "/usr/local/bin/measure")
	rounds, err := strconv.Atoi(setting("ROUNDS", "5")[0])
	require.NoError(t, err)
	var chosen []tool
	for _, name := range setting("TOOLS", "nodectl,cfengine") {
		i := slices.IndexFunc(tools, func(tl tool) bool { return tl.name == name })
		require.GreaterOrEqual(t, i, 0, "no tool is called %q", name)
		if chosen = append(chosen, tools[i]); tools[i].pkg != "" {
			tools[i].install(t, a.Node)
		}
	}
	results := table{}
	for _, name := range setting("WORKLOADS", "node,2k,20k") {
		w := newWorkload(a.Node, name)
		require.NotEmpty(t, w.files, "no workload is called %q", name)
		for range rounds {
			for _, tl := range chosen {
				a.round(tl, w, results.of(name, tl.name))
			}
		}
	}
	results.print()
	a.largeFile()
	fmt.Printf("binary: %s bytes (target: under 36,000,000)\n", a.Sh("stat -c %s /usr/local/bin/nodectl"))
}

// round takes a tool from a clean node through the three phases.
func (a arena) round(tl tool, w *workload, into *samples) {
	a.Sh(`systemctl stop 'bench*'; rm -rf /srv/bench /etc/systemd/system/bench* ` + tl.memory + `; systemctl daemon-reload`)
	run := func(p phase, restarts int) {
		const invocations = "systemctl show -P InvocationID bench{0..9}.service"
		before := strings.Fields(a.Sh(invocations))
		into[p] = append(into[p], a.measure(tl.command))
		a.Sh("sha256sum --check --quiet /srv/checksums || { grep -i -m5 error /srv/output; exit 1; }; test -z \"$(find /srv/bench -type f ! -perm 644 ! -perm 755)\"")
		if len(w.services) > 0 {
			a.Sh("for i in {0..9}; do systemctl is-active bench$i; done")
			fresh := slices.DeleteFunc(strings.Fields(a.Sh(invocations)), func(id string) bool { return slices.Contains(before, id) })
			require.Len(a.t, fresh, restarts, "%s: units started", tl.name)
		}
	}
	give := func(revision int) {
		w.files[0].content = text(0, revision)
		a.Write(tl.path, tl.spec(w))
		a.Write("/srv/checksums", w.checksums())
	}
	give(0)
	run(first, len(w.services))
	run(nothing, 0)
	give(1)
	run(oneChanged, 1)
}

// measure starts from a quiet disk, so that no tool waits for another's writes.
func (a arena) measure(command string) (s sample) {
	_, err := fmt.Sscan(a.Sh("sync; measure "+command+" 2>/srv/output || { tail /srv/output >&2; exit 1; }"), &s.took, &s.kib)
	require.NoError(a.t, err)
	return s
}

func (a arena) largeFile() {
	a.Sh("systemctl stop 'bench*'; rm -rf /srv/bench /var/lib/nodectl; head -c 2G /dev/urandom > /srv/large")
	a.Write("/srv/spec.yaml", "{apiVersion: nodectl/v1, files: [{path: /srv/bench/large, source: /srv/large}]}")
	s := a.measure(tools[0].command)
	a.Sh("cmp /srv/large /srv/bench/large")
	fmt.Printf("one file of 2 GiB: %.1f s, %.0f MiB\n", s.took.Seconds(), float64(s.kib)/1024)
}
