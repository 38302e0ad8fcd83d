// Package probe asks whether something answers as it should.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"nodectl/internal/node/command"
)

// DefaultTimeout is how long a probe is tried for, unless it says otherwise.
const DefaultTimeout = time.Minute

const (
	firstPause, longestPause = 50 * time.Millisecond, time.Second
	// networkAttempt keeps one request that hangs from using up all the time.
	networkAttempt = 10 * time.Second
)

// Probe is one of HTTP, TCP and Exec. Its JSON is a stored format.
type Probe struct {
	HTTP    *HTTP         `json:"http,omitempty"`
	TCP     string        `json:"tcp,omitempty"`
	Exec    []string      `json:"exec,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Wait tries the probe until it passes or its time is up. If alive is not nil,
// it is asked after each failure, and its error ends the wait.
func (p *Probe) Wait(ctx context.Context, alive func(context.Context) error) error {
	timeout := cmp.Or(p.Timeout, DefaultTimeout)
	deadline := time.Now().Add(timeout)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var last error
	for pause := firstPause; limited.Err() == nil; pause = min(2*pause, longestPause) {
		err := p.try(limited, timeout)
		if err == nil {
			return nil
		}
		// An attempt that was cut short says less than the one before.
		if time.Now().Before(deadline) {
			last = err
		}
		if alive != nil {
			if err := alive(ctx); err != nil {
				return err
			}
		}
		select {
		case <-limited.Done():
		case <-time.After(pause):
		}
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("the probe of %s did not pass within %s: %w", p.Subject(), timeout, cmp.Or(last, errNoAnswer)))
}

var errNoAnswer = errors.New("there was no answer")

func (p *Probe) try(ctx context.Context, timeout time.Duration) error {
	if len(p.Exec) > 0 {
		return command.Run(ctx, timeout, p.Exec)
	}
	ctx, cancel := context.WithTimeout(ctx, networkAttempt)
	defer cancel()
	if p.HTTP != nil {
		return plain(p.HTTP.try(ctx))
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.TCP)
	if err != nil {
		return plain(err)
	}
	return conn.Close()
}

// plain drops local port numbers, so that the same failure reads the same each time.
func plain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return errNoAnswer
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// Subject names what is probed. It leaves out what may hold a secret: a URL's user and query, and a command's arguments.
func (p *Probe) Subject() string {
	switch {
	case p.HTTP != nil:
		return p.HTTP.shown()
	case len(p.Exec) > 0:
		return p.Exec[0]
	}
	return p.TCP
}
