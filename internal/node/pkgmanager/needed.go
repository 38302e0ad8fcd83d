package pkgmanager

import (
	"maps"
	"slices"
)

// Needed returns those of some candidates for removal that have to stay, each with a package that needs it.
// World has all packages as they will be, the candidates too. With recommended, a recommendation counts as a need.
func Needed(world map[string]Package, candidates []string, recommended bool) map[string]string {
	providers := map[string][]string{}
	for _, p := range world {
		for _, capability := range append([]string{p.Name}, p.Provides...) {
			providers[capability] = append(providers[capability], p.Name)
		}
	}
	going := map[string]bool{}
	for _, name := range candidates {
		going[name] = true
	}
	needed := map[string]string{}
	staying := slices.DeleteFunc(slices.Sorted(maps.Keys(world)), func(name string) bool { return going[name] })
	for ; len(staying) > 0; staying = staying[1:] {
		user := world[staying[0]]
		wishes := user.Needs
		if recommended {
			wishes = slices.Concat(wishes, user.Recommends)
		}
		for _, alternatives := range wishes {
			var able []string
			for _, capability := range alternatives {
				able = append(able, providers[capability]...)
			}
			if slices.ContainsFunc(able, func(name string) bool { return !going[name] }) {
				continue
			}
			// Versions are not compared, so every candidate that might be the right one stays.
			slices.Sort(able)
			for _, name := range slices.Compact(able) {
				going[name], needed[name], staying = false, user.Name, append(staying, name)
			}
		}
	}
	return needed
}
