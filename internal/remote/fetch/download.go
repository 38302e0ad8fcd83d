package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// retryPolicy is how a download treats a slow or failing server.
type retryPolicy struct {
	// tries bounds both the attempts to connect and the times a transfer may break.
	tries      uint
	firstPause time.Duration
	// stall is how long a server may send nothing.
	stall time.Duration
	// A server that takes longer than slowWindow to send slowBytes is given up on.
	slowWindow time.Duration
	slowBytes  int64
	// deadline bounds a whole download.
	deadline time.Duration
	// progress is the time between two lines of progress.
	progress time.Duration
}

func defaultPolicy() retryPolicy {
	return retryPolicy{
		tries: 4, firstPause: 250 * time.Millisecond, stall: 20 * time.Second,
		slowWindow: 30 * time.Second, slowBytes: 30 << 10, deadline: 6 * time.Hour, progress: 2 * time.Second,
	}
}

// download streams a remote file.
type download struct {
	ctx     context.Context //nolint:containedctx // Read takes none.
	fetcher *Fetcher
	at      location
	// checksummed says that the caller verifies the content. Only then is a broken
	// transfer resumed, since its two parts might come from two versions of the file.
	checksummed bool
	began       time.Time

	body     io.ReadCloser
	cancel   context.CancelFunc
	watchdog *time.Timer

	done, size int64
	breaks     uint
	reported   time.Time
	// recentBytes arrived in recentWait. Time that the reader spends elsewhere does not count.
	recentBytes int64
	recentWait  time.Duration
}

func (f *Fetcher) download(ctx context.Context, at location, checksummed bool) (io.ReadCloser, error) {
	if f.host.NoNetwork {
		return nil, ErrNoNetwork
	}
	d := &download{ctx: ctx, fetcher: f, at: at, checksummed: checksummed, began: time.Now(), size: -1, reported: time.Now()}
	if err := d.connect(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *download) connect() error {
	policy := d.fetcher.policy
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = policy.firstPause, 2
	_, err := backoff.Retry(d.ctx, func() (struct{}, error) { return struct{}{}, d.connectOnce() },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(policy.tries), backoff.WithMaxElapsedTime(2*policy.stall),
		backoff.WithNotify(func(err error, _ time.Duration) { d.logRetry(err) }))
	return err
}

func (d *download) connectOnce() error {
	ctx, cancel := context.WithCancel(d.ctx)
	d.cancel, d.watchdog = cancel, time.AfterFunc(d.fetcher.policy.stall, cancel)
	got, err := d.fetcher.request(ctx, d.at, d.done, d.checksummed)
	if err = d.disarm(err); err == nil {
		d.body, d.size = got.body, max(d.size, got.size)
		if d.size > maxFileSize {
			err = backoff.Permanent(tooLarge(maxFileSize))
		} else {
			_, err = io.CopyN(io.Discard, readerFunc(d.readBody), d.done-got.offset)
		}
	}
	if err != nil {
		_ = d.Close()
	}
	if d.at.bucket != "" || errors.Is(err, errTooSlow) { // The S3 client has retried already.
		return backoff.Permanent(err)
	}
	return err
}

func (d *download) readBody(p []byte) (int, error) {
	d.watchdog.Reset(d.fetcher.policy.stall)
	asked := time.Now()
	n, err := d.body.Read(p)
	if err = d.disarm(err); err != nil {
		return n, err
	}
	return n, d.checkSpeed(n, time.Since(asked))
}

var errTooSlow = errors.New("the server is too slow")

// checkSpeed ends a download from a server that sends too little to finish, but never quite stalls.
func (d *download) checkSpeed(received int, waited time.Duration) error {
	policy := d.fetcher.policy
	d.recentBytes += int64(received)
	d.recentWait += waited
	switch {
	case time.Since(d.began) > policy.deadline:
		return fmt.Errorf("%w: the download did not finish within %s", errTooSlow, policy.deadline)
	case d.recentBytes >= policy.slowBytes:
		d.recentBytes, d.recentWait = 0, 0
	case d.recentWait > policy.slowWindow:
		return fmt.Errorf("%w: it sent less than %s in %s", errTooSlow, byteCount(policy.slowBytes), policy.slowWindow)
	}
	return nil
}

// disarm stops the watchdog, and names it as the cause of err if it has fired.
func (d *download) disarm(err error) error {
	if !d.watchdog.Stop() && err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("the server sent nothing for %s", d.fetcher.policy.stall)
	}
	return err
}

func (d *download) Read(p []byte) (int, error) {
	if d.body == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := d.readBody(p)
	d.done += int64(n)
	d.logProgress()
	switch {
	case d.done > maxFileSize:
		return n, tooLarge(maxFileSize)
	case err == nil, !d.checksummed, errors.Is(err, io.EOF), errors.Is(err, errTooSlow):
		return n, err
	}
	if d.breaks++; d.breaks >= d.fetcher.policy.tries || d.ctx.Err() != nil {
		return n, err
	}
	d.logRetry(err)
	_ = d.Close()
	return n, d.connect()
}

func (d *download) Close() error {
	defer d.cancel()
	body := d.body
	if d.body = nil; body == nil {
		return nil
	}
	return body.Close()
}

func (d *download) logRetry(err error) {
	d.fetcher.host.Log.Info().Msgf("trying %s again: %v", d.at.name, err)
}

func (d *download) logProgress() {
	if time.Since(d.reported) < d.fetcher.policy.progress {
		return
	}
	d.reported = time.Now()
	amount := byteCount(d.done)
	if d.size > 0 {
		amount += fmt.Sprintf(" of %s (%d%%)", byteCount(d.size), 100*d.done/d.size)
	}
	d.fetcher.host.Log.Info().Msgf("downloading %s: %s", d.at.name, amount)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// readCloser reads from one place and closes another.
type readCloser struct {
	io.Reader
	io.Closer
}
