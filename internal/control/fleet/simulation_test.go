package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/remote/kube"
)

// The simulation runs a fleet on a clock of its own. In a storm, machines crash, are cut off, vanish and join, while an
// operator pushes good and bad revisions, retries and pauses. Then it calms down, and the operator does only what
// `fleet status` advises. What is checked is counted from the machines, and not from the Leases.

func TestTheSimulatedFleetKeepsItsPromises(t *testing.T) {
	first, count := setting(t, "SIMULATION_SEED", 1), setting(t, "SIMULATION_SEEDS", 60)
	var mu sync.Mutex
	seen := map[string]int{}
	t.Run("seeds", func(t *testing.T) {
		const shares = 3
		for share := range shares {
			t.Run(strconv.Itoa(share), func(t *testing.T) {
				t.Parallel()
				for seed := first + share; seed < first+count; seed += shares {
					w := simulate(t, seed, missing{})
					require.Empty(t, w.broken, "SIMULATION_SEED=%d SIMULATION_SEEDS=1", seed)
					mu.Lock()
					for what, times := range w.seen {
						seen[what] += times
					}
					mu.Unlock()
				}
			})
		}
	})
	t.Log(seen)
	if count >= 60 {
		assert.Subset(t, slices.Collect(maps.Keys(seen)), []string{"starts", "starts beside others", "starts of a bad revision", "turns taken away", "joins without a turn", "large fleets"})
	}
}

func TestTheSimulationNoticesWhatIsTakenOut(t *testing.T) {
	for want, without := range map[string]missing{"got past its canary": {soak: true}, "are changing": {leases: true}} {
		noticed := false
		for seed := 1; seed < 20 && !noticed; seed++ {
			noticed = strings.Contains(strings.Join(simulate(t, seed, without).broken, "\n"), want)
		}
		assert.True(t, noticed, want)
	}
}

func setting(t *testing.T, name string, fallback int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	require.NoError(t, err)
	return value
}

// missing takes a part of the protocol out.
type missing struct{ soak, leases bool }

type flaw int

const (
	none flaw = iota
	failsItsCheck
	killsTheMachine
	// These two show only after the run, but within the soak.
	killsAUnit
	stopsTheKubelet
	flaws
)

type revision struct {
	Rollout
	flaw       flaw
	showsAfter time.Duration
	reboots    bool
	// chances is how many working nodes it may yet harm: one, and one more for each retry.
	chances int
}

type world struct {
	ctx     context.Context
	running sync.WaitGroup
	random  *rand.Rand
	without missing
	// keepsCopies is true where revisions are pushed, and false where the Secret is replaced.
	keepsCopies bool
	operator    *coordinator

	mu        sync.Mutex
	stormy    bool
	current   *revision
	edition   int
	revisions map[string]*revision
	leases    map[string]*kube.Lease
	version   int
	machines  []*machine
	byName    map[string]*machine

	// takers have changed to the current revision since it was pushed or retried.
	takers   map[*machine]bool
	lastMove time.Time
	broken   []string
	seen     map[string]int
}

func simulate(t *testing.T, seed int, without missing) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithCancel(t.Context())
		w = &world{
			ctx: ctx, random: rand.New(rand.NewPCG(uint64(seed), 0)), without: without, keepsCopies: seed%3 != 0, revisions: map[string]*revision{},
			leases: map[string]*kube.Lease{}, byName: map[string]*machine{}, takers: map[*machine]bool{}, seen: map[string]int{},
		}
		w.operator = w.coordinatorFor(nil)
		size := 5 + w.random.IntN(30)
		if seed%20 == 0 {
			size, w.seen["large fleets"] = 200+w.random.IntN(200), 1
		}
		w.push(none, size)
		for range size {
			w.join(w.current)
		}
		w.storm(size)
		w.calm(size)
		end()
		w.running.Wait()
	})
	return w
}

func (w *world) newRandom() *rand.Rand { return rand.New(rand.NewPCG(w.random.Uint64(), 0)) }

func (w *world) coordinatorFor(m *machine) *coordinator {
	return &coordinator{api: &link{world: w, machine: m, random: w.newRandom()}, name: Name{{"nodectl", "spec"}}}
}

