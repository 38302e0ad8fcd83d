// Package env holds what one command works with: its options, the state folder, and the node's clients.
package env

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"nodectl/executor"
	"nodectl/internal/config/wiring"
	"nodectl/internal/control/outcome"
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

	// Sources default to those that were last applied.
	Sources []string
	// Stdin is the text of the source "-".
	Stdin []byte
	Set   map[string]string
	// SecretNames are the variables in Set whose values must never be shown.
	SecretNames []string
	VarsFiles   []VarsFile
	// Identity is the key file for age, and Trust the minisign public keys that may sign a bundle.
	Identity string
	Trust    []string

	// Reboot is nil unless a flag says whether the run may reboot the node.
	Reboot  *bool
	NoDrain bool

	LockTimeout time.Duration
	Rehash      bool
	NoNetwork   bool
	Kubeconfig  string
	NodeName    string

	Actor state.Actor
	Log   zerolog.Logger
	Now   func() time.Time
	// Abort undoes the run when it is closed.
	Abort <-chan struct{}
}

// VarsFile is a file of --vars, as it was read. Its JSON is a stored format.
type VarsFile struct {
	Path string `json:"path"`
	Data []byte `json:"data"`
	// IsPipe says that the path cannot be read again.
	IsPipe bool `json:"isPipe,omitempty"`
}

// Env is the surroundings of one command.
type Env struct {
	Options
	Reader      *state.Reader
	Diagnostics *host.Diagnostics

	// Parts and Executor are replaced when the command turns out to need another kubeconfig or node name.
	Parts    *wiring.Parts
	Executor *executor.Executor

	// opened has the replaced parts too, since content that they offered to the store may still be read.
	opened      []*wiring.Parts
	kubeClients map[string]*kube.Client
	cleanups    []func()
}

// New does no I/O. The caller must close the result.
func New(options Options) *Env {
	e := &Env{Options: options, Reader: state.NewReader(options.StateDir), Diagnostics: &host.Diagnostics{}}
	e.Reset()
	return e
}

// Offline is true under --root.
func (e *Env) Offline() bool { return e.Root != "" }

// Reset starts again with clients that have cached nothing, and with no warnings.
func (e *Env) Reset() {
	e.Diagnostics.TakeWarnings()
	e.cleanUp()
	e.Parts, e.kubeClients = nil, map[string]*kube.Client{}
	e.UseCluster("", "")
}

// UseCluster applies the kubeconfig and node name that an earlier command stored. The flags take precedence.
func (e *Env) UseCluster(kubeconfig, nodeName string) {
	kubeconfig, nodeName = cmp.Or(e.Kubeconfig, kubeconfig), cmp.Or(e.NodeName, nodeName)
	if nodeName == "" {
		// This is how the kubelet names its Node. If there is no host name, whatever needs one reports that.
		hostname, _ := os.Hostname()
		nodeName = strings.ToLower(hostname)
	}
	if e.Parts != nil && e.Parts.Host.Kubeconfig == kubeconfig && e.Parts.Host.NodeName == nodeName {
		return
	}
	e.Parts = wiring.New(&host.Host{
		Root: cmp.Or(e.Root, "/"), Offline: e.Offline(), CacheDir: filepath.Join(e.StateDir, "cache"),
		Rehash: e.Rehash, NoNetwork: e.NoNetwork, Kubeconfig: kubeconfig, NodeName: nodeName,
		Content: e.Reader.Content(), Log: e.Log, Now: e.Now, Diagnostics: e.Diagnostics,
	})
	e.Executor = &executor.Executor{Kinds: e.Parts.Kinds(), Log: e.Log, Now: e.Now, Offline: e.Offline(), Abort: e.Abort, CacheDir: e.Parts.Host.CacheDir}
	e.opened = append(e.opened, e.Parts)
}

// FleetClient returns the client for a fleet's requests. Unlike the addons' client it works under --root, to read the spec.
func (e *Env) FleetClient(kubeconfig string) *kube.Client {
	if e.kubeClients[kubeconfig] == nil {
		e.kubeClients[kubeconfig] = kube.New(&host.Host{Kubeconfig: kubeconfig})
	}
	return e.kubeClients[kubeconfig]
}

// Close ends connections and removes temporary files.
func (e *Env) Close() {
	for _, parts := range e.opened {
		parts.Close()
	}
	e.opened = nil
	e.cleanUp()
}

// OnClose has Close or Reset call a function.
func (e *Env) OnClose(cleanup func()) { e.cleanups = append(e.cleanups, cleanup) }

func (e *Env) cleanUp() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
	e.cleanups = nil
}

// Lock takes the run lock. It calls beforeMigration if the journal has an older format. The caller must close the journal.
func (e *Env) Lock(ctx context.Context, beforeMigration func() error) (*state.Journal, error) {
	ctx, stop := e.Executor.UntilAborted(ctx)
	defer stop()
	holder := fmt.Sprintf("`nodectl %s` (pid %d, user %s, since %s)", e.Actor.Command, os.Getpid(), e.Actor.User, e.Now().Format(time.RFC3339))
	return e.Reader.LockAndPrepare(ctx, holder, e.LockTimeout, beforeMigration)
}

// Builder returns a builder of reports.
func (e *Env) Builder(detail report.Detail) report.Builder {
	return report.Builder{Kinds: e.Executor.Kinds, Content: e.Reader.Content(), Detail: detail}
}

// NothingToDo returns the outcome of a command that has made no run.
func (e *Env) NothingToDo() *outcome.Outcome { return outcome.New(report.New(e.Actor, e.Now())) }

// Refused returns the outcome of a command that an error stopped before any change.
func (e *Env) Refused(err error) *outcome.Outcome {
	o := e.NothingToDo()
	o.Refuse(err)
	return o
}
