package packages

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/storage/durable"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Apply makes all the operations as one. So they succeed or fail together.
func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	err := k.commit(ctx, ops)
	for i := range errs {
		if errs[i] = err; err != nil && i > 0 {
			errs[i] = fmt.Errorf("it is changed together with %s, which failed", ops[0].ID)
		}
	}
	return errs
}

func (k *kind) commit(ctx context.Context, ops []tasks.Op) error {
	manager, err := k.manager()
	if err != nil {
		return err
	}
	before, err := manager.Describe(ctx)
	if err != nil {
		return err
	}
	// The folder outlives a crash, and so tells the next attempt of this one.
	dir := filepath.Join(k.host.CacheDir, "packages")
	if err := cmp.Or(durable.MkdirAll(k.host.CacheDir), durable.MkdirAll(dir)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	etc, interrupted, err := firstSurvey(k.host.Root, dir)
	if err != nil {
		return err
	}
	change := pkgmanager.Change{Redo: interrupted, Path: func(p pkgmanager.Package) (string, error) { return k.copyOut(ctx, p.File, dir, manager.Extension()) }}
	note := func(reason string) { effect.NoteLasting(ctx, string(ops[0].ID), reason) }
	var touched []string
	for _, op := range ops {
		from, to := stateOf(op.From).all(), stateOf(op.To).all()
		for i, p := range to {
			if from[i].Version != p.Version || from[i].Broken {
				touched = append(touched, p.Name)
			} else {
				// Only a hold or the configuration files change, whatever the version is by now.
				p.Version, p.File = before.Get(p.Name).Version, ""
			}
			change.Packages = append(change.Packages, p)
		}
		change.Quiet = append(change.Quiet, stateOf(op.To).Quiet...)
	}
	if i := slices.IndexFunc(change.Packages, func(p pkgmanager.Package) bool {
		return p.Installed() && p.File == "" && p.Version != before.Get(p.Name).Version
	}); i >= 0 {
		note(fmt.Sprintf("no file of %s was kept, so the packages stay as they are", change.Packages[i]))
		return nil
	}
	replaced := slices.DeleteFunc(slices.Clone(touched), func(name string) bool { return !before.Get(name).Installed() })
	files, err := noteOutgoing(ctx, manager, dir, replaced)
	if err != nil {
		return err
	}
	k.host.Log.Info().Msg("changing packages")
	stays, err := manager.Commit(ctx, dir, change)
	if err == nil && interrupted {
		err = files.removeLeftovers(ctx, manager)
	}
	after, describeErr := manager.Describe(ctx)
	if sideEffects := sideEffectsOf(touched, before, after, etc, surveyEtc(k.host.Root)); sideEffects != "" {
		stays = append([]string{sideEffects}, stays...)
	}
	if len(stays) > 0 {
		note(strings.Join(stays, "; "))
	}
	return cmp.Or(err, describeErr)
}