func (w *world) today() *Spec {
	return &Spec{Revision: w.current.Revision, Edition: strconv.Itoa(w.edition)}
}

func (w *world) nodes() (nodes []*member) {
	for _, m := range w.machines {
		if node := m.nodeNow(); node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (w *world) fail(format string, args ...any) {
	w.broken = append(w.broken, time.Now().Format("15:04:05 ")+fmt.Sprintf(format, args...))
}

// join adds a machine that runs a revision already or, given nil, a new one.
func (w *world) join(runs *revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	number := len(w.machines)
	m := &machine{world: w, name: fmt.Sprint("n", number), labels: map[string]string{"zone": fmt.Sprint(number % 2)}, random: w.newRandom()}
	m.fleet, m.isBroken = w.coordinatorFor(m), runs == nil && w.random.IntN(4) == 0
	if runs != nil {
		m.inForce, m.head.InForce.Identity, m.node = runs, runs.Revision, &member{Name: m.name, Labels: m.labels}
		m.node.Report, _ = m.node.Next(Summary{Fleet: m.fleet.name.String(), Revision: runs.Revision, Protocol: Protocol}, time.Now())
	}
	w.machines, w.byName[m.name] = append(w.machines, m), m
	w.running.Go(func() { m.live(w.ctx) })
}

func (w *world) push(kind flaw, size int) {
	paces := []string{"", "2", "5", "10%", "50%"}
	if size > 100 {
		paces = []string{"20", "10%", "50%"}
	}
	soak := time.Duration(2+w.random.IntN(4)) * time.Minute
	r := &revision{flaw: kind, showsAfter: time.Duration(w.random.Int64N(int64(soak))), reboots: w.random.IntN(3) == 0}
	r.Revision, r.MaxUnavailable, r.Soak = fmt.Sprint("v", len(w.revisions)), paces[w.random.IntN(len(paces))], &soak
	if w.random.IntN(3) == 0 {
		r.Canary = map[string]string{"zone": "0"}
	}
	w.publish(r)
}

func (w *world) publish(r *revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.revisions[r.Revision], w.current, w.edition, w.takers = r, r, w.edition+1, map[*machine]bool{}
	r.chances++
}

// switchOff cuts a machine's power for a while or, given 0, for good.
func (w *world) switchOff(m *machine, length time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m.isGone = m.isGone || length == 0; m.pullPlug != nil {
		m.pullPlug()
	}
	m.off, m.troubled = true, time.Now()
	w.after(length, func() {
		m.off, m.since, m.reachable, m.troubled = m.isGone, time.Now(), time.Now(), time.Now()
	})
}

// after calls a function under the lock.
func (w *world) after(delay time.Duration, do func()) {
	w.running.Go(func() {
		if kube.Pause(w.ctx, delay) == nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			do()
		}
	})
}

// victim prefers a machine that is changing.
func (w *world) victim() *machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	changing := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.open == nil })
	if len(changing) > 0 && w.random.IntN(3) > 0 {
		return changing[w.random.IntN(len(changing))]
	}
	return w.machines[w.random.IntN(len(w.machines))]
}

func (w *world) storm(size int) {
	w.after(0, func() { w.stormy = true })
	w.push(flaw(w.random.IntN(int(flaws))), size)
	for range 30 {
		time.Sleep(time.Duration(w.random.Int64N(int64(3 * time.Minute))))
		length := time.Second + time.Duration(w.random.Int64N(int64(4*time.Minute)))
		switch luck := w.random.IntN(40); {
		case luck < 3:
			w.push(none, size)
		case luck < 5:
			w.push(1+flaw(w.random.IntN(int(flaws)-1)), size)
		case luck < 6:
			w.publish(w.revisions["v0"])
		case luck < 13:
			w.switchOff(w.victim(), length)
		case luck < 19:
			m := w.victim()
			w.after(0, func() { m.cutOff, m.troubled = true, time.Now() })
			w.after(length, func() { m.cutOff, m.reachable, m.troubled = false, time.Now(), time.Now() })
		case luck < 20:
			m := w.victim()
			w.switchOff(m, 0)
			w.after(length, func() { m.node = nil })
		case luck < 25:
			w.join(nil)
		case luck < 29:
			w.retry()
		case luck < 30:
			_, _ = w.operator.setPause(w.ctx, &Pause{})
			time.Sleep(length)
			_, _ = w.operator.setPause(w.ctx, nil)
		}
	}
}

