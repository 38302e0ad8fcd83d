//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
)

// target is how many times faster than its fastest peer nodectl is to be, and in how much memory if that is set.
type target struct {
	workload, tool    string
	ratios, mebibytes [phases]float64
}

var targets = []target{
	{"node", "nodectl", [phases]float64{1.2, 45, 15}, [phases]float64{36, 36, 36}},
	{"2k", "nodectl", [phases]float64{3, 35, 7}, [phases]float64{52, 52, 52}},
	{"20k", "nodectl", [phases]float64{2.5, 50, 5}, [phases]float64{256, 256, 256}},
	{"20k", "nodectl-split", [phases]float64{4, 50, 25}, [phases]float64{96, 60, 96}},
	{"web", "nodectl", [phases]float64{1, 30, 10}, [phases]float64{}},
}

var phaseNames = [phases]string{"first apply", "nothing to do", "one file changed"}

// table has the samples by workload and tool.
type table map[string]map[string]*samples

func (t table) of(workload, tool string) *samples {
	if t[workload] == nil {
		t[workload] = map[string]*samples{}
	}
	if t[workload][tool] == nil {
		t[workload][tool] = &samples{}
	}
	return t[workload][tool]
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func (t table) print() {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "workload\tphase\ttool\tmedian\tup to a sync\tpeak\tagainst the fastest peer\tmemory")
	for _, workload := range slices.Sorted(maps.Keys(t)) {
		for p := range phases {
			for _, tool := range slices.Sorted(maps.Keys(t[workload])) {
				if s := t[workload][tool]; len(s[p]) > 0 {
					fmt.Fprintf(out, "%s\t%s\t%s\t%.3f s\t%.3f s\t%.1f MiB\t", workload, phaseNames[p], tool, s.median(p).Seconds(), s.medianUntilSynced(p).Seconds(), s.peakMiB(p))
					t.judge(out, workload, tool, p)
					fmt.Fprintln(out)
				}
			}
		}
	}
	_ = out.Flush()
}

// judge prints nothing for a peer.
func (t table) judge(out io.Writer, workload, tool string, p phase) {
	i := slices.IndexFunc(targets, func(goal target) bool { return goal.workload == workload && goal.tool == tool })
	if i < 0 {
		return
	}
	goal, ours := targets[i], t[workload][tool]
	if peer := t.fastestPeer(workload, p); peer != nil {
		ratio := float64(peer.median(p)) / float64(ours.median(p))
		fmt.Fprintf(out, "%.1fx, target %g %s", ratio, goal.ratios[p], verdict(ratio >= goal.ratios[p]))
	}
	if goal.mebibytes[p] > 0 {
		fmt.Fprintf(out, "\ttarget %g %s", goal.mebibytes[p], verdict(ours.peakMiB(p) <= goal.mebibytes[p]))
	}
}

func (t table) fastestPeer(workload string, p phase) *samples {
	var peers []*samples
	for name, s := range t[workload] {
		if tools[name].language != nodectl && len(s[p]) > 0 {
			peers = append(peers, s)
		}
	}
	if len(peers) == 0 {
		return nil
	}
	return slices.MinFunc(peers, func(a, b *samples) int { return cmp.Compare(a.median(p), b.median(p)) })
}
