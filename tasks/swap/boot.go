package swap

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/node/fstab"
	"nodectl/internal/node/systemd"
)

// lastVersionWithDeviceSwap is the last systemd in which a device starts its own swap unit when it appears.
const lastVersionWithDeviceSwap = 243

// swapUnit is what the unit folders say of one swap unit.
type swapUnit struct {
	// device is the device or file to swap on. It is empty if the unit is masked.
	device string
	// startedBy are the units that want or require it.
	startedBy []string
}

// waysBack says how swap may return at boot although swap.target is masked. inUse are the areas that are on now.
func (k *kind) waysBack(ctx context.Context, inUse []area) (ways []string) {
	units := k.swapUnits()
	for _, name := range slices.Sorted(maps.Keys(units)) {
		unit := units[name]
		if unit.device == "" {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(unit.startedBy), func(starter string) bool { return starter == "swap.target" })
		if len(others) == 0 && len(unit.startedBy) > 0 && strings.HasPrefix(unit.device, "/dev/") {
			// Under --root the version is not known.
			if version, err := k.systemdVersion(ctx); err == nil && version <= lastVersionWithDeviceSwap {
				others = []string{fmt.Sprintf("systemd %d", version)}
			}
		}
		if len(others) > 0 {
			ways = append(ways, fmt.Sprintf("%s turns the swap on %s on again at boot; add {name: '%s', masked: true} to services", others[0], unit.device, name))
		}
	}
	for _, a := range inUse {
		if !slices.ContainsFunc(slices.Collect(maps.Values(units)), func(unit swapUnit) bool { return k.isArea(unit.device, a) }) {
			ways = append(ways, fmt.Sprintf("the swap on %s comes from neither fstab nor a swap unit; if a service turns it on at boot, disable that service", a.Path))
		}
	}
	return ways
}

// isArea follows symlinks such as those in /dev/disk, as the kernel does before it lists an area.
func (k *kind) isArea(device string, a area) bool {
	place, err := k.fs.Follow(device)
	return device != "" && err == nil && place == filepath.Join(k.host.Root, a.Path)
}

// swapUnits finds the swap units by name, generated ones too. It passes over what it cannot read, as systemd does.
func (k *kind) swapUnits() map[string]swapUnit {
	units, hasFile := map[string]swapUnit{}, map[string]bool{}
	for _, folder := range systemd.SearchPath() {
		for _, name := range k.list(folder) {
			switch suffix := path.Ext(name); suffix {
			case ".swap":
				if !hasFile[name] {
					text, _ := k.fs.ReadFile(folder + "/" + name)
					what := systemd.Parse(string(text)).Value("Swap", "What")
					units[name], hasFile[name] = swapUnit{device: fstab.SourcePath(what), startedBy: units[name].startedBy}, true
				}
			case ".wants", ".requires":
				for _, wanted := range k.list(folder + "/" + name) {
					if unit := units[wanted]; path.Ext(wanted) == ".swap" {
						unit.startedBy = append(unit.startedBy, strings.TrimSuffix(name, suffix))
						units[wanted] = unit
					}
				}
			}
		}
	}
	return units
}

func (k *kind) list(folder string) (names []string) {
	place, err := k.fs.Follow(folder)
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(place)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
