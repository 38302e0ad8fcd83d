package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/facts"
	"nodectl/state"
	"nodectl/tasks"
)

// loaded is a spec as its sources have it today.
type loaded struct {
	spec   state.Spec
	inputs *inputs
	// goal is nil where the sources are known to give the spec in force, which is stored.
	goal     tasks.Set
	warnings []string
	// shortcut is what would spare the next run the parsing, if anything can.
	shortcut *shortcut
}

// load reads, resolves and compiles the spec. It changes neither the node nor the state folder.
func (e *Engine) load(ctx context.Context, fold *state.Fold) (*loaded, error) {
	ctx, stop := e.executor.UntilAborted(ctx)
	defer stop()
	in, err := e.chooseInputs(ctx, lastSources(fold))
	if err != nil {
		return nil, err
	}
	documents, err := e.readDocuments(ctx, in)
	if err != nil {
		return nil, err
	}
	cut := &shortcut{Key: e.shortcutKey(in, documents), Facts: map[string]string{}}
	if known := e.takeShortcut(ctx, cut.Key, fold.InForce.Spec); known != nil {
		in.Settings = known.Settings
		return &loaded{spec: known.Spec, inputs: in, warnings: known.Warnings}, nil
	}
	e.parts.Host.Diagnostics.TakeVolatile()
	l, err := e.compile(ctx, in, documents, cut.Facts)
	if err == nil && !e.parts.Host.Diagnostics.TakeVolatile() {
		cut.Spec, cut.Settings, cut.Warnings, cut.Locals = l.spec, in.Settings, l.warnings, e.parts.Fetch.Locals()
		l.shortcut = cut
	}
	return l, err
}

func (e *Engine) compile(ctx context.Context, in *inputs, documents []spec.Input, asked map[string]string) (*loaded, error) {
	s, digest, err := e.expand(ctx, in, documents, asked)
	if err != nil {
		return nil, err
	}
	in.Settings = settings{KeepSpecs: s.Settings.KeepSpecs, MetricsFile: s.Settings.MetricsFile, AllowRelease: s.Settings.AllowRelease}
	if s.Rollout != nil {
		in.Settings.MaxUnavailable = s.Rollout.MaxUnavailable
		if e.fleet == nil && !e.options.NoNetwork {
			e.parts.Host.Diagnostics.Warn("rollout paces nothing here: it needs a spec from k8s://NAMESPACE/SECRET")
		}
	}
	goal, err := e.parts.Compile(ctx, s)
	if err != nil {
		return nil, err
	}
	encodedGoal, goalErr := goal.Encode()
	encodedInputs, inputsErr := json.Marshal(in)
	if err := errors.Join(goalErr, inputsErr); err != nil {
		return nil, err
	}
	store := e.reader.Content()
	return &loaded{
		inputs: in, goal: goal, warnings: e.parts.Host.Diagnostics.TakeWarnings(),
		spec: state.Spec{
			Identity: e.identity(digest, in), Tasks: store.AddDocument(encodedGoal), Inputs: store.AddDocument(encodedInputs),
			Sources: in.displayedSources(), Variables: slices.Sorted(maps.Keys(in.Set)),
		},
	}, nil
}

// expand parses documents and expands their models. The digest is that of the
// documents alone. Asked gains the facts that they depend on.
func (e *Engine) expand(ctx context.Context, in *inputs, documents []spec.Input, asked map[string]string) (s *spec.Spec, digest string, err error) {
	s, warnings, err := compile.Format().Read(documents, spec.Options{Set: in.Set, Fact: func(name string) (value string, err error) {
		if value, err = e.fact(name); err == nil {
			asked[name] = value
		}
		return value, err
	}})
	if err != nil {
		return nil, "", err
	}
	for _, warning := range warnings {
		e.parts.Host.Diagnostics.Warn(warning)
	}
	if s.ReadsFiles() {
		e.parts.Host.Diagnostics.MarkVolatile()
	}
	digest = s.Digest()
	return s, digest, e.parts.Expand(ctx, s)
}

func (e *Engine) fact(name string) (string, error) {
	if e.parts.Host.Offline {
		return "", fmt.Errorf("under --root it is not this machine's: give --set %s=VALUE", name)
	}
	return facts.Live(name)
}

// identity hashes the parsed documents, the variables and the local sources.
func (e *Engine) identity(documents string, in *inputs) string {
	hash := sha256.New()
	fmt.Fprintln(hash, documents)
	for _, name := range slices.Sorted(maps.Keys(in.Set)) {
		fmt.Fprintf(hash, "%q=%q\n", name, in.Set[name])
	}
	for _, local := range e.parts.Fetch.Locals() {
		fmt.Fprintln(hash, local.Digest)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// lastFold reads the journal only if the sources depend on it.
func (e *Engine) lastFold() (*state.Fold, error) {
	if len(e.options.Sources) > 0 {
		return state.NewFold(), nil
	}
	return e.reader.Fold()
}

// Validate returns every problem of the spec, or how many tasks it has.
func (e *Engine) Validate(ctx context.Context) (count int, warnings []string, err error) {
	in, documents, err := e.documents(ctx)
	if err != nil {
		return 0, nil, err
	}
	l, err := e.compile(ctx, in, documents, map[string]string{})
	if err != nil {
		return 0, e.parts.Host.Diagnostics.TakeWarnings(), err
	}
	for i := range l.goal {
		if !l.goal[i].Implicit && l.goal[i].PartOf == "" {
			count++
		}
	}
	return count, l.warnings, nil
}

// Expanded returns the spec with its models expanded.
func (e *Engine) Expanded(ctx context.Context) (s *spec.Spec, warnings []string, err error) {
	in, documents, err := e.documents(ctx)
	if err == nil {
		s, _, err = e.expand(ctx, in, documents, map[string]string{})
	}
	return s, e.parts.Host.Diagnostics.TakeWarnings(), err
}

// Manifests returns the Kubernetes objects of an expanded spec.
func (e *Engine) Manifests(ctx context.Context, s *spec.Spec, showSecrets bool) ([]byte, error) {
	return compile.Manifests(ctx, e.parts.Host, e.parts.Fetch, s, showSecrets)
}

func (e *Engine) documents(ctx context.Context) (*inputs, []spec.Input, error) {
	fold, err := e.lastFold()
	if err != nil {
		return nil, nil, err
	}
	in, err := e.chooseInputs(ctx, lastSources(fold))
	if err != nil {
		return nil, nil, err
	}
	documents, err := e.readDocuments(ctx, in)
	return in, documents, err
}
