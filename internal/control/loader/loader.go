// Package loader reads a spec from its sources and compiles it to tasks. It never changes the node or the journal.
package loader

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/node/agefile"
	"nodectl/internal/output/metrics"
	"nodectl/internal/remote/fetch"
	"nodectl/state"
	"nodectl/tasks"
)

// Loader reads the spec of one command.
type Loader struct {
	// Fleet is set once k8s:// sources were named, and Revision once they were read.
	// They stay set if the spec then turns out to be invalid.
	Fleet    fleet.Name
	Revision string
	// Unreachable means that the fleet's API server is down or overloaded.
	Unreachable bool

	env    *env.Env
	shared sharedSpec
	// withoutNode is set where the spec is meant for another machine, whose facts only the flags give.
	withoutNode bool
	// warnings are about the flags and what is remembered of them.
	warnings    []string
	ageIdentity *agefile.Identity
	bundle      *openBundle
	// pulled is a bundle that this command has downloaded.
	pulled *pulledBundle
}

// New does no I/O.
func New(e *env.Env) *Loader { return &Loader{env: e} }

// Loaded is a spec as its sources have it today.
type Loaded struct {
	Spec   state.Spec
	Inputs *Inputs
	// Goal is nil if the sources are known to give the spec in force, which is stored.
	Goal     tasks.Set
	Warnings []string

	// locals are the local files and folders that the documents name as sources.
	locals []fetch.Local
	// cacheEntry spares the next run the parsing. It is nil for a volatile spec.
	cacheEntry *cacheEntry
	parseCache *parseCache
}

// Load reads and compiles the spec. The fold says which sources are the default.
func (l *Loader) Load(ctx context.Context, fold *state.Fold) (*Loaded, error) {
	e := l.env
	ctx, stop := e.Executor.UntilAborted(ctx)
	defer stop()
	in, documents, err := l.read(ctx, fold, fold.InForce.Identity == "" && !e.Offline())
	if err != nil {
		return nil, err
	}
	loaded := l.fromCache(ctx, cacheKey(e, in, documents), in, fold.InForce.Spec)
	if loaded == nil {
		if loaded, err = l.compileWithCache(ctx, in, documents, fold); err != nil {
			return nil, l.explained(err)
		}
	}
	if !fold.InForce.Same(loaded.Spec) && in.Settings.MetricsFile != "" {
		if _, err := metrics.Locate(e.Parts.Host.Root, in.Settings.MetricsFile); err != nil && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	// These warnings depend on more than the documents, so they are never cached.
	loaded.Warnings = slices.Concat(loaded.Warnings, l.warnings,
		permissionWarnings(in, documents, loaded.locals), omittedVariables(fold.InForce.Spec, loaded.Spec))
	return loaded, nil
}

// Admit asks whether a command may start the loaded spec.
func (l *Loader) Admit(command admission.Command, loaded *Loaded, head *state.Head, allowRelease bool) admission.Decision {
	return admission.Decide(admission.Question{
		Command: command, Head: head, Now: l.env.Now(), Spec: loaded.Spec,
		SourcesNamed: len(l.env.Sources) > 0,
		AllowRelease: allowRelease || loaded.Inputs.Settings.AllowRelease,
		RebootFlag:   l.env.Reboot, SpecMayReboot: loaded.Inputs.Settings.Reboot,
		// Under --root no health is checked, so a turn would prove nothing.
		InFleet: l.Fleet != nil && !l.env.Offline(), Proven: l.shared.proven, WayBack: l.isWayBack(loaded, head),
	})
}

func (l *Loader) compileWithCache(ctx context.Context, in *Inputs, documents []document, fold *state.Fold) (*Loaded, error) {
	cache := l.newParseCache()
	// A change to a spec of one file is nearly always a change to that file.
	inUse := cache
	if len(documents) == 1 {
		inUse = nil
	}
	if err := readUnread(documents, inUse); err != nil {
		return nil, err
	}
	loaded, err := l.compile(ctx, cacheKey(l.env, in, documents), in, documents, fold)
	if err == nil {
		loaded.parseCache = cache
	}
	return loaded, err
}

func (l *Loader) compile(ctx context.Context, cacheKey string, in *Inputs, documents []document, fold *state.Fold) (*Loaded, error) {
	e := l.env
	// The documents are in the cache's key, so it does not matter that fetching them was volatile.
	e.Diagnostics.TakeVolatile()
	parsed, err := l.parse(ctx, in, documents)
	if err != nil {
		return nil, err
	}
	// The digest is of the documents as they are written, before the models are expanded.
	awaitDigest := parsed.spec.Digest()
	if err := errors.Join(e.Parts.Expand(ctx, parsed.spec), l.decryptSources(ctx, in, parsed.spec)); err != nil {
		return nil, err
	}
	in.Settings = l.settingsOf(parsed.spec)
	facts, labels := parsed.facts, parsed.labels
	goal, err := e.Parts.Compile(ctx, parsed.spec)
	if err != nil {
		return nil, err
	}
	encodedGoal, goalErr := goal.Encode()
	encodedInputs, inputsErr := json.Marshal(in)
	if err := errors.Join(goalErr, inputsErr); err != nil {
		return nil, err
	}
	store := e.Reader.Content()
	loaded := &Loaded{Inputs: in, Goal: goal, locals: l.outsideBundle(e.Parts.Fetch.Locals()), Warnings: l.takeWarnings(), Spec: state.Spec{
		Identity: l.identity(awaitDigest(), in), Tasks: store.AddDocument(encodedGoal), Inputs: store.AddDocument(encodedInputs),
		Sources: in.sourcesForDisplay(), Variables: slices.Sorted(maps.Keys(in.Set)), VarsFiles: in.varsFilePaths(), Commit: in.Commit,
	}}
	loaded.Spec.Identity = withUnpinned(loaded.Spec, e.Parts.Fetch.TakeUnpinned(), fold)
	if !e.Diagnostics.TakeVolatile() {
		loaded.cacheEntry = &cacheEntry{
			Key: cacheKey, Facts: facts, Labels: labels, Locals: loaded.locals,
			Spec: loaded.Spec, Settings: in.Settings, Warnings: slices.Clone(loaded.Warnings),
		}
	}
	return loaded, nil
}

func (l *Loader) settingsOf(s *spec.Merged) Settings {
	settings := Settings{KeepSpecs: s.Settings.KeepSpecs, MetricsFile: s.Settings.MetricsFile, AllowRelease: s.Settings.AllowRelease, Reboot: s.Settings.Reboot}
	if s.Rollout != nil {
		settings.addRollout(s.Rollout)
		if l.Fleet == nil && !l.env.NoNetwork {
			l.env.Diagnostics.Warn("rollout has no effect here: it needs a spec from k8s://NAMESPACE/SECRET")
		}
	}
	return settings
}

// GoalInForce returns the goal for a run of the spec in force. It is nil, which makes
// the executor read the stored spec, unless some of that spec's tasks were forgotten.
func GoalInForce(ctx context.Context, e *env.Env, fold *state.Fold) (tasks.Set, error) {
	if len(fold.Forgotten) == 0 {
		return nil, nil
	}
	set, err := e.Executor.Stored(ctx, e.Reader, fold.InForce.Spec)
	return slices.DeleteFunc(set, func(task tasks.Task) bool {
		return slices.Contains(fold.Forgotten, string(task.ID)) && !fold.Owns(string(task.ID))
	}), err
}
