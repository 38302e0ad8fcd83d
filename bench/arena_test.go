//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// arena is a node on which commands can be measured.
type arena struct {
	*rig.Node
	t *testing.T
}

func newArena(t *testing.T, options ...rig.Option) arena {
	a := arena{rig.NewNode(t, options...), t}
	a.Put(rig.Build(t, "./bench/measure"), "/usr/local/bin/measure")
	return a
}

// measure starts from a quiet disk, so that no tool waits for another's writes.
func (a arena) measure(command string) (s sample) {
	_, err := fmt.Sscan(a.Sh("sync; measure "+command+" 2>/srv/output || { tail -n 30 /srv/output >&2; exit 1; }"), &s.took, &s.untilSynced, &s.kib)
	require.NoError(a.t, err)
	return s
}

// writeInputs writes files for the tools, by their names.
func (a arena) writeInputs(texts map[string]string) {
	dir := a.t.TempDir()
	for name, text := range texts {
		require.NoError(a.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	a.Put(dir, inputs)
}

type phase int

const (
	first phase = iota
	nothing
	oneChanged
	phases
)

type sample struct {
	took, untilSynced time.Duration
	kib               int
}

func (s sample) mebibytes() float64 { return float64(s.kib) / 1024 }

// samples are those of one tool on one workload.
type samples [phases][]sample

func (s *samples) median(p phase) time.Duration {
	return s.medianOf(p, func(one sample) time.Duration { return one.took })
}

func (s *samples) medianUntilSynced(p phase) time.Duration {
	return s.medianOf(p, func(one sample) time.Duration { return one.untilSynced })
}

func (s *samples) medianOf(p phase, length func(sample) time.Duration) time.Duration {
	sorted := slices.SortedFunc(slices.Values(s[p]), func(a, b sample) int { return cmp.Compare(length(a), length(b)) })
	return length(sorted[len(sorted)/2])
}

func (s *samples) peakMiB(p phase) float64 {
	return slices.MaxFunc(s[p], func(a, b sample) int { return cmp.Compare(a.kib, b.kib) }).mebibytes()
}
