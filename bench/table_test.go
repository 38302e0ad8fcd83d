//go:build bench

package bench

import (
	"fmt"
	"os"
	"text/tabwriter"
)

// target is how many times faster than CFEngine nodectl is to be, and in how much memory.
type target struct{ ratio, mebibytes float64 }

var targets = map[string][phases]target{
	"node": {{1, 48}, {30, 23}, {10, 48}},
	"2k":   {{3, 48}, {15, 48}, {8, 48}},
	"20k":  {{3, 200}, {15, 200}, {8, 200}},
}

var phaseNames = [phases]string{"first apply", "nothing to do", "one file changed"}

// table has the samples by workload and tool.
type table map[[2]string]*samples

func (t table) of(workload, tool string) *samples {
	key := [2]string{workload, tool}
	if t[key] == nil {
		t[key] = &samples{}
	}
	return t[key]
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func (t table) print() {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "workload\tphase\ttool\tmedian\tpeak\tnodectl is\ttarget")
	for _, workload := range []string{"node", "2k", "20k"} {
		ours := t[[2]string{workload, "nodectl"}]
		for p := range phases {
			for _, tl := range tools {
				s, goal := t[[2]string{workload, tl.name}], targets[workload][p]
				if s == nil {
					continue
				}
				fmt.Fprintf(out, "%s\t%s\t%s\t%.3f s\t%.0f MiB\t", workload, phaseNames[p], tl.name, s.median(p).Seconds(), s.peakMiB(p))
				switch {
				case s == ours:
					fmt.Fprintf(out, "\t%.0f MiB %s", goal.mebibytes, verdict(s.peakMiB(p) <= goal.mebibytes))
				case ours != nil:
					ratio := float64(s.median(p)) / float64(ours.median(p))
					if fmt.Fprintf(out, "%.1fx faster\t", ratio); tl.name == "cfengine" {
						fmt.Fprintf(out, "%.0fx %s", goal.ratio, verdict(ratio >= goal.ratio))
					}
				}
				fmt.Fprintln(out)
			}
		}
	}
	_ = out.Flush()
	if small, large := t[[2]string{"2k", "nodectl"}], t[[2]string{"20k", "nodectl"}]; small != nil && large != nil {
		for p := range phases {
			growth := float64(large.median(p)) / float64(small.median(p))
			fmt.Printf("%s: 20k costs %.1f times 2k (target: 12, %s)\n", phaseNames[p], growth, verdict(growth <= 12))
		}
	}
}
