// Package builtin gives another program the kinds that nodectl is built with,
// and compiles specs into their tasks. The program can add kinds and tasks of its
// own, and hand both to an executor. The example shows how.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/jinja"
	"nodectl/internal/config/spec"
	"nodectl/internal/config/wiring"
	"nodectl/internal/node/facts"
	"nodectl/internal/node/host"
	"nodectl/state"
	"nodectl/tasks"
)

// Options say which node to manage.
type Options struct {
	// Root is required. With "/", the running system is managed. Any other folder
	// is managed offline, as under nodectl's --root.
	Root string
	// Kubeconfig is for addons. The default is $KUBECONFIG, else ~/.kube/config.
	Kubeconfig string
	// NodeName is the node's name in its cluster. The default is the host name.
	NodeName string
	// Log receives progress messages. The zero value discards them.
	Log zerolog.Logger
}

// Node holds the clients that the standard kinds share. They remember what they
// have read, so make a new Node for each run, and close it afterwards.
type Node struct {
	parts *wiring.Parts
}

// New returns a node whose content is kept in the state folder of reader.
func New(reader *state.Reader, options Options) (*Node, error) {
	if options.Root == "" {
		return nil, errors.New(`cannot manage a node without a root: give a folder, or "/" for the running system`)
	}
	root, rootErr := filepath.Abs(options.Root)
	stateDir, stateErr := filepath.Abs(reader.Dir())
	var nameErr error
	if options.NodeName == "" {
		options.NodeName, nameErr = os.Hostname()
	}
	if err := errors.Join(rootErr, stateErr, nameErr); err != nil {
		return nil, fmt.Errorf("cannot manage the node at %s: %w", options.Root, err)
	}
	return &Node{wiring.New(&tasks.Host{
		Root: root, Offline: options.Root != "/", CacheDir: filepath.Join(stateDir, "cache"),
		Kubeconfig: options.Kubeconfig, NodeName: options.NodeName,
		Content: reader.Content(), Log: options.Log, Now: time.Now, Diagnostics: &host.Diagnostics{},
	})}, nil
}

// Host returns what a kind of the program's own needs to know about the node.
func (n *Node) Host() *tasks.Host { return n.parts.Host }

// Kinds makes the standard kinds.
func (n *Node) Kinds() tasks.Kinds { return n.parts.Kinds() }

// File is one file of a spec, in any format that nodectl reads.
type File struct {
	// Path names the file in messages. Relative sources start from its folder.
	Path string
	Data []byte
}

// Compile turns a spec into tasks of the standard kinds, in an order that they
// can be applied in. variables are as for --set, and may be nil. The error lists
// every problem with its place. The spec's `settings` and `rollout` are for the
// nodectl command, and Compile warns that they have no effect.
func (n *Node) Compile(ctx context.Context, variables map[string]string, files ...File) (set tasks.Set, warnings []string, err error) {
	inputs := make([]spec.Input, len(files))
	for i, file := range files {
		base, err := filepath.Abs(filepath.Dir(file.Path))
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read %s: %w", file.Path, err)
		}
		inputs[i] = spec.Input{Name: file.Path, Base: base, Data: file.Data}
	}
	download := func(url string) ([]byte, error) { return n.parts.Fetch.Read(ctx, url, spec.MaxSize) }
	template := func(location string) ([]byte, error) { return n.parts.Fetch.Read(ctx, location, jinja.MaxSize) }
	s, warnings, err := compile.Format().Read(inputs, spec.Options{Set: variables, Fact: n.fact, Download: download, Template: template})
	if err != nil {
		return nil, warnings, err
	}
	if s.Settings != (spec.Settings{}) || s.Rollout != nil {
		warnings = append(warnings, "settings and rollout have no effect here: only the nodectl command reads them")
	}
	if err = n.parts.Expand(ctx, s); err == nil {
		set, err = n.parts.Compile(ctx, s)
	}
	return set, append(warnings, n.Host().Diagnostics.TakeWarnings()...), err
}

func (n *Node) fact(name string) (string, error) {
	if n.Host().Offline {
		return facts.Offline(n.Host().Root, name)
	}
	return facts.Live(name)
}

// Close ends connections and removes temporary files.
func (n *Node) Close() { n.parts.Close() }
