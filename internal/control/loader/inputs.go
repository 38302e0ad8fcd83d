package loader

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

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/drain"
	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/state"
)

const stdinSource = "-"

// Inputs are all that is needed to read a spec again. They may hold secrets, so they
// are stored as content and never in an event.
type Inputs struct {
	Sources     []string          `json:"sources"`
	Set         map[string]string `json:"set,omitempty"`
	SecretNames []string          `json:"secretNames,omitempty"`
	Stdin       []byte            `json:"stdin,omitempty"`
	StdinBase   string            `json:"stdinBase,omitempty"`
	Kubeconfig  string            `json:"kubeconfig,omitempty"`
	NodeName    string            `json:"nodeName,omitempty"`
	VarsFiles   []env.VarsFile    `json:"varsFiles,omitempty"`
	Identity    string            `json:"identity,omitempty"`
	Trust       []string          `json:"trust,omitempty"`

	// Commit is that of a bundle, and Signed the date of its signature if that was checked.
	Commit string      `json:"commit,omitempty"`
	Signed bundle.Date `json:"signed,omitzero"`

	// Revision and Settings come from the sources. They are kept for the times when those cannot be read.
	Revision string   `json:"revision,omitempty"`
	Settings Settings `json:"settings,omitzero"`
}

// Settings are the parts of a spec that steer nodectl itself.
type Settings struct {
	KeepSpecs      int          `json:"keepSpecs,omitempty"`
	MetricsFile    string       `json:"metricsFile,omitempty"`
	AllowRelease   bool         `json:"allowRelease,omitempty"`
	Reboot         bool         `json:"reboot,omitempty"`
	MaxUnavailable string       `json:"maxUnavailable,omitempty"`
	Rules          fleet.Rules  `json:"rules,omitzero"`
	Drain          *drain.Terms `json:"drain,omitempty"`
}

// StoredInputs returns the inputs of a stored spec. On an error it returns empty ones.
func StoredInputs(ctx context.Context, reader *state.Reader, of state.Spec) (*Inputs, error) {
	stored := &Inputs{}
	if of.Inputs == "" {
		return stored, nil
	}
	data, err := reader.Content().Read(ctx, of.Inputs, 4*spec.MaxSize)
	if err == nil {
		err = json.Unmarshal(data, stored)
	}
	if err != nil {
		return &Inputs{}, fmt.Errorf("cannot tell which sources were last applied; name them with -f: %w", err)
	}
	return stored, nil
}

// UseClusterOf lets a command without flags reach the cluster that a stored spec was applied with.
func UseClusterOf(ctx context.Context, e *env.Env, stored state.Spec) error {
	in, err := StoredInputs(ctx, e.Reader, stored)
	if err == nil {
		e.UseCluster(in.Kubeconfig, in.NodeName)
	}
	return err
}

// lastApplied returns the spec whose sources are the default. An interrupted change counts.
// Otherwise the timer would read the older sources, and undo an operator's apply.
func lastApplied(fold *state.Fold) state.Spec {
	if open := fold.Open; open != nil && open.FromSources && open.Undoing == nil {
		return open.Spec
	}
	return fold.Applied
}

// chooseInputs returns the inputs that the flags name, or else those that were last applied.
func (l *Loader) chooseInputs(ctx context.Context, fold *state.Fold) (*Inputs, error) {
	e := l.env
	in, err := StoredInputs(ctx, e.Reader, lastApplied(fold))
	switch {
	case len(e.Sources) > 0:
		last := in
		// To name the same bundle again must not end the check of its signature.
		if in, err = namedInputs(&e.Options); slices.Equal(in.sourcesForDisplay(), last.sourcesForDisplay()) {
			in.Trust = last.Trust
		} else if len(last.Trust) > 0 && len(e.Trust) == 0 {
			l.warnings = append(l.warnings, "the last spec had to be signed, and this one need not be: with other sources, nodectl forgets --trust")
		}
	case err == nil && len(in.Sources) == 0:
		in.Sources, err = defaultSources(e.Parts.Host.Root)
	}
	if in.Set == nil {
		in.Set = map[string]string{}
	}
	maps.Copy(in.Set, e.Set)
	in.SecretNames = slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.SecretNames, e.SecretNames))))
	in.Kubeconfig, in.NodeName = cmp.Or(e.Kubeconfig, in.Kubeconfig), cmp.Or(e.NodeName, in.NodeName)
	if in.Identity = cmp.Or(e.Identity, in.Identity); len(e.Trust) > 0 {
		in.Trust = e.Trust
	}
	in.Revision, in.Settings, in.Commit, in.Signed = "", Settings{}, "", bundle.Date{}
	e.UseCluster(in.Kubeconfig, in.NodeName)
	warnings, varsErr := in.updateVarsFiles(e.VarsFiles)
	l.warnings = slices.Concat(l.warnings, warnings, in.hiddenBySet(&e.Options))
	return in, errors.Join(err, varsErr)
}

// namedInputs makes the paths of -f absolute, since the timer runs in another folder.
func namedInputs(options *env.Options) (in *Inputs, err error) {
	in = &Inputs{Sources: slices.Clone(options.Sources), Stdin: options.Stdin}
	for i, source := range in.Sources {
		switch {
		case source == stdinSource:
			in.StdinBase, err = os.Getwd()
		case !isURL(source):
			in.Sources[i], err = filepath.Abs(source)
		}
		if err != nil {
			break
		}
	}
	return in, err
}

func defaultSources(root string) ([]string, error) {
	folder, err := securejoin.SecureJoin(root, spec.DefaultFolder)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no spec: name one with -f, or put it in %s", folder)
	}
	return []string{folder}, nil
}

func isURL(source string) bool { return strings.Contains(source, "://") }

// withoutCredentials drops the parts of a URL that may hold credentials. It leaves a path as it is.
func withoutCredentials(source string) string {
	if !isURL(source) {
		return source
	}
	u, err := url.Parse(source)
	if err != nil {
		return "a malformed URL"
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}

func (in *Inputs) sourcesForDisplay() []string {
	names := make([]string, len(in.Sources))
	for i, source := range in.Sources {
		names[i] = withoutCredentials(source)
	}
	return names
}
