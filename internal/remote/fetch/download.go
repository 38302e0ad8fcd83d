package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"

	"nodectl/internal/storage/content"
)

// patience is how a download treats a slow or failing server.
type patience struct {
	// tries bounds both the attempts to connect and the times a transfer may break.
	tries      uint
	firstPause time.Duration
	// stall is how long a server may send nothing.
	stall time.Duration
	// progress is the time between two lines of progress.
	progress time.Duration
}

// download streams a remote file. If it has a checksum, a broken transfer is
// taken up again, and the last Read fails on a mismatch.
type download struct {
	ctx     context.Context //nolint:containedctx // Read takes none.
	fetcher *Fetcher
	at      location
	want    content.Digest
	hash    hash.Hash

	body     io.ReadCloser
	cancel   context.CancelFunc
	watchdog *time.Timer

	done, size int64
	breaks     uint
	reported   time.Time
}

func (f *Fetcher) download(ctx context.Context, at location, want content.Digest) (io.ReadCloser, error) {
	if f.host.NoNetwork {
		return nil, ErrNoNetwork
	}
	d := &download{ctx: ctx, fetcher: f, at: at, want: want, hash: sha256.New(), size: -1, reported: time.Now()}
	if err := d.connect(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *download) connect() error {
	patience := d.fetcher.patience
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = patience.firstPause, 2
	_, err := backoff.Retry(d.ctx, func() (struct{}, error) { return struct{}{}, d.connectOnce() },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(patience.tries), backoff.WithMaxElapsedTime(2*patience.stall),
		backoff.WithNotify(func(err error, _ time.Duration) { d.logRetry(err) }))
	return err
}

func (d *download) connectOnce() error {
	ctx, cancel := context.WithCancel(d.ctx)
	d.cancel, d.watchdog = cancel, time.AfterFunc(d.fetcher.patience.stall, cancel)
	got, err := d.fetcher.request(ctx, d.at, d.done, d.want != "")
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
	if d.at.bucket != "" {
		return backoff.Permanent(err) // The SDK has retried.
	}
	return err
}

func (d *download) readBody(p []byte) (int, error) {
	d.watchdog.Reset(d.fetcher.patience.stall)
	n, err := d.body.Read(p)
	return n, d.disarm(err)
}

// disarm stops the watchdog, and names it as the cause of err if it has fired.
func (d *download) disarm(err error) error {
	if !d.watchdog.Stop() && err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("the server sent nothing for %s", d.fetcher.patience.stall)
	}
	return err
}

func (d *download) Read(p []byte) (int, error) {
	if d.body == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := d.readBody(p)
	d.hash.Write(p[:n])
	d.done += int64(n)
	d.logProgress()
	switch {
	case d.done > maxFileSize:
		return n, tooLarge(maxFileSize)
	case err == nil || d.want == "":
		// Without a checksum, two halves might come from two versions.
		return n, err
	case errors.Is(err, io.EOF):
		if got := content.Digest(hex.EncodeToString(d.hash.Sum(nil))); got != d.want {
			return n, mismatch(d.want, got)
		}
		return n, io.EOF
	}
	if d.breaks++; d.breaks >= d.fetcher.patience.tries || d.ctx.Err() != nil {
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
	if time.Since(d.reported) < d.fetcher.patience.progress {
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
