package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/fleet"
	"nodectl/state"
)

const stdinSource = "-"

// inputs are what it takes to read a spec again. They may hold secrets, so they
// are stored as content and never in an event.
type inputs struct {
	Sources    []string          `json:"sources"`
	Set        map[string]string `json:"set,omitempty"`
	Stdin      []byte            `json:"stdin,omitempty"`
	StdinBase  string            `json:"stdinBase,omitempty"`
	Kubeconfig string            `json:"kubeconfig,omitempty"`
	NodeName   string            `json:"nodeName,omitempty"`

	// Revision and Settings were read from the sources, for when those cannot be.
	Revision string   `json:"revision,omitempty"`
	Settings settings `json:"settings,omitzero"`
}

type settings struct {
	KeepSpecs      int    `json:"keepSpecs,omitempty"`
	MetricsFile    string `json:"metricsFile,omitempty"`
	AllowRelease   bool   `json:"allowRelease,omitempty"`
	MaxUnavailable string `json:"maxUnavailable,omitempty"`
}

func (e *Engine) storedInputs(ctx context.Context, of state.Spec) (*inputs, error) {
	stored := &inputs{}
	if of.Inputs == "" {
		return stored, nil
	}
	data, err := e.reader.Content().Read(ctx, of.Inputs, 4*spec.MaxSize)
	if err == nil {
		err = json.Unmarshal(data, stored)
	}
	if err != nil {
		return &inputs{}, fmt.Errorf("cannot tell which sources were last applied; name them with -f: %w", err)
	}
	return stored, nil
}

// lastSources is the spec whose sources are the default. An interrupted change
// counts, or the timer would undo an operator's apply for coming from elsewhere.
func lastSources(fold *state.Fold) state.Spec {
	if open := fold.Open; open != nil && open.FromSources && open.Undoing == nil {
		return open.Spec
	}
	return fold.Applied
}

// chooseInputs returns the inputs that the flags name, or else those of last.
func (e *Engine) chooseInputs(ctx context.Context, last state.Spec) (*inputs, error) {
	o := &e.options
	in, err := e.storedInputs(ctx, last)
	switch {
	case len(o.Sources) > 0:
		in = &inputs{Stdin: o.Stdin}
		if in.Sources, err = absolute(o.Sources); err == nil && slices.Contains(in.Sources, stdinSource) {
			in.StdinBase, err = os.Getwd()
		}
	case err == nil && len(in.Sources) == 0:
		var folder string
		folder, err = securejoin.SecureJoin(e.parts.Host.Root, spec.DefaultFolder)
		if _, missing := os.Stat(folder); errors.Is(missing, fs.ErrNotExist) {
			err = fmt.Errorf("there is no spec: name one with -f, or put it in %s", folder)
		}
		in.Sources = []string{folder}
	}
	if in.Set == nil {
		in.Set = map[string]string{}
	}
	maps.Copy(in.Set, o.Set)
	in.Kubeconfig, in.NodeName = cmp.Or(o.Kubeconfig, in.Kubeconfig), cmp.Or(o.NodeName, in.NodeName)
	in.Revision, in.Settings = "", settings{}
	e.useCluster(in)
	return in, err
}

// useCluster lets a command without flags reach the cluster that the last apply did.
func (e *Engine) useCluster(in *inputs) {
	h := e.parts.Host
	h.Kubeconfig, h.NodeName = cmp.Or(e.options.Kubeconfig, in.Kubeconfig), cmp.Or(e.options.NodeName, in.NodeName)
	if h.NodeName == "" {
		// The kubelet names its Node so. Without a host name, what needs one fails and says so.
		hostname, _ := os.Hostname()
		h.NodeName = strings.ToLower(hostname)
	}
}

func isURL(source string) bool { return strings.Contains(source, "://") }

func absolute(sources []string) ([]string, error) {
	sources = slices.Clone(sources)
	for i, source := range sources {
		if source == stdinSource || isURL(source) {
			continue
		}
		var err error
		if sources[i], err = filepath.Abs(source); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// displayed drops the parts of a URL that may hold credentials.
func displayed(source string) string {
	if !isURL(source) {
		return source
	}
	u, err := url.Parse(source)
	if err != nil {
		return "a malformed URL"
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}

func (in *inputs) displayedSources() []string {
	names := make([]string, len(in.Sources))
	for i, source := range in.Sources {
		names[i] = displayed(source)
	}
	return names
}

// readDocuments reads every source.
func (e *Engine) readDocuments(ctx context.Context, in *inputs) ([]spec.Input, error) {
	var documents []spec.Input
	shared, err := e.readFleet(ctx, in)
	problems := []error{err}
	for _, source := range in.Sources {
		read, err := e.readSource(ctx, in, shared, source)
		documents, problems = append(documents, read...), append(problems, err)
	}
	return documents, errors.Join(problems...)
}

func (e *Engine) readSource(ctx context.Context, in *inputs, shared *fleet.Spec, source string) ([]spec.Input, error) {
	switch {
	case source == stdinSource:
		return []spec.Input{{Name: "<stdin>", Base: in.StdinBase, Data: in.Stdin}}, nil
	case !isURL(source):
		return spec.ReadPath(source)
	case e.options.NoNetwork && !strings.HasPrefix(source, "file://"):
		return nil, fmt.Errorf("cannot read %s, since validate uses no network: download it, or use `nodectl plan`", displayed(source))
	case fleet.IsSource(source):
		return shared.Documents[source], nil
	}
	data, err := e.parts.Fetch.Read(ctx, source, spec.MaxSize)
	name := displayed(source)
	return []spec.Input{{Name: name, Base: name[:strings.LastIndex(name, "/")+1], Data: data}}, err
}
