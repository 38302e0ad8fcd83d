// Package drain is the guard that moves a node's pods away before a change that would disturb them.
//
// Whether nodectl has cordoned a Node is written on that Node, in the same request. So it is
// uncordoned however the run ends, and one that someone else had cordoned stays so.
package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"nodectl/executor"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

const guardName = "drain"

// Terms are what a spec asks of a drain. They are stored with it.
type Terms struct {
	// For are the targets whose restart needs a drain.
	For     []tasks.ID    `json:"for,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

// claim is what the journal keeps of a drain.
type claim struct {
	Node       string `json:"node"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

// Guard drains the node for one run.
type Guard struct {
	Terms
	Node, Kubeconfig string
	Client           *kube.Client
	Log              zerolog.Logger
	Warn             func(string)
	// GoesOnAfter, if set, says which failures are only warnings. A way back must not depend on the cluster.
	GoesOnAfter func(error) bool
}

// Claim leaves out a run that neither reboots nor disturbs a unit of the terms. A repair never counts.
func (g Guard) Claim(p executor.Proposal) (*state.Claim, error) {
	restarts := func(debt state.Debt) bool {
		return !debt.Repair && debt.Verb == string(tasks.Restart) && slices.Contains(g.For, tasks.ID(debt.Target))
	}
	changes := func(step *planner.Step) bool {
		return !step.Repair && step.Action != "" && slices.Contains(g.For, step.Task.ID)
	}
	if !p.Run.MayReboot && !slices.ContainsFunc(p.Owes(), restarts) && !slices.ContainsFunc(p.Plan.All(), changes) {
		return nil, nil
	}
	data, err := json.Marshal(claim{Node: g.Node, Kubeconfig: g.Kubeconfig})
	return &state.Claim{Guard: guardName, Data: data}, err
}

// Acquire returns a *BlockedError if pods are left at the timeout.
func (g Guard) Acquire(ctx context.Context, _ executor.Proposal) error {
	exists, err := cordon(ctx, g.Client, g.Node)
	if exists && err == nil {
		crash.Point("cordoned")
		err = g.evictAll(ctx)
	}
	switch {
	case err == nil:
		crash.Point("drained")
		return nil
	case ctx.Err() == nil && g.GoesOnAfter != nil && g.GoesOnAfter(err):
		g.Warn("the node is not drained: " + err.Error())
		return nil
	}
	return fmt.Errorf("cannot drain the node, so nothing was changed (--no-drain goes on without): %w", err)
}

// Keeper uncordons the node.
type Keeper struct {
	// Connect returns a client, given the kubeconfig that the node was drained with.
	Connect func(kubeconfig string) *kube.Client
	// Patience is how long an API server that is away is waited for, as it may be just after a boot.
	Patience time.Duration
}

// Name is that of the guard.
func (Keeper) Name() string { return guardName }

// Rejoin has nothing to do, since a cordon stays.
func (Keeper) Rejoin(context.Context, state.Claim) {}

// Release keeps the claim until the cluster has answered.
func (k Keeper) Release(ctx context.Context, stored state.Claim) (done bool, err error) {
	var c claim
	if json.Unmarshal(stored.Data, &c) != nil {
		return true, errors.New("the record of a drain is damaged: if the Node is cordoned, run `kubectl uncordon`")
	}
	for began := time.Now(); ; {
		err = uncordon(ctx, k.Connect(c.Kubeconfig), c.Node)
		if !kube.Unreachable(err) || time.Since(began) >= k.Patience || kube.Pause(ctx, time.Second) != nil {
			break
		}
	}
	if err != nil {
		return false, fmt.Errorf("cannot uncordon the Node %s, which a later run does: %w", c.Node, err)
	}
	crash.Point("uncordoned")
	return true, nil
}
