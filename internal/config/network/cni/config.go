package cni

import (
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
)

// Configs is what a spec expects in ConfigDir. A runtime uses only the first config, by name.
type Configs struct {
	// first is the config meant to be used. It lacks its extension where the mode's own agent writes it.
	first    string
	declared map[string]bool
}

// ExpectedConfigs returns false if the spec does not say which config is meant to be used.
func ExpectedConfigs(mode string, files []spec.File) (Configs, bool) {
	c := Configs{first: agentsConfig(mode), declared: map[string]bool{}}
	for i := range files {
		file := &files[i]
		if file.Path == ConfigDir && len(file.Source) > 0 {
			return Configs{}, false // A tree, whose names are not known here.
		}
		name, inside := strings.CutPrefix(file.Path, ConfigDir+"/")
		if !inside || !isConfig(name) {
			continue
		}
		c.declared[name] = true
		if file.Type != "absent" && (c.first == "" || name < c.first) {
			c.first = name
		}
	}
	return c, c.first != ""
}

// First returns the name of the config that is meant to be used.
func (c Configs) First() string { return c.first }

// Shadowing returns those of the names in ConfigDir that are foreign and sort first.
func (c Configs) Shadowing(present []string) []string {
	return slices.DeleteFunc(slices.Clone(present), func(name string) bool {
		return !isConfig(name) || c.declared[name] || name >= c.first
	})
}

func isConfig(name string) bool {
	return !strings.Contains(name, "/") && slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name))
}

func agentsConfig(mode string) string {
	switch mode {
	case "cilium":
		return "05-cilium"
	case "amazonvpc":
		return "10-aws"
	case "calico", "canal", "flannel", "kindnet", "kuberouter", "weave":
		return "10-" + mode
	}
	return ""
}

// OrderConfigs puts the files in ConfigDir after the binaries: a runtime acts on a config as soon as it appears.
func OrderConfigs(files, binaries []spec.File) {
	for i := range files {
		file := &files[i]
		if !strings.HasPrefix(file.Path, ConfigDir+"/") && (file.Path != ConfigDir || len(file.Source) == 0) {
			continue
		}
		for _, binary := range binaries {
			if id := "file:" + binary.Path; !slices.Contains(file.After, id) {
				file.After = append(slices.Clip(file.After), id)
			}
		}
	}
}
