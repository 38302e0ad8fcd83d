package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"nodectl/internal/node/command"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// vets reports whether a change brings new content for Validate to test.
func (d *Desired) vets(from, to *state) bool {
	return len(d.Validate) > 0 && to.Type == rootfs.File && to.Digest != "" && to.Digest != from.Digest
}

// Vet implements tasks.Vetter.
func (k *kind) Vet(ctx context.Context, op tasks.Op) error {
	want := desiredOf(op.Want)
	if want == nil || k.host.Offline || !want.vets(stateOf(op.From), stateOf(op.To)) {
		return nil
	}
	return k.fs.WithStaged(ctx, writeOf(op, stateOf(op.To)), func(staged string) error {
		args := make([]string, len(want.Validate))
		for i, arg := range want.Validate {
			args[i] = strings.ReplaceAll(arg, "{}", staged)
		}
		if err := runFor(ctx, want, stateOf(op.To), args); err != nil {
			return fmt.Errorf("validate did not accept the new content: %w", err)
		}
		return nil
	})
}

// owed returns the declaration whose commands a payment is for.
func owed(payment tasks.Payment) *Desired {
	return cmp.Or(desiredOf(payment.Want), desiredOf(payment.Former), &Desired{})
}

// Foresee implements tasks.Payer.
func (*kind) Foresee(payment tasks.Payment) tasks.Forecast {
	switch {
	case len(owed(payment).OnChange) == 0:
		return tasks.Forecast{}
	case payment.Offline:
		return tasks.Forecast{Action: tasks.Ran, Skip: "onChange is not run under --root"}
	}
	return tasks.Forecast{Action: tasks.Ran}
}

// Pay implements tasks.Payer.
func (*kind) Pay(ctx context.Context, payment tasks.Payment, _ tasks.Action) error {
	want := owed(payment)
	for _, args := range want.OnChange {
		if err := runFor(ctx, want, cmp.Or(stateOf(payment.Goal), stateOf(payment.Observed), &state{}), args); err != nil {
			return fmt.Errorf("onChange: %w", err)
		}
		crash.Point("onChange command run")
	}
	return nil
}

// runFor withholds what a command says of a secret file: a parser quotes the line that it rejects.
func runFor(ctx context.Context, want *Desired, file *state, args []string) error {
	err := command.Run(ctx, command.DefaultTimeout, args)
	if failure, ok := errors.AsType[*tasks.OutputError](err); ok && failure.Output != "" && cmp.Or(want.Secrecy, file.secrecy()) == tasks.Secret {
		failure.Output = "(the output is withheld because the file is secret; `secret: false` shows it)"
	}
	return err
}
