package mount

import (
	"context"
	"path"

	"nodectl/internal/node/systemd"
)

// observePreset notes which of the task's units nodectl's preset file enables.
func (k *kind) observePreset(s *state) error {
	presets, err := k.systemd.Presets()
	switch {
	case presets[s.Unit] == systemd.PresetEnable:
		s.Preset = s.Unit
	case presets[s.automountUnit()] == systemd.PresetEnable && !s.seen.othersAutomount:
		s.Preset = s.automountUnit()
	}
	return err
}

// choosePreset keeps an image's first boot from disabling the mount. A preset is
// added only under --root, together with the links. One that exists is always kept true.
func (c *comparison) choosePreset() {
	if earlier := stateOf(c.Past.Earlier()); earlier != nil {
		// A run of an older version may have had none.
		c.to.Preset = earlier.Preset
		return
	}
	enables := len(c.to.Links.Without(c.now.Links)) > 0
	hadOne := c.last != nil && c.last.Preset != ""
	if c.now.Preset == "" && (!c.Offline || !enables && !hadOne) {
		return
	}
	c.to.Preset = ""
	if links := c.now.seen.links; len(links) > 0 {
		c.to.Preset = path.Base(links[0].Path)
	}
}

func (k *kind) writePreset(ctx context.Context, j job) error {
	if j.from.Preset == j.to.Preset {
		return nil
	}
	changes := systemd.Presets{j.from.Preset: systemd.NoPreset, j.to.Preset: systemd.PresetEnable}
	delete(changes, "")
	return k.systemd.SetPresets(ctx, changes)
}
