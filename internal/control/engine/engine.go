// Package engine is what the commands mean: which spec to run, when a run is
// held, paused or reverted, and what is kept for the next one.
package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"nodectl/executor"
	"nodectl/internal/config/wiring"
	"nodectl/internal/control/fleet"
	"nodectl/internal/node/host"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
	"nodectl/state"
)

// Options are what every command takes.
type Options struct {
	// Root is empty on a live node.
	Root     string
	StateDir string

	// Sources, if empty, are those last applied.
	Sources []string
	// Stdin is the text of the source "-".
	Stdin []byte
	Set   map[string]string

	LockTimeout time.Duration
	Rehash      bool
	NoNetwork   bool
	Kubeconfig  string
	NodeName    string

	Actor state.Actor
	Log   zerolog.Logger
	Now   func() time.Time
	// Abort, once closed, undoes the run.
	Abort <-chan struct{}
}

// Engine carries out one command.
type Engine struct {
	options  Options
	reader   *state.Reader
	parts    *wiring.Parts
	executor *executor.Executor

	// clusters are by kubeconfig.
	clusters map[string]*kube.Client
	// fleet is set once k8s:// sources were named, and seen once they were read.
	fleet *fleet.Fleet
	seen  string
}

// New does no I/O. The engine must be closed.
func New(options Options) *Engine {
	e := &Engine{options: options, reader: state.NewReader(options.StateDir)}
	e.wire()
	return e
}

// wire starts afresh with clients that remember nothing.
func (e *Engine) wire() {
	e.Close()
	o := &e.options
	h := &host.Host{
		Root: "/", Offline: o.Root != "", CacheDir: filepath.Join(o.StateDir, "cache"), Rehash: o.Rehash, NoNetwork: o.NoNetwork,
		Content: e.reader.Content(), Log: o.Log, Now: o.Now, Diagnostics: &host.Diagnostics{},
	}
	if h.Offline {
		h.Root = o.Root
	}
	e.parts, e.clusters, e.fleet, e.seen = wiring.New(h), map[string]*kube.Client{}, nil, ""
	e.useCluster(&inputs{})
	e.executor = &executor.Executor{Kinds: e.parts.Kinds(), Log: o.Log, Now: o.Now, Offline: h.Offline, Abort: o.Abort}
}

// Close ends connections and removes temporary files.
func (e *Engine) Close() {
	if e.parts != nil {
		e.parts.Close()
	}
}

// Parts are the node's clients.
func (e *Engine) Parts() *wiring.Parts { return e.parts }

// Reader reads the state folder.
func (e *Engine) Reader() *state.Reader { return e.reader }

// Locked calls use under the run lock.
func (e *Engine) Locked(ctx context.Context, use func(*state.Journal) error) error {
	waiting, stop := e.executor.UntilAborted(ctx)
	defer stop()
	actor := e.options.Actor
	holder := fmt.Sprintf("`nodectl %s` (pid %d, user %s, since %s)", actor.Command, os.Getpid(), actor.User, e.options.Now().Format(time.RFC3339))
	journal, err := e.reader.Lock(waiting, holder, e.options.LockTimeout)
	if err != nil {
		return err
	}
	return errors.Join(use(journal), journal.Close())
}

func (e *Engine) blank() *report.Report { return report.New(e.options.Actor, e.options.Now()) }

func (e *Engine) refused(err error) *report.Report {
	r := e.blank()
	r.Refuse(err)
	return r
}

func (e *Engine) builder(detail report.Detail) report.Builder {
	return report.Builder{Kinds: e.executor.Kinds, Content: e.reader.Content(), Detail: detail}
}