func (w *world) retry() {
	excuse := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.takers = map[*machine]bool{}
	}
	w.after(0, func() { w.current.chances++ })
	_, _ = w.operator.retry(w.ctx) // It refuses if a failure has just come in.
	excuse()
}

// calm ends the storm, and waits for a good revision to reach every machine that can run it.
func (w *world) calm(size int) {
	w.after(0, func() { w.stormy, w.lastMove = false, time.Now() })
	if w.current.flaw != none {
		w.push(none, size)
	}
	for began := time.Now(); ; {
		time.Sleep(2 * time.Minute)
		b, _ := w.operator.board(w.ctx)
		w.mu.Lock()
		behind := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.isGone || m.isBroken || m.inForce == w.current })
		blockers, idle := fmt.Sprint(b.statusOf(w.operator.name.String(), w.today(), w.nodes()).Blockers), time.Since(w.lastMove)
		if isLate := time.Since(began) > 12*time.Hour; len(behind) > 0 && (isLate || idle > 20*time.Minute && blockers == "[]") {
			w.fail("%d machines, such as %s, lack a good revision, and the blockers are %s", len(behind), behind[0].name, blockers)
		}
		over := len(behind) == 0 || len(w.broken) > 0
		w.mu.Unlock()
		switch {
		case over:
			return
		case idle < 10*time.Minute:
		case strings.Contains(blockers, "`nodectl fleet retry`"):
			w.retry()
		case strings.Contains(blockers, "change rollout.canary"):
			w.push(none, size)
			w.after(0, func() { w.lastMove = time.Now() })
		}
	}
}

// The rest of this file is the checks. Their callers hold the lock.

func (w *world) noteStart(m *machine, asked time.Time) {
	r := m.open
	if !m.isBroken {
		w.lastMove = time.Now()
	}
	if !m.hasTurn {
		w.seen["joins without a turn"]++
		if m.inForce != nil {
			w.fail("%s changes without a turn", m.name)
		}
		return
	}
	w.seen["starts"]++
	changing := slices.DeleteFunc(slices.Clone(w.machines), func(other *machine) bool { return other.open == nil || !other.hasTurn || other.lostItsTurn })
	allowed, _ := strconv.Atoi(strings.TrimSuffix(r.MaxUnavailable, "%"))
	if r.isPercentage() {
		allowed = allowed * len(w.machines) / 100
	}
	if len(changing) > max(allowed, 1) {
		w.fail("%d machines are changing under %s, whose maxUnavailable is %q", len(changing), r.Revision, r.MaxUnavailable)
	} else if len(changing) > 1 {
		w.seen["starts beside others"]++
	}
	if node := m.nodeNow(); r.flaw != none && node != nil && !node.NotReady {
		w.seen["starts of a bad revision"]++
		if r.chances--; r.chances < 0 {
			w.fail("%s, of flaw %d, got past its canary to %s", r.Revision, r.flaw, m.name)
		}
	}
	for taker := range w.takers {
		isDown := taker.node != nil && (taker.off || taker.cutOff) && taker.troubled.Before(asked)
		if isDown && r == w.current && taker.inForce == r && len(w.machines) <= listsPerRollout {
			w.fail("%s starts %s while %s, which took it, is not Ready", m.name, r.Revision, taker.name)
		}
	}
}

func (w *world) noteGivenBack(m *machine) {
	// A machine that was down when it took its turn halts nothing.
	if m.result.Proven && !m.lostItsTurn && m.node != nil && m.claim.Edition == w.today().Edition && strings.HasPrefix(m.node.Took, m.claim.Edition+"/") {
		w.takers[m] = true
	}
}

// noteFreed lets a turn be taken from a machine only if that has had trouble, or is no longer changing.
func (w *world) noteFreed(holder string, by *machine) {
	m := w.byName[holder]
	if m == by {
		return
	}
	w.seen["turns taken away"]++
	if m.lostItsTurn = true; m.open != nil && !m.off && !m.cutOff && time.Since(m.troubled) > 3*timerInterval {
		w.fail("%s lost its turn while it was changing and well", holder)
	}
}
