package mount

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// options returns those that To is to have.
func (j job) options() []string {
	switch {
	case j.to.isObserved():
		return splitOptions(j.to.Options)
	case j.want != nil:
		return j.want.options()
	}
	return j.to.Flags
}

// adjustOptions gives a mounted filesystem the options of To, and reads them back.
func (k *kind) adjustOptions(ctx context.Context, j job, live filesystem, fresh bool) error {
	if j.to.isObserved() {
		if fresh || live.Options == j.to.Options || j.from.Options == j.to.Options {
			return nil
		}
		return k.restoreOptions(j, live)
	}
	if (fresh || !j.from.mounted()) && live.hasFlags(j.to.Flags) {
		return nil
	}
	after, err := k.applyOptions(ctx, j, live)
	if err != nil {
		return err
	}
	// From has the options before the change, also in a resumed run. The kernel accepts many options in a remount and ignores them.
	if names := unchangedOptions(j.to.Changed, j.options(), splitOptions(j.from.Options), splitOptions(after.Options)); len(names) > 0 {
		k.host.Diagnostics.Warn(fmt.Sprintf("mount:%s: a remount did not change %s, which takes effect when it is next mounted; the kernel shows %s",
			j.path, strings.Join(names, ", "), after.Options))
	}
	return nil
}

// restoreOptions goes back to options that the kernel showed earlier.
func (k *kind) restoreOptions(j job, live filesystem) error {
	after, err := remount(j.path, live, j.options())
	if err == nil && after.Options != j.to.Options {
		k.host.Diagnostics.Warn(fmt.Sprintf("mount:%s: a remount could not bring back the options %s; it has %s until it is next mounted",
			j.path, j.to.Options, after.Options))
	}
	return err
}

// applyOptions remounts with the options that are asked for, and makes sure of the flags.
func (k *kind) applyOptions(ctx context.Context, j job, live filesystem) (filesystem, error) {
	err := privateNamespace()
	switch {
	case err != nil:
	case live.Type == overlay && j.to.Type != bind:
		// Only its flags can change, and newer kernels refuse a remount that repeats its other options.
	case j.to.File.Exists() && j.to.Unit != bpfService:
		if err = k.systemd.Reload(ctx, j.to.Unit); err == nil {
			live, err = mountedAt(j.path)
		}
	default:
		live, err = remount(j.path, live, j.options())
	}
	// A remount keeps some flags that it is not told about, such as noatime.
	dropped := slices.DeleteFunc(live.restrictions(), func(flag string) bool {
		return !slices.Contains(j.to.Changed, flag) || slices.Contains(j.to.Flags, flag)
	})
	if err != nil || live.hasFlags(j.to.Flags) && len(dropped) == 0 {
		return live, err
	}
	live, err = remount(j.path, live, withFlags(live, j.to.Flags, dropped))
	if err == nil && !live.hasFlags(j.to.Flags) {
		err = fmt.Errorf("it did not take all of %s; the kernel shows %s", strings.Join(j.to.Flags, ","), live.Options)
	}
	return live, err
}

// withFlags returns the options of a mounted filesystem with some flags added and some dropped.
func withFlags(live filesystem, added, dropped []string) []string {
	options := slices.DeleteFunc(splitOptions(live.Options), func(option string) bool {
		return option == "relatime" || slices.Contains(dropped, option)
	})
	if options = append(options, added...); !slices.Contains(flagsAskedBy(options), "noatime") {
		options = append(options, "relatime")
	}
	return options
}

// remount changes options without a unit, and returns what the kernel then shows.
// It changes only this mount's flags if it can, since a bind mount may share the filesystem.
func remount(path string, live filesystem, options []string) (filesystem, error) {
	if err := privateNamespace(); err != nil {
		return live, err
	}
	flags, data := syscallArguments(options)
	_, liveData := syscallArguments(splitOptions(live.Options))
	mounts, err := readTable(path)
	if err != nil || len(mounts) == 0 {
		return live, err
	}
	top := mounts[len(mounts)-1]
	mustBecomeWritable := strings.HasPrefix(top.VFSOptions+",", "ro,") && flags&unix.MS_RDONLY == 0
	if top.Root == "/" && (data != liveData || mustBecomeWritable) {
		err = unix.Mount("", path, "", unix.MS_REMOUNT|flags, data)
	} else {
		err = unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_BIND|flags, "")
	}
	if err != nil {
		return live, fmt.Errorf("cannot change its options: %w", err)
	}
	return mountedAt(path)
}
