package fleet

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/remote/kube"
)

// link is one client's way to the simulated cluster. Each request takes time, and it or its answer may be lost.
type link struct {
	world *world
	// machine is nil for the operator.
	machine *machine
	mu      sync.Mutex
	random  *rand.Rand
}

var errLost = errors.New("no answer")

// do runs a request under the world's lock.
func (l *link) do(ctx context.Context, request func(w *world) error) error {
	l.mu.Lock()
	delay, luck := time.Duration(l.random.Int64N(int64(200*time.Millisecond))), l.random.IntN(200)
	l.mu.Unlock()
	if err := kube.Pause(ctx, delay); err != nil {
		return err
	}
	w := l.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if m := l.machine; m != nil && (m.cutOff || m.off) {
		return errLost
	}
	err := request(w)
	if l.machine != nil && w.stormy && luck == 0 {
		l.machine.troubled = time.Now()
		return errLost
	}
	return err
}

func copyOf(lease *kube.Lease) *kube.Lease {
	copied := *lease
	copied.Annotations = maps.Clone(lease.Annotations)
	return &copied
}

func (l *link) Read(ctx context.Context) (today *Spec, err error) {
	err = l.do(ctx, func(w *world) error {
		today = w.today()
		return nil
	})
	return today, err
}

// isAnothersTurn is for the run without Leases, in which each node sees only its own.
func (l *link) isAnothersTurn(lease *kube.Lease) bool {
	return l.machine != nil && lease.Spec.Holder != "" && lease.Spec.Holder != l.machine.name
}

func (l *link) Leases(ctx context.Context, _ kube.Query) (leases []*kube.Lease, err error) {
	err = l.do(ctx, func(w *world) error {
		for _, name := range slices.Sorted(maps.Keys(w.leases)) {
			if lease := w.leases[name]; !w.without.leases || !l.isAnothersTurn(lease) {
				leases = append(leases, copyOf(lease))
			}
		}
		return nil
	})
	return leases, err
}

func (l *link) PutLease(ctx context.Context, lease *kube.Lease) error {
	return l.do(ctx, func(w *world) error {
		if w.without.leases && lease.ResourceVersion == "" && lease.Spec.Holder != "" {
			lease.Name += "-" + lease.Spec.Holder
		}
		stored := w.leases[lease.Name]
		switch {
		case stored == nil && lease.ResourceVersion != "":
			return errors.New("not found")
		case stored != nil && stored.ResourceVersion != lease.ResourceVersion:
			return kube.ErrLeaseRace
		}
		w.version++
		if lease.ResourceVersion = strconv.Itoa(w.version); stored == nil {
			lease.UID, lease.CreationTimestamp = types.UID(lease.ResourceVersion), metav1.Now()
		}
		w.leases[lease.Name] = copyOf(lease)
		return nil
	})
}

func (l *link) DeleteLease(ctx context.Context, lease *kube.Lease) error {
	return l.do(ctx, func(w *world) error {
		if stored := w.leases[lease.Name]; stored != nil && stored.ResourceVersion != lease.ResourceVersion {
			return kube.ErrLeaseRace
		}
		delete(w.leases, lease.Name)
		return nil
	})
}

func (l *link) freeLease(ctx context.Context, lease *kube.Lease) error {
	return l.do(ctx, func(w *world) error {
		if stored := w.leases[lease.Name]; stored != nil && stored.UID == lease.UID {
			delete(w.leases, lease.Name)
			w.noteFreed(stored.Spec.Holder, l.machine)
		}
		return nil
	})
}

func (l *link) members(ctx context.Context, selector string, visit func(*member)) error {
	selected, err := labels.Parse(selector)
	if err != nil {
		return err
	}
	return l.do(ctx, func(w *world) error {
		for _, m := range w.nodes() {
			if selected.Matches(labels.Set(m.Labels)) {
				visit(m)
			}
		}
		return nil
	})
}

func (l *link) member(ctx context.Context, node string) (found *member, err error) {
	err = l.do(ctx, func(w *world) error {
		found = w.byName[node].nodeNow()
		return nil
	})
	return found, err
}

func (l *link) mark(ctx context.Context, node string, m mark) error {
	return l.do(ctx, func(w *world) error {
		if n := w.byName[node].node; n != nil {
			n.Fleet, n.Revision, n.Took, n.Unwell = m.Fleet, m.Revision, m.Took, m.Unwell
		}
		return nil
	})
}
