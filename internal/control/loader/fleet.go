package loader

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/drain"
	"nodectl/internal/control/fleet"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/remote/kube"
	"nodectl/state"
	"nodectl/tasks"
)

// sharedSpec is what a command has read of its fleet's Secrets.
type sharedSpec struct {
	fleet.Spec
	// proven means that the node is a new machine, and the revision one that it may take without a turn.
	proven bool
}

func (l *Loader) fleetSource() fleet.SecretSource {
	return fleet.NewSource(l.env.FleetClient(l.env.Parts.Host.Kubeconfig), l.Fleet)
}

// readFleet reads the k8s:// sources together, since they have one revision.
func (l *Loader) readFleet(ctx context.Context, in *Inputs, isNewMachine bool) (err error) {
	e := l.env
	l.shared = sharedSpec{}
	if l.Fleet, err = fleet.NameOf(in.Sources); l.Fleet == nil || e.NoNetwork {
		return err
	}
	today, err := l.fleetSource().Read(ctx)
	if l.Unreachable = kube.Unreachable(err); err != nil {
		return err
	}
	l.shared.Spec, l.Revision = *today, today.Revision
	if isNewMachine {
		if err := l.chooseProven(ctx); err != nil {
			return err
		}
	}
	in.Revision = l.shared.Revision
	for _, warning := range l.shared.Warnings {
		e.Diagnostics.Warn(warning)
	}
	return nil
}

// chooseProven takes the newest proven revision that can be read. If there is none, the machine waits for a turn like any other.
func (l *Loader) chooseProven(ctx context.Context) error {
	revisions, err := fleet.NewCoordinator(l.env.FleetClient(l.env.Parts.Host.Kubeconfig), l.Fleet).Proven(ctx, l.Revision)
	for _, revision := range revisions {
		if revision == l.Revision {
			l.shared.proven = true
			break
		}
		if earlier := l.fleetSource().ReadCopy(ctx, revision); earlier != nil {
			l.shared = sharedSpec{Spec: *earlier, proven: true}
			l.warnings = append(l.warnings, fmt.Sprintf("the fleet's revision %.12s is not proven, so this new machine starts with %.12s", l.Revision, revision))
			break
		}
	}
	return err
}

// readShared returns the documents of one Secret, which may hold a bundle.
func (l *Loader) readShared(ctx context.Context, in *Inputs, source string) ([]spec.Input, error) {
	documents := l.shared.Documents[source]
	if len(documents) == 1 && bundle.Recognise(documents[0].Data) {
		return l.takeBundle(in, source, io.NewSectionReader(bytes.NewReader(documents[0].Data), 0, int64(len(documents[0].Data))))
	}
	parts := fleet.PartsIn(documents)
	if parts == nil {
		return documents, nil
	}
	pulled := l.lastPulled(source)
	if pulled.SHA256 != parts.SHA256 {
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() { writer.CloseWithError(l.fleetSource().WriteParts(ctx, writer, source, *parts)) }()
		var err error
		if pulled.data, err = l.spool(reader); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", source, err)
		}
		if digest, err := hashOf(pulled.data); err != nil || digest != parts.SHA256 {
			return nil, fmt.Errorf("cannot read %s: its parts do not match their hash; push it again", source)
		}
		pulled.Version, l.pulled = fetch.Version{ETag: parts.SHA256}, pulled
	}
	return l.takeBundle(in, source, pulled.data)
}

// Rollout is the spec as its fleet knows it.
func (l *Loader) Rollout(loaded *Loaded) fleet.Rollout {
	settings := loaded.Inputs.Settings
	rollout := fleet.Rollout{Revision: loaded.Inputs.Revision, Edition: l.shared.Edition, MaxUnavailable: settings.MaxUnavailable}
	// The way back is not kept for a canary, a soak or a window.
	if !l.shared.RolledBack {
		rollout.Rules = settings.Rules
	}
	return rollout
}

// isWayBack reports whether a fleet has returned to a revision that it, or this node, ran before.
func (l *Loader) isWayBack(loaded *Loaded, head *state.Head) bool {
	if l.Fleet == nil || head.InForce.Same(loaded.Spec) || l.shared.RolledBack {
		return l.shared.RolledBack
	}
	// If the journal cannot be read, the run reports that.
	runs, _ := l.env.Reader.Runs(state.Query{Limit: 1, Match: func(run *state.Summary) bool {
		return run.Spec.Identity == loaded.Spec.Identity && slices.Contains([]state.Result{state.Applied, state.Partial}, run.Result)
	}})
	return len(runs) > 0
}

const defaultDrainTimeout = 10 * time.Minute

func (s *Settings) addRollout(declared *spec.Rollout) {
	s.MaxUnavailable, s.Rules = declared.MaxUnavailable, fleet.Rules{Canary: declared.Canary, Soak: (*time.Duration)(declared.Soak)}
	for _, w := range declared.Windows {
		window := fleet.Window{From: int(*w.From), To: int(*w.To), TimeZone: w.TimeZone}
		for _, day := range w.Days {
			window.Days = append(window.Days, time.Weekday(day))
		}
		s.Rules.Windows = append(s.Rules.Windows, window)
	}
	if declared.Drain == nil {
		return
	}
	s.Drain = &drain.Terms{Timeout: defaultDrainTimeout}
	if declared.Drain.Timeout != 0 {
		s.Drain.Timeout = time.Duration(declared.Drain.Timeout)
	}
	for _, unit := range declared.Drain.For {
		s.Drain.For = append(s.Drain.For, tasks.NewID("service", unit))
	}
}
