package mount

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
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
				errs[i] = step(effect.ForTask(ctx, string(op.ID)), job{path: op.ID.Name(), from: stateOf(op.From), to: stateOf(op.To), want: want})
			}
		}
	}
	if k.host.Offline {
		each(k.writeUnits)
		return errs
	}
	each(k.unmountOld)
	each(k.disarm)
	crash.Point("unmounted")
	each(k.writeUnits)
	crash.Point("mount units written")
	// The reload also makes sure that systemd knows of an unmount before it is asked to mount.
	reloaded := k.systemd.DaemonReload(ctx)
	each(func(context.Context, job) error { return reloaded })
	each(k.arm)
	each(k.mount)
	return errs
}

// unmountOld unmounts the filesystem of From, if To has another or none.
func (k *kind) unmountOld(ctx context.Context, j job) error {
	live, err := mountedAt(j.path)
	if err != nil || !live.mounted() {
		return err
	}
	if stays, err := k.staysMounted(j, live); err != nil || stays {
		return err
	}
	ours := live.is(j.from.filesystem, j.path) || live.is(j.from.OnDemand, j.path)
	if !ours || live.Type == bpf && holdsPins(j.path) {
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

// staysMounted reports whether what is mounted is the filesystem of To.
func (k *kind) staysMounted(j job, live filesystem) (bool, error) {
	if !j.from.mounted() || !j.from.Opaque && !j.to.Opaque {
		return live.is(j.to.filesystem, j.path) || !j.from.mounted() && live.is(j.to.OnDemand, j.path), nil
	}
	// The kernel's list may not tell the two apart. The unit does, since it is written only after the unmount.
	unit, err := k.fs.Observe(unitFile(j.to.Unit))
	return unit.Same(j.to.File) && !unit.Same(j.from.File) && live.is(j.to.filesystem, j.path), err
}

// disarm removes an automount point that is to go or to get new settings.
func (k *kind) disarm(ctx context.Context, j job) error {
	hadOne := j.from.Armed || j.from.Automount.Exists()
	staysAsItIs := j.to.Armed && (!j.to.Automount.Exists() || j.to.Automount.Same(j.from.Automount))
	if !hadOne || staysAsItIs {
		return nil
	}
	mounts, err := readTable(j.path)
	// Stopping the unit would also detach a filesystem above it, even one in use.
	if err != nil || !mounts.isArmed(j.path) || mounts.at(j.path).mounted() {
		return err
	}
	return k.systemd.Stop(ctx, j.to.automountUnit())
}

func (k *kind) writeUnits(ctx context.Context, j job) error {
	var writes []rootfs.Write
	if j.from.File.Exists() || j.to.File.Exists() {
		writes = append(writes, rootfs.Write{Path: unitFile(j.to.Unit), To: j.to.File})
	}
	if !j.from.Automount.Same(j.to.Automount) {
		writes = append(writes, rootfs.Write{Path: unitFile(j.to.automountUnit()), To: j.to.Automount})
	}
	if err := errors.Join(k.fs.Apply(ctx, writes)...); err != nil {
		return err
	}
	if err := k.systemd.Relink(ctx, j.from.Links, j.to.Links); err != nil {
		return err
	}
	return k.writePreset(ctx, j)
}

// arm sets up the automount point of To, where nothing is mounted.
func (k *kind) arm(ctx context.Context, j job) error {
	unit := j.to.automountUnit()
	if !j.to.Armed {
		if j.from.Automount.Exists() {
			return k.systemd.ResetFailed(ctx, unit)
		}
		return nil
	}
	mounts, err := readTable(j.path)
	if err != nil || len(mounts) > 0 {
		return err
	}
	began := time.Now()
	if err = k.systemd.Start(ctx, unit); err == nil {
		mounts, err = readTable(j.path)
	}
	if err == nil && !mounts.isArmed(j.path) {
		err = fmt.Errorf("%s has started, but no automount point is there", unit)
	}
	if err != nil && !k.exists("/dev/autofs") {
		err = fmt.Errorf("%w; x-systemd.automount needs /dev/autofs, which this node lacks", err)
	}
	return k.systemd.WithLog(ctx, err, unit, began)
}

func (k *kind) mount(ctx context.Context, j job) error {
	live, err := mountedAt(j.path)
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
		err = k.adjustOptions(ctx, j, live, fresh)
	}
	if j.want != nil && j.want.holdsSecret() {
		// A log line may quote the options.
		return err
	}
	return k.systemd.WithLog(ctx, err, j.to.Unit, began)
}

// attach mounts where nothing is mounted, and returns what the kernel then shows.
func (k *kind) attach(ctx context.Context, j job) (live filesystem, err error) {
	if err := privateNamespace(); err != nil {
		return live, err
	}
	if j.to.Unit == bpfService {
		flags, data := syscallArguments(j.options())
		if err := unix.Mount(bpf, j.path, bpf, flags, data); err != nil {
			return live, fmt.Errorf("cannot mount it: %w", err)
		}
	} else if err := k.systemd.Start(ctx, j.to.Unit); err != nil {
		return live, err
	}
	switch live, err = mountedAt(j.path); {
	case err != nil:
	case !live.mounted():
		err = fmt.Errorf("%s has started, but nothing is mounted there", j.to.Unit)
	case !live.mayBe(j.to.filesystem) || !live.hasSelectors(j.to.filesystem):
		err = fmt.Errorf("%s has started, but %s is mounted there, not %s", j.to.Unit, live, j.to.filesystem)
	}
	return live, err
}
