package systemd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
)

// PresetFile sorts before the distribution's preset files, so its lines win.
// On its first boot an image enables and disables units as the presets say.
const PresetFile = "/etc/systemd/system-preset/00-nodectl.preset"

const (
	presetHeader = "# Written by nodectl, so that the first boot keeps these units as the spec has them.\n"
	// unitsHeader is followed by a line for each unit. The lines above it are derived from those.
	unitsHeader = "# Units:\n"
)

// Preset is what PresetFile says of a unit.
type Preset string

// The presets.
const (
	NoPreset      Preset = ""
	PresetEnable  Preset = "enable"
	PresetDisable Preset = "disable"
)

// Presets are by the name of their unit.
type Presets map[string]Preset

// Presets reads PresetFile, which need not exist.
func (m *Manager) Presets() (Presets, error) {
	text, err := m.fs.ReadFile(PresetFile)
	if err != nil && !isMissing(err) {
		return nil, err
	}
	presets := Presets{}
	_, units, _ := strings.Cut(string(text), unitsHeader)
	for line := range strings.Lines(units) {
		if words := strings.Fields(line); len(words) == 2 && ValidName(words[1]) {
			presets[words[1]] = Preset(words[0])
		}
	}
	return presets, nil
}

// SetPresets changes some lines of PresetFile durably, and removes the file with its last line.
// It is not safe for concurrent use.
func (m *Manager) SetPresets(ctx context.Context, changes Presets) error {
	if len(changes) == 0 {
		return nil
	}
	presets, err := m.Presets()
	if err != nil {
		return err
	}
	maps.Copy(presets, changes)
	maps.DeleteFunc(presets, func(_ string, preset Preset) bool { return preset == NoPreset })
	if len(presets) > 0 {
		return m.writePresets(ctx, presets)
	}
	// The file may be gone already, where a crash came before the removal of its folder.
	if err := m.fs.Apply(ctx, []rootfs.Write{{Path: PresetFile, Amends: true}})[0]; err != nil {
		return err
	}
	if err := errors.Join(m.fs.Apply(ctx, m.folderRemoval(path.Dir(PresetFile)))...); !errors.Is(err, rootfs.ErrNotEmpty) {
		return err
	}
	return nil
}

func (m *Manager) writePresets(ctx context.Context, presets Presets) error {
	templates, err := m.templateLines(presets)
	if err != nil {
		return err
	}
	var text strings.Builder
	text.WriteString(presetHeader + templates + unitsHeader)
	for _, unit := range slices.Sorted(maps.Keys(presets)) {
		fmt.Fprintf(&text, "%s %s\n", presets[unit], unit)
	}
	file := rootfs.Entry{Type: rootfs.File, Mode: 0o644, Digest: m.host.Content.Add([]byte(text.String()))}
	file.UID, file.GID = rootfs.Self()
	return m.fs.Apply(ctx, []rootfs.Write{{Path: PresetFile, To: file, Amends: true}})[0]
}

// templateLines says the same for templates as presets does for their instances.
// The first boot goes through unit files, so it never sees a line for an instance.
func (m *Manager) templateLines(presets Presets) (string, error) {
	instances := map[string][]string{}
	for _, unit := range slices.Sorted(maps.Keys(presets)) {
		if template := TemplateOf(unit); template != "" {
			instances[template] = append(instances[template], unit)
		}
	}
	if len(instances) == 0 {
		return "", nil
	}
	catalog, err := m.Catalog()
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	for _, template := range slices.Sorted(maps.Keys(instances)) {
		u, err := catalog.Unit(template, nil)
		if err != nil {
			return "", err
		}
		var enabled []string
		for _, unit := range instances[template] {
			if presets[unit] == PresetEnable {
				enabled = append(enabled, split(unit).instance)
			}
		}
		// A line with instances hides the distribution's line, which enables the default instance.
		byDefault := u.enabledAs()
		keepsDefault := byDefault != template && presets[byDefault] == NoPreset && presets[template] != PresetDisable
		switch {
		case len(enabled) > 0 && keepsDefault && len(catalog.links.byName[byDefault]) > 0:
			fmt.Fprintf(&lines, "enable %s %s %s\n", template, split(byDefault).instance, strings.Join(enabled, " "))
		case len(enabled) > 0:
			fmt.Fprintf(&lines, "enable %s %s\n", template, strings.Join(enabled, " "))
		case presets[byDefault] == PresetDisable:
			fmt.Fprintf(&lines, "disable %s\n", template)
		}
	}
	return lines.String(), nil
}
