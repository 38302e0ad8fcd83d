package rollback

import (
	"context"
	"errors"
	"slices"

	"nodectl/internal/control/env"
	"nodectl/state"
	"nodectl/tasks"
)

// clusterLags reports whether a rollback of the node alone has left the addons on another spec than the one in force.
func clusterLags(ctx context.Context, e *env.Env, fold *state.Fold) (bool, error) {
	var began *state.Began
	onCluster := fold.InForce.Spec
	err := e.Reader.Events(fold.InForce.Before+1, fold.Seq, func(event *state.Event, _ string) error {
		if event.Began != nil {
			began = event.Began
		}
		if event.Committed && began != nil && began.Cluster {
			onCluster = began.Spec
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	return addonsDiffer(ctx, e, onCluster, fold.InForce.Spec)
}

func addonsDiffer(ctx context.Context, e *env.Env, a, b state.Spec) (bool, error) {
	if a.Tasks == b.Tasks {
		return false, nil
	}
	first, firstErr := addonsOf(ctx, e, a)
	second, secondErr := addonsOf(ctx, e, b)
	same := slices.EqualFunc(first, second, func(x, y tasks.Task) bool { return x.ID == y.ID && x.WantsSame(&y) })
	return !same, errors.Join(firstErr, secondErr)
}

func addonsOf(ctx context.Context, e *env.Env, spec state.Spec) (tasks.Set, error) {
	all, err := e.Executor.Stored(ctx, e.Reader, spec)
	return slices.DeleteFunc(all, func(task tasks.Task) bool { return !e.Executor.Kinds.IsRemote(task.ID) }), err
}

// warnOfAddons says that a rollback of the node alone leaves addons behind.
func warnOfAddons(ctx context.Context, e *env.Env, fold *state.Fold, to state.Spec) {
	// Reading both specs is costly, and most nodes have no addons.
	if e.Executor.Offline || !slices.ContainsFunc(fold.Tasks(), func(id string) bool { return e.Executor.Kinds.IsRemote(tasks.ID(id)) }) {
		return
	}
	// The run itself reports a spec that cannot be read.
	if differ, err := addonsDiffer(ctx, e, fold.InForce.Spec, to); differ && err == nil {
		e.Diagnostics.Warn("the addons are left as they are; `nodectl rollback --cluster` brings them to the same spec")
	}
}
