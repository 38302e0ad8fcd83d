package sysctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"nodectl/internal/node/host"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

type kind struct {
	tasks.Codec[*Desired, *state]
	host *host.Host
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host) tasks.Kind { return &kind{host: h} }

func (*kind) Name() string { return "sysctl" }

func (k *kind) Observe(_ context.Context, subjects []tasks.Subject) []tasks.Observation {
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		key, err := ParseKey(subject.ID.Name())
		if err == nil {
			observations[i].State, err = k.read(key)
		}
		observations[i].Err = err
	}
	return observations
}

func (k *kind) read(key Key) (*state, error) {
	if k.host.Offline {
		return &state{Absent: true}, nil
	}
	data, err := os.ReadFile(k.path(key))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		template, ok := key.template()
		return &state{Absent: true, Awaited: ok && k.has(template) && !k.has(Key(filepath.Dir(string(key))))}, nil
	case errors.Is(err, syscall.EISDIR):
		return &state{}, errors.New("it is a group of keys; name one of them")
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0:
		return &state{}, errors.New("it can only be written, so it is an action and not a setting; use a service with `state: once`")
	case err != nil:
		return &state{}, fmt.Errorf("cannot read it: %w", err)
	}
	seen := &state{Value: strings.Join(strings.Fields(string(data)), " "), syntax: key.syntax()}
	if rival, ok := key.rival(); ok && seen.Value == "0" {
		data, err = os.ReadFile(k.path(rival))
		if value := strings.TrimSpace(string(data)); value != "0" {
			seen.Rival = value
		}
	}
	return seen, err
}

func (k *kind) Apply(_ context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		errs[i] = k.apply(op)
		crash.Point("sysctl-written")
	}
	return errs
}

func (k *kind) apply(op tasks.Op) error {
	key, err := ParseKey(op.ID.Name())
	to := op.To.(*state)
	if err != nil || to.Absent || k.host.Offline {
		return err
	}
	seen, err := k.read(key)
	if err != nil || seen.Same(to) {
		return err
	}
	// There is nothing to put back into a key that has gone, and udev sets one that is yet to come.
	if seen.Absent && (op.Want == nil || seen.Awaited) {
		return nil
	}
	if key.lockedAt(seen.Value) {
		if op.Want != nil {
			return fmt.Errorf("cannot set it to %q: %s; take it out of the spec and reboot first", to.Value, locked)
		}
		// Failing here would stop an undo that can put everything else back.
		k.host.Diagnostics.Warn(fmt.Sprintf("%s: %s", op.ID, locked))
		return nil
	}
	// The kernel refuses a 0 for some of these keys, and for the others would leave both at 0.
	if rival, ok := key.rival(); ok && to.Rival != "" {
		if err := k.write(rival, to.Rival); err != nil {
			return fmt.Errorf("cannot set %s back to %q: %w", rival, to.Rival, err)
		}
		return nil
	}
	if err := k.write(key, to.Value); err != nil {
		return fmt.Errorf("cannot set it to %q: %w", to.Value, err)
	}
	// A value that does not read back would be reported as drift on every run.
	if seen, err = k.read(key); err == nil && !seen.Same(to) {
		return fmt.Errorf("the kernel turned %q into %q, which is another value; write that one if it will do", to.Value, seen.Value)
	}
	return err
}

func (k *kind) write(key Key, value string) error {
	file, err := os.OpenFile(k.path(key), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value + "\n")
	return errors.Join(err, file.Close())
}

func (k *kind) has(key Key) bool {
	_, err := os.Stat(k.path(key))
	return err == nil
}

func (k *kind) path(key Key) string { return filepath.Join(k.host.Root, "proc/sys", string(key)) }
