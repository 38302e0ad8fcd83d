package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/accounts"
	"nodectl/internal/node/command"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

type kind struct {
	tasks.Codec[*Desired, *state]
	host *host.Host
	fs   *rootfs.FS
	// unstarted has the IDs of the tasks that failed before their command began, and so have nothing to take back.
	unstarted sync.Map
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, fs *rootfs.FS) tasks.Kind { return &kind{host: h, fs: fs} }

func (*kind) Name() string { return "command" }

func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		now := &state{Made: slices.Clone(stateOf(subject.Past.Last()).Made)}
		observations[i].State = now
		want, declared := cmp.Or(subject.Want, subject.Former).(*Desired)
		if !declared {
			continue
		}
		now.Job = want.job(k.host.Content)
		for n := range now.Made {
			// The undo may have been added or corrected since the command ran.
			if now.Made[n].Work == now.Job.Work {
				now.Made[n] = now.Job
			}
		}
		now.why, observations[i].Err = k.pending(ctx, want)
		now.Done = now.why == ""
	}
	return observations
}

// pending asks the guard. It says why the work is not done, or returns nothing if it is.
func (k *kind) pending(ctx context.Context, d *Desired) (why string, err error) {
	if d.Creates != "" {
		seen := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: d.Creates, Shallow: true}})[0]
		if why = d.Creates + " does not exist"; seen.Exists() || seen.Err != nil {
			return "", seen.Err
		}
	}
	if len(d.Unless) == 0 || k.host.Offline {
		return cmp.Or(why, offline), nil
	}
	err = k.run(ctx, d, d.Unless)
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return "", nil
	case exited, errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, rootfs.ErrUnknownOwner):
		// An earlier task may yet bring the program or the user.
		return "unless: " + err.Error(), nil
	}
	return "", fmt.Errorf("unless: %w", err)
}

func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		errs[i] = k.apply(ctx, op)
	}
	// Nothing tells where a command has written.
	unix.Sync()
	return errs
}

func (k *kind) apply(ctx context.Context, op tasks.Op) error {
	from, to := stateOf(op.From), stateOf(op.To)
	for _, j := range slices.Backward(from.Made.without(to.Made)) {
		if err := k.undo(ctx, op, j); err != nil {
			return fmt.Errorf("undo: %w", err)
		}
	}
	due := to.Made.without(from.Made)
	if to.Done && !from.Done && !due.has(to.Job) {
		due = append(due, to.Job)
	}
	for _, j := range due {
		if err := k.do(ctx, op, j); err != nil {
			return err
		}
	}
	return nil
}

func (k *kind) declarationOf(ctx context.Context, j job) (*Desired, error) {
	var d Desired
	data, err := k.host.Content.Read(ctx, j.Declaration, 64<<20)
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	return &d, err
}

// do asks the guard first, since an interrupted run may have done the work.
func (k *kind) do(ctx context.Context, op tasks.Op, j job) error {
	d, err := k.declarationOf(ctx, j)
	if err != nil {
		return err
	}
	if why, err := k.pending(ctx, d); why == "" {
		noteRun(ctx, op, j)
		return err
	}
	if err := k.canStart(ctx, d); err != nil {
		k.unstarted.Store(op.ID, true)
		return err
	}
	k.unstarted.Delete(op.ID)
	noteRun(ctx, op, j)
	if err := k.run(ctx, d, d.Run); err != nil {
		return err
	}
	crash.Point("command run")
	why, err := k.pending(ctx, d)
	if why != "" {
		return fmt.Errorf("it succeeded, but its guard still fails (%s), so every run would repeat it; correct the guard", why)
	}
	return err
}

func noteRun(ctx context.Context, op tasks.Op, j job) {
	if !j.HasUndo {
		effect.NoteLasting(ctx, string(op.ID), "it ran, and has no `undo`")
	} else if !stateOf(op.To).Made.has(j) {
		effect.NoteLasting(ctx, string(op.ID), "it ran again for something that was there before nodectl, so its `undo` is not run")
	}
}

// canStart finds the user and both programs. A guard that cannot start says nothing on whether the work is done.
func (k *kind) canStart(ctx context.Context, d *Desired) error {
	find := func(program string) error {
		if strings.Contains(program, "/") && !path.IsAbs(program) {
			program = path.Join("/", d.Dir, program)
		}
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("cannot run %s: %w", program, errors.Unwrap(err))
		}
		return nil
	}
	if len(d.Unless) > 0 {
		if err := find(d.Unless[0]); err != nil {
			return fmt.Errorf("unless: %w; correct it, or use `creates` if the command itself brings that program", err)
		}
	}
	if d.User != "" {
		if err := k.become(ctx, d.User, &command.Options{}); err != nil {
			return err
		}
	}
	return find(d.Run[0])
}

func (k *kind) undo(ctx context.Context, op tasks.Op, j job) error {
	note := func(reason string) { effect.NoteLasting(ctx, string(op.ID), reason) }
	d, err := k.declarationOf(ctx, j)
	switch _, unstarted := k.unstarted.Load(op.ID); {
	case err != nil, op.Unfinished && unstarted:
		return err
	case !j.HasUndo:
		note("it ran, and has no `undo`")
		return nil
	case op.Unfinished && len(d.Unless) > 0:
		// The guard may have failed only because a service was down, and the command because its work existed.
		note("it did not finish, so its `undo` was not run")
		return nil
	}
	why, err := k.pending(ctx, d)
	if why == "" && err == nil {
		return k.run(ctx, d, d.Undo)
	}
	if op.Unfinished || len(d.Unless) > 0 {
		note("its guard finds nothing (" + why + "), so its `undo` was not run")
	}
	return err
}

// run keeps the values of the environment out of the output.
func (k *kind) run(ctx context.Context, d *Desired, args []string) error {
	options := command.Options{Timeout: d.Timeout, Dir: d.Dir}
	if d.User != "" {
		if err := k.become(ctx, d.User, &options); err != nil {
			return err
		}
	}
	options.Env = append(options.Env, d.Env...)
	err := options.Run(ctx, args...)
	if failure, ok := errors.AsType[*tasks.OutputError](err); ok {
		const shortestSecret = 6
		for _, pair := range d.Env {
			if _, value, _ := strings.Cut(pair, "="); len(value) >= shortestSecret {
				failure.Output = strings.ReplaceAll(failure.Output, value, "[secret]")
			}
		}
	}
	return err
}

// become gives a command a user's IDs, groups and home.
func (k *kind) become(ctx context.Context, name string, options *command.Options) error {
	db, err := accounts.Read(ctx, k.host, k.fs)
	if err != nil {
		return err
	}
	user, err := db.Lookup(ctx, &db.Passwd, name)
	if user == nil {
		return cmp.Or(err, fmt.Errorf("user %q %w", name, rootfs.ErrUnknownOwner))
	}
	name = user[accounts.Name]
	options.Env = []string{"HOME=" + user.Get(accounts.Home), "USER=" + name, "LOGNAME=" + name}
	if int(user.Number(accounts.ID)) == os.Geteuid() {
		return nil
	}
	options.User = &syscall.Credential{Uid: user.Number(accounts.ID), Gid: user.Number(accounts.PrimaryGID)}
	for _, group := range db.Group.Rows() {
		if slices.Contains(group.List(accounts.Members), name) {
			options.User.Groups = append(options.User.Groups, group.Number(accounts.ID))
		}
	}
	return nil
}
