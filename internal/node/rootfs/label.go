package rootfs

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"nodectl/internal/node/command"
)

// labelsAtOnce keeps a command line short of the kernel's limit.
const labelsAtOnce = 250

// findLabels asks SELinux's policy how new paths are to be labelled. A staged
// file would otherwise keep the label of its folder, or of its temporary name.
func (b *batch) findLabels(ctx context.Context, jobs []*job) {
	if _, err := os.Stat(b.selinuxMark); err != nil || b.host.Offline {
		return
	}
	for of, class := range map[Type]string{File: "file", Directory: "dir", Symlink: "lnk_file"} {
		fresh := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.err != nil || j.To.Type != of || j.now.Type == of })
		for some := range slices.Chunk(fresh, labelsAtOnce) {
			args := []string{"matchpathcon", "-n", "-m", class}
			for _, j := range some {
				args = append(args, j.path())
			}
			answer, err := command.Output(ctx, time.Minute, args)
			labels := strings.Fields(answer)
			if err != nil || len(labels) != len(some) {
				b.host.Log.Warn().Err(err).Str("path", some[0].Path).Msg("cannot look up SELinux labels; new files take their folder's")
				continue
			}
			for i, j := range some {
				if labels[i] != "<<none>>" {
					j.label = labels[i]
				}
			}
		}
	}
}
