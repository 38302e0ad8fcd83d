package histories

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"nodectl/internal/testing/snapshot"
)

// loss is a file's bytes that nodectl overwrote or deleted.
type loss struct {
	place, bytes string
	// run is the last run that may have done it, or 0 if the command named none.
	run int
}

// noteOverwrittenBytes passes over what the attempt itself had written and then undid, which is in its spec.
func (p *player) noteOverwrittenBytes(a *attempt) {
	note := func(place string, was snapshot.Entry) {
		if was.Type == snapshot.File && was.Data != "" && !sameBytes(was, a.after[place]) {
			p.overwritten = append(p.overwritten, loss{place: place, bytes: was.Data, run: a.run})
		}
	}
	for _, place := range snapshot.Changed(a.before, a.after) {
		if lostByHand := sameBytes(a.before[place], a.halted[place]) && !sameBytes(a.halted[place], a.edited[place]); !lostByHand {
			note(place, a.before[place])
		}
	}
	for _, place := range a.editedMeanwhile {
		if !sameBytes(a.halted[place], a.edited[place]) {
			note(place, a.edited[place])
		}
	}
}

func sameBytes(a, b snapshot.Entry) bool { return a.Type == b.Type && a.Data == b.Data }

func (p *player) checkOverwrittenBytesComeBack() {
	for _, lost := range p.overwritten {
		if !p.NoShow {
			p.checkComesBack(lost)
		}
	}
	p.overwritten = nil
}

// checkComesBack asks the likeliest run first, and then every other.
func (p *player) checkComesBack(lost loss) {
	const mostReplacements = 8
	numbers := []int{lost.run}
	for number := slices.Max(append(slices.Collect(maps.Keys(p.runs)), lost.run)); number > 0; number-- {
		if number != lost.run {
			numbers = append(numbers, number)
		}
	}
	var answers strings.Builder
	for _, number := range numbers {
		for _, name := range p.namesOf(lost.place) {
			args := []string{"show", strconv.Itoa(number), name, "--before", "--show-secrets"}
			result := p.Run(Command{Args: args})
			for nth := 2; result.Exit == 0 && result.Stdout != lost.bytes && nth <= mostReplacements; nth++ {
				answers.WriteString("run " + args[1] + " has " + strconv.Quote(result.Stdout[:min(40, len(result.Stdout))]) + "\n")
				result = p.Run(Command{Args: slices.Concat(args, []string{"--nth", strconv.Itoa(nth)})})
			}
			if result.Exit == 0 && result.Stdout == lost.bytes {
				p.tally["overwritten files that show gave back"]++
				return
			}
			if p.retentionIsShort && strings.Contains(result.Stderr, "retention") {
				return
			}
			answers.WriteString("run " + args[1] + ": " + result.Stderr)
		}
	}
	p.say("$N show %d %s --before --show-secrets", lost.run, quote(lost.place))
	p.fail("overwritten bytes did not come back", "%q held %.40q\n%s", lost.place, lost.bytes, answers.String())
}

// namesOf returns the real paths of a place. One in a folder that gets mounted has two.
func (p *player) namesOf(place string) []string {
	for _, folder := range twinFolders {
		if p.Mounted != nil && within(place, folder) {
			return []string{place, MountPoint + strings.TrimPrefix(place, folder)}
		}
	}
	return []string{place}
}
