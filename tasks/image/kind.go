package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"nodectl/internal/node/host"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

const (
	parallelPulls = 3
	pullAttempts  = 3
	pullTimeout   = 15 * time.Minute
)

// A store is a runtime's images.
type store interface {
	has(context.Context, Reference) (bool, error)
	pull(context.Context, Reference) error
	load(ctx context.Context, archive io.Reader) error
	remove(context.Context, Reference) error
}

type kind struct {
	tasks.Codec[*Desired, *state]
	host *host.Host
	// startUp is how long a runtime may take to answer after its unit has started.
	// pause is the first wait between two attempts.
	startUp, pause time.Duration
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host) tasks.Kind {
	return &kind{host: h, startUp: 30 * time.Second, pause: 500 * time.Millisecond}
}

func (*kind) Name() string { return "image" }

// stores returns clients that last for one call: a runtime may restart between two.
func (k *kind) stores() (stores map[Runtime]store, hangUp func()) {
	c, d := newContainerd(k.host.Root), newDocker(k.host.Root)
	return map[Runtime]store{Containerd: c, Docker: d}, func() {
		c.client.CloseIdleConnections()
		d.client.CloseIdleConnections()
	}
}

func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	stores, hangUp := k.stores()
	defer hangUp()
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		seen := &state{Runtime: runtimeOf(subject), Unknown: true}
		reference, err := ParseReference(subject.ID.Name())
		if images := stores[seen.Runtime]; err == nil && images != nil && !k.host.Offline {
			seen.Present, err = images.has(ctx, reference)
			if seen.Unknown = errors.Is(err, errDown); seen.Unknown {
				// Do not ask again: a runtime that hangs would cost a timeout for every image.
				delete(stores, seen.Runtime)
				err = nil
			}
		}
		if last, known := subject.Past.Last().(*state); known && seen.Present {
			seen.Archive = last.Archive
		}
		observations[i] = tasks.Observation{State: seen, Err: err}
	}
	return observations
}

func runtimeOf(subject tasks.Subject) Runtime {
	if want, declared := subject.Want.(*Desired); declared {
		return want.Runtime
	}
	if found, known := subject.Past.Found().(*state); known {
		return found.Runtime
	}
	return ""
}

func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	if k.host.Offline {
		return errs
	}
	stores, hangUp := k.stores()
	defer hangUp()
	// The images of one call wait for their runtime together.
	answerBy := time.Now().Add(k.startUp)
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for i, op := range ops {
		group.Go(func() error {
			errs[i] = k.apply(ctx, stores, op, answerBy)
			crash.Point("image-applied")
			return nil
		})
	}
	_ = group.Wait() // each error is in errs
	return errs
}

func (k *kind) apply(ctx context.Context, stores map[Runtime]store, op tasks.Op, answerBy time.Time) error {
	to := op.To.(*state)
	reference, err := ParseReference(op.ID.Name())
	images := stores[to.Runtime]
	switch {
	case err != nil || to.Unknown:
		return err
	case images == nil:
		return fmt.Errorf("this version of nodectl knows no runtime %q", to.Runtime)
	case !to.Present:
		// An image left behind harms nothing, and must not stop an undo.
		if err := images.remove(ctx, reference); err != nil {
			k.host.Log.Warn().Msgf("%s stays in %s: %v", op.ID, to.Runtime, err)
		}
		return nil
	}
	present, err := backoff.Retry(ctx, func() (bool, error) { return images.has(ctx, reference) },
		backoff.WithBackOff(backoff.NewConstantBackOff(k.pause)), backoff.WithMaxElapsedTime(max(time.Until(answerBy), 1)))
	if err != nil {
		return fmt.Errorf("cannot pull it: %w; start %s.service, or declare it under services", err, to.Runtime)
	}
	switch {
	case to.Archive != "" && (!present || op.From.(*state).Archive != to.Archive):
		return k.load(ctx, images, reference, to.Archive)
	case present:
		return nil
	}
	return k.pull(ctx, images, reference)
}

func (k *kind) load(ctx context.Context, images store, reference Reference, archive tasks.Digest) error {
	stored, err := k.host.Content.Open(ctx, archive)
	if err != nil {
		return err
	}
	defer stored.Close()
	plain, err := fetch.Decompressed(stored)
	if err == nil {
		err = images.load(ctx, plain)
	}
	if err != nil {
		return fmt.Errorf("cannot import it: %w", err)
	}
	if present, err := images.has(ctx, reference); err != nil || present {
		return err
	}
	return errors.New("the archive was imported, and did not bring an image of this name")
}

func (k *kind) pull(ctx context.Context, images store, reference Reference) error {
	k.host.Log.Info().Msgf("pulling %s", reference)
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = k.pause, 4
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, images.pull(ctx, reference) },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(pullAttempts), backoff.WithMaxElapsedTime(pullTimeout))
	if err != nil {
		return fmt.Errorf("cannot pull it: %w", err)
	}
	return nil
}
