package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// job is one operation.
type job struct {
	path     string
	from, to *state
	// want is nil in a release and in an undo.
	want *Desired
}

// Apply unmounts what is to go, writes the units, reloads systemd once and alone, and mounts.
func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	each := func(step func(context.Context, job) error) {
		for i, op := range ops {
			if errs[i] == nil {
				want, _ := op.Want.(*Desired)
				errs[i] = step(ctx, job{path: op.ID.Name(), from: stateOf(op.From), to: stateOf(op.To), want: want})
			}
		}
	}
	if k.host.Offline {
		each(k.writeUnit)
		return errs
	}
	each(k.clear)
	crash.Point("unmounted")
	each(k.writeUnit)
	crash.Point("mount units written")
	// This is also how systemd is sure to know of an unmount before it is asked to mount.
	reloaded := k.systemd.DaemonReload(ctx)
	each(func(context.Context, job) error { return reloaded })
	each(k.mount)
	return errs
}

// clear unmounts the filesystem of From, if To has another or none.
func (k *kind) clear(ctx context.Context, j job) error {
	live, err := look(j.path)
	switch {
	case err != nil || !live.mounted() || live.is(j.to.filesystem, j.path):
		return err
	case !live.is(j.from.filesystem, j.path) || live.Type == bpf && holdsPins(j.path):
		if j.to.mounted() {
			return fmt.Errorf("%s is mounted there, and is not nodectl's to unmount", live)
		}
		return nil
	}
	if err := privateNamespace(); err != nil {
		return err
	}
	if err = unmount(j.path); errors.Is(err, errBusy) {
		return k.evictAndUnmount(ctx, j)
	}
	return err
}

func (k *kind) writeUnit(ctx context.Context, j job) error {
	if j.from.File.Exists() || j.to.File.Exists() {
		if err := k.fs.Apply(ctx, []rootfs.Write{{Path: unitFile(j.to.Unit), To: j.to.File}})[0]; err != nil {
			return err
		}
	}
	return k.systemd.Relink(ctx, j.from.Links, j.to.Links)
}

func (k *kind) mount(ctx context.Context, j job) error {
	live, err := look(j.path)
	if err != nil {
		return err
	}
	if !j.to.mounted() {
		// A mount that failed leaves its unit listed.
		return k.systemd.ResetFailed(ctx, j.to.Unit)
	}
	began, fresh := time.Now(), !live.mounted()
	if fresh {
		live, err = k.attach(ctx, j)
		crash.Point("mounted")
	}
	if err == nil {
		err = k.adjust(ctx, j, live, fresh)
	}
	if j.want != nil && j.want.holdsSecret() {
		// A log line may quote the options.
		return err
	}
	return k.systemd.WithLog(ctx, err, j.to.Unit, began)
}

// attach mounts where nothing is mounted.
func (k *kind) attach(ctx context.Context, j job) (live filesystem, err error) {
	if err := privateNamespace(); err != nil {
		return live, err
	}
	if j.to.Unit == bpfService {
		flags, data := splitOptions(j.options())
		if err = os.MkdirAll(j.path, 0o755); err == nil {
			err = unix.Mount(bpf, j.path, bpf, flags, data)
		}
		if err != nil {
			return live, fmt.Errorf("cannot mount it: %w", err)
		}
	} else if err := k.systemd.Start(ctx, j.to.Unit); err != nil {
		return live, err
	}
	if live, err = look(j.path); err == nil && (!live.mounted() || !live.hasType(j.to.Type)) {
		err = fmt.Errorf("%s has started, but no %s is mounted there", j.to.Unit, j.to.Type)
	}
	return live, err
}

// options returns those that To is to have, for when no unit applies them.
func (j job) options() []string {
	switch {
	case j.to.Options != "":
		return strings.Split(j.to.Options, ",")
	case j.want != nil:
		return j.want.Options
	}
	return j.to.Flags
}

// adjust gives a mounted filesystem the options of To.
func (k *kind) adjust(ctx context.Context, j job, live filesystem, fresh bool) error {
	asked := j.to.Options == ""
	switch {
	case asked && (fresh || !j.from.mounted()) && live.hasFlags(j.to.Flags):
		return nil
	case !asked && (fresh || live.Options == j.to.Options || j.from.Options == j.to.Options):
		return nil
	}
	err := privateNamespace()
	switch {
	case err != nil:
	case asked && j.to.File.Exists() && j.to.Unit != bpfService:
		err = k.systemd.Reload(ctx, j.to.Unit)
	default:
		err = remount(j.path, live, j.options())
	}
	if err == nil {
		live, err = look(j.path)
	}
	if err == nil && !live.hasFlags(j.to.Flags) {
		err = errors.New("it did not take all of " + strings.Join(j.to.Flags, ","))
	}
	return err
}
