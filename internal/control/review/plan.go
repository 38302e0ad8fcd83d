// Package review ties what a person has looked at to what is applied: a plan's ID, and the difference between two specs.
package review

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"nodectl/executor"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/state"
	"nodectl/tasks"
)

// PlanID hashes a spec, and every change with its state before and after. It leaves out the reasons, which may tell the time.
func PlanID(spec state.Spec, plan *executor.Preview) string {
	hash := sha256.New()
	fmt.Fprintln(hash, spec.Identity, spec.Tasks)
	for _, step := range plan.Steps {
		if step.Action == "" {
			continue
		}
		fmt.Fprintf(hash, "%q %s\n", step.Task.ID, step.Action)
		for _, side := range []tasks.State{step.Before(), step.To} {
			if side != nil {
				fmt.Fprintf(hash, "%#v", side.View())
			}
			fmt.Fprintln(hash)
		}
	}
	for _, owed := range plan.Bills {
		fmt.Fprintf(hash, "%q %s\n", owed.Target, owed.Action)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Expect fails unless applying a spec now has the plan with that ID. The caller holds the run lock.
func Expect(ctx context.Context, e *env.Env, l *loader.Loader, loaded *loader.Loaded, fold *state.Fold, expected string) error {
	// Whether a large release is allowed is for the run to say.
	request := l.Admit(admission.Apply, loaded, &fold.Head, true).Request(loaded.Spec, loaded.Goal)
	plan, err := e.Executor.Preview(ctx, e.Reader, fold, request)
	switch {
	case err != nil:
		return err
	case fold.Open != nil:
		return fmt.Errorf("run %d was interrupted, and finishing it may change the plan; run `nodectl resume`, and plan again", fold.Open.Number)
	case fold.Trial != nil && !e.Now().Before(fold.Trial.Deadline):
		return fmt.Errorf("the trial of run %d is over, and reverting it changes the plan; run `nodectl reconcile`, and plan again", fold.Trial.Run)
	case PlanID(loaded.Spec, plan) != expected:
		return fmt.Errorf("the plan is not %.64q, so nothing was changed: the spec, its variables or the node differ from what was reviewed; run `nodectl plan` again", expected)
	}
	return nil
}
