//go:build e2e

package torture

import (
	"math/rand/v2"
	"testing"
	"time"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/histories"
)

// split shares the count that a variable asks for between the real node and generated histories, which are far quicker.
func split(t *testing.T, name string) (onNode, generated int) {
	const quick, nodePercent = 60, 15
	total := setting(t, name, quick)
	onNode = total * nodePercent / 100
	t.Logf("%s=%d: %d on a real systemd node, %d in generated histories under --root", name, total, onNode, total-onNode)
	return onNode, total - onNode
}

// interrupting plays histories in which every apply and rollback is interrupted, until that has hit count live
// commands. The moments are random, so the crash points in a failure's transcript only say which commands were hit.
func interrupting(count int) *campaign {
	return &campaign{options: histories.Options{AlwaysKill: true}, isDone: func(played int, tally map[string]int) bool {
		// The second condition ends a campaign whose histories fail before any interruption.
		return tally["killed, and ended old"]+tally["killed, and ended new"] >= count || played > count
	}}
}

// onDisks plays histories with the files on one loop device and the journal on another.
type onDisks struct {
	*offline
	files, journal disk
	random         *rand.Rand
	cutsPower      bool

	// idle is how long a process takes that does nothing, and busy about how much longer a run takes.
	idle, busy time.Duration
	// cutIsDue is set after a kill that left the power on.
	cutIsDue bool
}

func newOnDisks(t *testing.T, filesystem string, cutsPower bool, tags ...string) *onDisks {
	binary := rig.Binary(t, tags...)
	keepMountsPrivate(t)
	d := &onDisks{files: newDisk(t, filesystem, 320), journal: newDisk(t, filesystem, 320), random: randomStream(4), cutsPower: cutsPower}
	// With no batch, no process outlives its command, so none keeps a disk busy.
	d.offline = newOffline(t, binary, d.files.dir+"/root", d.journal.dir+"/state")
	d.idle, d.busy = time.Hour, 20*time.Millisecond
	for range 5 {
		started := time.Now()
		d.nodectl("version")
		d.idle = min(d.idle, time.Since(started))
	}
	return d
}

func (d *onDisks) cleanSite() histories.Site {
	site := d.offline.cleanSite()
	d.journal.sync()
	site.Run, site.Sync, d.cutIsDue = d.run, d.files.sync, false
	return site
}

func (d *onDisks) run(command histories.Command) histories.Result {
	if command.KillAt > 0 {
		return d.interrupt(command.Args)
	}
	result := d.nodectl(command.Args...)
	if d.cutIsDue && command.Args[0] != "status" {
		d.cutPower(func() {})
	}
	return result
}

func (d *onDisks) interrupt(args []string) (result histories.Result) {
	p, ended := d.start(args), make(chan histories.Result, 1)
	go func() { ended <- p.wait() }()
	select {
	case result = <-ended:
		// What a command has reported must outlast a cut too.
		d.busy = d.busy * 8 / 10
		if d.cutsPower {
			d.cutPower(func() {})
		}
		return result
	case <-time.After(d.idle + time.Duration(d.random.Int64N(int64(d.busy)+1))):
		d.busy = d.busy*11/10 + time.Microsecond
	}
	kill := func() {
		p.kill()
		result = <-ended
	}
	if !d.cutsPower || !d.cutIsDue && d.random.IntN(2) == 0 {
		// A kill keeps the page cache, so the resume finds work done that is not yet durable. The cut comes after that.
		kill()
		d.cutIsDue = d.cutsPower
		return result
	}
	d.cutPower(kill)
	if result.Exit != 0 {
		// The process may have had time to complain of its dead disk.
		result = histories.Result{Exit: histories.Killed}
	}
	return result
}

// cutPower stops the journal first, so that it records nothing of the dying machine.
func (d *onDisks) cutPower(kill func()) {
	d.journal.powerOff()
	d.files.powerOff()
	kill()
	d.journal.powerOn()
	d.files.powerOn()
	d.cutIsDue = false
}

func TestKillsInGeneratedHistories(t *testing.T) {
	t.Parallel()
	_, kills := split(t, "TORTURE_KILLS")
	interrupting(kills).run(t, 1, func(t *testing.T) playground { return newOnDisks(t, "ext4", false) })
}

func TestPowerCutsInGeneratedHistories(t *testing.T) {
	t.Parallel()
	_, cuts := split(t, "TORTURE_CUTS")
	for _, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			interrupting((cuts+1)/2).run(t, 1, func(t *testing.T) playground { return newOnDisks(t, filesystem, true) })
		})
	}
}

// This shows that the test above can fail.
func TestGeneratedHistoriesNoticeAMissingFileSync(t *testing.T) {
	t.Parallel()
	d := newOnDisks(t, "ext4", true, "nosync")
	for seed := range uint64(20) {
		failure := histories.Play(d.cleanSite(), histories.Generate(seed, histories.Options{AlwaysKill: true}), map[string]int{})
		if failure != nil && failure.Kind == "an apply did not leave what the spec says" {
			return
		}
	}
	t.Error("no history noticed that files were not synced")
}
