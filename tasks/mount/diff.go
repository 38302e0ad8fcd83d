package mount

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// comparison works out the change to one mount.
type comparison struct {
	tasks.Situation
	want *Desired
	// found and last are nil for a new task.
	now, found, last *state

	to     state
	change tasks.Change
}

// Diff adopts what is already mounted rightly. It replaces only a filesystem that nodectl mounted.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	c := &comparison{Situation: s, want: d, now: stateOf(s.Observed), found: stateOf(s.Past.Found()), last: stateOf(s.Past.Last())}
	c.to, c.change.Warnings = *c.now, slices.Clone(c.now.seen.warnings)
	c.to.OnDemand = filesystem{}
	if d.settings().OnDemand() {
		c.to.OnDemand = d.filesystem()
	}
	if err := c.chooseUnits(); err != nil {
		return tasks.Change{}, err
	}
	if err := c.diffFilesystem(); err != nil {
		return tasks.Change{}, err
	}
	if c.change.Reason == "" {
		c.change.Reason, c.change.Quiet = c.whyUnitsChange(), true
	}
	if c.change.Reason == "" {
		return tasks.Change{Skipped: c.change.Skipped, Warnings: c.change.Warnings}, nil
	}
	c.change.Action, c.change.To = tasks.Update, &c.to
	if !c.now.mounted() && !c.now.File.Exists() && c.last == nil {
		c.change.Action = tasks.Create
	}
	return c.change, nil
}

// chooseUnits gives the mount units of nodectl's own, unless systemd or fstab has been mounting it without them.
func (c *comparison) chooseUnits() error {
	now, settings := c.now, c.want.settings()
	bySystemd := mountedBySystemd(c.ID.Name())
	if bySystemd && settings.OnDemand() {
		return errors.New("systemd mounts this path at every boot; remove the options that say otherwise")
	}
	hasBeenMounted := bySystemd || now.Unit == bpfService || now.mounted() || c.last != nil && c.last.mounted()
	if now.seen.provided && !now.File.Exists() && hasBeenMounted {
		if bySystemd && len(c.want.Options) > 0 {
			c.warn("systemd mounts this path itself and takes no unit for it, so after a boot the options return only with nodectl's next run")
		}
		return nil
	}
	c.to.File, c.to.Automount, c.to.Links = now.seen.file, now.seen.automount, now.seen.links
	c.keepFoundAutomount()
	c.choosePreset()
	if now.seen.mask != "" && (now.seen.maskedUnit == now.Unit || settings.Automount) {
		return fmt.Errorf("its unit is masked by %s; run `systemctl unmask %s`", now.seen.mask, now.seen.maskedUnit)
	}
	if err := checkWritable(now.Unit, now.File); err != nil || !settings.Automount {
		return err
	}
	return checkWritable(now.automountUnit(), now.Automount)
}

// keepFoundAutomount records an automount unit that the task takes over, and puts it back when the task stops asking for one.
func (c *comparison) keepFoundAutomount() {
	switch {
	case c.found == nil || c.last == nil:
	case !c.want.settings().Automount:
		c.to.Automount, c.to.Links = c.found.Automount, c.to.Links.With(c.found.automountLinks()...)
	case c.now.Automount.Exists() && !c.last.Automount.Exists():
		found := *c.found
		found.Automount, found.Links = c.now.Automount, found.Links.With(c.now.automountLinks()...)
		c.change.Found = &found
	}
}

func checkWritable(unit string, file rootfs.Entry) error {
	if file.Exists() && file.Type != rootfs.File {
		return fmt.Errorf("cannot write its unit: %s is %s; remove it", unitFile(unit), file.Type.Noun())
	}
	return nil
}

func (c *comparison) warn(text string) { c.change.Warnings = append(c.change.Warnings, text) }

// whyUnitsChange returns nothing if the units and their links are right.
func (c *comparison) whyUnitsChange() string {
	now, to := c.now, &c.to
	switch {
	case !now.File.Exists() && to.File.Exists() && to.OnDemand.mounted():
		return "has no unit"
	case !now.File.Exists() && to.File.Exists():
		return "is not mounted at boot"
	case !now.File.Same(to.File) || !now.Automount.Same(to.Automount):
		return "its unit differs"
	case len(to.Links.Without(now.Links)) > 0:
		return "its unit is disabled"
	case now.Links.Without(to.Links).Has(unitFile(path.Join(c.want.target()+".wants", now.Unit))):
		return "is mounted at boot"
	case now.Preset != to.Preset:
		return "its preset differs"
	}
	return ""
}

