package module

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/command"
	"nodectl/internal/node/host"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

type kind struct {
	tasks.Codec[*Loaded, *state]
	host   *host.Host
	load   func(ctx context.Context, name string) error
	unload func(name string) error
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host) tasks.Kind { return &kind{host: h, load: modprobe, unload: deleteModule} }

// modprobe leaves loading to the program that knows a module's dependencies, options and compression.
func modprobe(ctx context.Context, name string) error {
	program, err := exec.LookPath("modprobe")
	if err != nil {
		program = "/sbin/modprobe" // where the kernel itself looks, and cron's PATH does not
	}
	return command.Run(ctx, command.DefaultTimeout, []string{program, "--", name})
}

// deleteModule unloads one module. "modprobe -r" would take its dependencies
// too: with br_netfilter the bridge module, and with that every bridge.
func deleteModule(name string) error { return unix.DeleteModule(name, unix.O_NONBLOCK) }

func (*kind) Name() string { return "module" }

func (k *kind) Observe(_ context.Context, subjects []tasks.Subject) []tasks.Observation {
	kernel, observations := newKernel(k.host.Root), make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		seen := &state{}
		name, err := ParseName(subject.ID.Name())
		if err == nil && !k.host.Offline {
			seen.Loaded, err = kernel.has(name)
		}
		if seen.Loaded && subject.Want == nil {
			seen.pinned = kernel.pinned(name)
		}
		if err == nil && subject.Want != nil {
			seen.blacklistedIn = kernel.blacklistedIn(name)
		}
		observations[i] = tasks.Observation{State: seen, Err: err}
	}
	return observations
}

func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	kernel, errs := newKernel(k.host.Root), make([]error, len(ops))
	for i, op := range ops {
		if !k.host.Offline {
			errs[i] = k.apply(ctx, kernel, op)
			crash.Point("module-applied")
		}
	}
	return errs
}

func (k *kind) apply(ctx context.Context, kernel *kernel, op tasks.Op) error {
	name, err := ParseName(op.ID.Name())
	if err != nil {
		return err
	}
	loaded, err := kernel.has(name)
	switch {
	case err != nil || loaded == op.To.(*state).Loaded:
		return err
	case loaded:
		k.unloadIfIdle(kernel, name)
		return nil
	}
	if err := k.load(ctx, name); err != nil {
		return fmt.Errorf("cannot load it: %w", err)
	}
	if loaded, err = kernel.has(name); err == nil && !loaded {
		return errors.New("modprobe succeeded, yet no module of this name is loaded; " +
			"if it is an alias, use the name that `modprobe --resolve-alias` prints, else look for an `install` line in /etc/modprobe.d")
	}
	// The run itself may have written the blacklist since the plan was made.
	if file := kernel.blacklistedIn(name); file != "" && op.Want != nil {
		if planned, _ := op.From.(*state); planned == nil || planned.blacklistedIn == "" {
			k.host.Diagnostics.Warn(fmt.Sprintf("%s: %s", op.ID, notAtBoot(file)))
		}
	}
	return err
}

// unloadIfIdle does not fail: a module left loaded harms nothing, and must not stop an undo.
func (k *kind) unloadIfIdle(kernel *kernel, name string) {
	reason := kernel.pinned(name)
	if reason == "" {
		if err := k.unload(name); err != nil {
			reason = err.Error()
		}
	}
	if reason != "" {
		k.host.Diagnostics.Warn(fmt.Sprintf("module:%s: %s%s", name, staysLoaded, reason))
	}
}