// shouldMount reports whether a run mounts the filesystem, rather than leave that to whatever asks for it.
func (c *comparison) shouldMount() bool {
	if c.want.settings().Automount {
		return c.want.Needed && !c.now.Armed
	}
	return c.want.Needed || c.now.seen.autostarts
}

// shouldArm reports whether an automount point is to be at the path. One that nodectl did not set up stays.
func (c *comparison) shouldArm() bool {
	if c.want.settings().Automount {
		return c.want.Needed || c.now.seen.autostarts || c.now.Armed
	}
	return c.now.Armed && (c.found == nil || c.found.Armed || c.now.seen.othersAutomount)
}

// diffFilesystem gives the change a reason if anything must be mounted, remounted or unmounted.
func (c *comparison) diffFilesystem() error {
	now := c.now
	switch {
	case c.Offline:
		if settings := c.want.settings(); !settings.NoAuto || settings.Automount || c.want.Needed {
			c.change.Skipped = []tasks.Skip{{Action: tasks.Create, Reason: "mounting needs a running system"}}
		}
		return nil
	case now.seen.matches && !c.rollsBackToUnmounted():
		return c.diffOptions()
	}
	if err := c.checkMountPoint(); err != nil {
		return err
	}
	c.to.filesystem, c.to.Armed = filesystem{}, c.shouldArm()
	if c.shouldMount() {
		c.to.filesystem = c.want.filesystem()
	}
	switch {
	case now.seen.matches:
		c.change.Reason = "was not mounted then"
	case now.mounted():
		c.change.Reason = "is " + now.String()
	case c.to.mounted():
		c.change.Reason = "is not mounted"
	case c.to.Armed && !now.Armed:
		c.change.Reason = "is not mounted on access"
	case now.Armed && !c.to.Armed:
		c.change.Reason = "is mounted on access"
	default:
		return nil
	}
	c.change.Reveals = true
	c.want.allowEviction(c.Situation, now, &c.to, &c.change)
	return now.seen.private
}

// diffOptions is for a filesystem that stays mounted.
func (c *comparison) diffOptions() error {
	now, asked := c.now, c.want.filesystem()
	// systemd cannot change the automount point under a filesystem that is mounted.
	if c.want.settings().Automount && (c.shouldArm() && !now.Armed || !now.Automount.Same(c.to.Automount)) {
		c.warn("it stays mounted as it is; the automount settings take effect at the next boot")
	}
	if now.hasFlags(asked.Flags) && len(now.seen.changed) == 0 {
		return nil
	}
	if asked.Opaque {
		asked.Type, asked.Source, asked.Opaque = now.Type, now.Source, false
	}
	c.to.filesystem, c.to.Changed = asked, now.seen.changed
	c.change.Reason, c.change.Reveals = "options differ", true
	return now.seen.private
}

// rollsBackToUnmounted reports whether a rollback returns to before nodectl mounted what is now only on demand.
func (c *comparison) rollsBackToUnmounted() bool {
	if !c.Rollback || c.shouldMount() || c.now.seen.pinned {
		return false
	}
	earlier := stateOf(c.Past.Earlier())
	return earlier != nil && !earlier.mounted() && c.mountedByNodectl() && c.last.mounted() && !c.last.OnDemand.mounted()
}

// checkMountPoint refuses a path that the filesystem cannot be mounted at.
func (c *comparison) checkMountPoint() error {
	switch now := c.now; {
	case now.seen.matches:
	case !now.mounted() && mountedBySystemd(c.ID.Name()):
		return errors.New("only systemd can mount this path, and it has not; choose another path")
	case now.seen.nearState:
		return errors.New("it would hide nodectl's state folder; mount it before nodectl first runs, or move that with --state-dir")
	case !now.mounted():
	case !c.mountedByNodectl() || !c.specMovedOn():
		return fmt.Errorf("%s is mounted there, not %s, and nodectl did not mount it; unmount it first", now, c.want.filesystem())
	case now.seen.pinned:
		return errors.New("the bpffs that is mounted there holds pinned objects; remove them first")
	}
	return nil
}

func (c *comparison) mountedByNodectl() bool {
	return c.found != nil && !c.found.mounted() && c.last != nil && (!c.last.mounted() || c.now.mayBe(c.last.filesystem))
}

// specMovedOn tells a new spec from a filesystem that someone else has mounted in place of nodectl's.
func (c *comparison) specMovedOn() bool {
	previous, _ := c.Previous.(*Desired)
	// An overlay keeps no data of its own, so one with the wrong layers is safe to replace.
	wrongLayers := c.now.Type == overlay && c.want.Type == overlay
	return previous == nil || previous.filesystem().String() != c.want.filesystem().String() || c.Rollback || wrongLayers
}
