// Package containerd is the model of the `containerd` section. It expands into the
// folders, mirror files and edit of config.toml that gardener-node-agent would make.
package containerd

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
)

const (
	configFile  = "/etc/containerd/config.toml"
	importsDir  = "/etc/containerd/conf.d"
	mirrorsDir  = "/etc/containerd/certs.d"
	runtimesDir = "/var/bin/containerruntimes"
	cniDir      = "/opt/cni/bin"

	// Version 2 of the file has one plugin for Kubernetes, and version 3 has two.
	criPlugin     = "io.containerd.grpc.v1.cri"
	runtimePlugin = "io.containerd.cri.v1.runtime"
	imagesPlugin  = "io.containerd.cri.v1.images"
)

// present is what the model has to know of the file as it is.
type present struct {
	Version int      `toml:"version"`
	Imports []string `toml:"imports"`
	Plugins map[string]struct {
		CNI struct {
			BinDirs []string `toml:"bin_dirs"`
		} `toml:"cni"`
	} `toml:"plugins"`
}

// Expand replaces the section with plain entries.
func Expand(h *host.Host, files *rootfs.FS, s *spec.Merged) error {
	declared := s.Containerd
	if declared == nil {
		return nil
	}
	s.Containerd = nil
	entry := spec.Entry{At: declared.At}
	for _, dir := range []string{importsDir, mirrorsDir, runtimesDir} {
		if !slices.ContainsFunc(s.Files, func(f spec.File) bool { return f.Path == dir }) {
			s.Files = append(s.Files, spec.File{Entry: entry, Path: dir, Type: "directory"})
		}
	}
	for _, registry := range declared.Registries {
		// containerd reads these at each pull, so they restart nothing.
		s.Files = append(s.Files, spec.File{Entry: spec.Entry{At: registry.At}, Path: path.Join(mirrorsDir, registry.Upstream, "hosts.toml"), Content: new(hostsFile(registry))})
	}
	own := slices.IndexFunc(s.Files, func(f spec.File) bool { return f.Path == configFile && f.Content != nil })
	var text []byte
	var err error
	if own >= 0 {
		text = []byte(*s.Files[own].Content)
	} else {
		h.Diagnostics.MarkVolatile()
		if text, err = files.ReadFile(configFile); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	var merge spec.Object
	if err == nil {
		merge, err = changesTo(text, declared)
	}
	if err == nil && own >= 0 {
		err = mergeInto(&s.Files[own], merge)
	}
	if err != nil {
		return declared.At.Errorf("cannot configure containerd in %s: %w", configFile, err)
	}
	if own < 0 {
		s.Edits = append(s.Edits, spec.Edit{
			Entry: entry, Name: "containerd", Path: configFile, Format: string(textedit.TOML), Merge: merge, Create: true,
			Triggers: spec.Triggers{Restarts: []string{unit}},
		})
	}
	return nil
}

const unit = "containerd.service"

// mergeInto is for a spec that gives the whole file.
func mergeInto(file *spec.File, merge spec.Object) error {
	settings, err := textedit.Settings(textedit.TOML, string(merge))
	text := *file.Content
	for i := 0; i < len(settings) && err == nil; i++ {
		text, err = textedit.Set(text, settings[i].Selector, settings[i].Value, textedit.Hints{})
	}
	if file.Content = &text; !slices.Contains(file.Restarts, unit) {
		file.Restarts = append(file.Restarts, unit)
	}
	return err
}

func hostsFile(registry spec.Registry) string {
	text := "# Written by nodectl.\n"
	if registry.Server != "" {
		text += "server = " + spec.Quote(registry.Server) + "\n"
	}
	for _, mirror := range registry.Hosts {
		if len(mirror.Capabilities) == 0 {
			mirror.Capabilities = []string{"pull", "resolve"}
		}
		text += "\n[host." + spec.Quote(mirror.URL) + "]\n  capabilities = " + list(mirror.Capabilities) + "\n"
		if len(mirror.CACerts) > 0 {
			text += "  ca = " + list(mirror.CACerts) + "\n"
		}
	}
	return text
}

// list reads the same in JSON and in TOML.
func list(items []string) string {
	text, _ := json.Marshal(items) // Strings always encode.
	return string(text)
}

// changesTo returns the keys to merge, under the names that the file's version has for them.
func changesTo(text []byte, declared *spec.Containerd) (spec.Object, error) {
	var now present
	if toml.Unmarshal(text, &now) != nil {
		return "", errors.New("it is not valid TOML, or not containerd's; mend it")
	}
	if _, short := now.Plugins["cri"]; now.Version < 2 && short {
		return "", errors.New("it is of version 1, which containerd has given up; rewrite it as version 2")
	}
	root, runtime, images := table{}, criPlugin, criPlugin
	root.set(json.RawMessage(list(withImports(now.Imports))), "imports")
	if now.Version <= 2 {
		root.set(json.RawMessage("2"), "version")
	} else {
		runtime, images = runtimePlugin, imagesPlugin
	}
	root.set(quoted(mirrorsDir), "plugins", images, "registry", "config_path")
	if len(now.Plugins[runtime].CNI.BinDirs) > 0 {
		root.set(json.RawMessage(list([]string{cniDir})), "plugins", runtime, "cni", "bin_dirs")
	} else {
		root.set(quoted(cniDir), "plugins", runtime, "cni", "bin_dir")
	}
	switch {
	case declared.SandboxImage == "":
	case images == criPlugin:
		root.set(quoted(declared.SandboxImage), "plugins", images, "sandbox_image")
	default:
		root.set(quoted(declared.SandboxImage), "plugins", images, "pinned_images", "sandbox")
	}
	if declared.CgroupDriver != "" {
		isSystemd, _ := json.Marshal(declared.CgroupDriver == "systemd") // A boolean always encodes.
		root.set(isSystemd, "plugins", runtime, "containerd", "runtimes", "runc", "options", "SystemdCgroup")
		// containerd 1 does not fill in a runtime that the file names.
		root.setIfMissing(text, quoted("io.containerd.runc.v2"), "plugins", runtime, "containerd", "runtimes", "runc", "runtime_type")
	}
	for _, plugin := range declared.Plugins {
		keys := append([]string{"plugins"}, plugin.Path...)
		if strings.HasPrefix(strings.Join(plugin.Path, " ")+" ", criPlugin+" containerd runtimes ") {
			keys[1] = runtime
		}
		value := json.RawMessage(cmp.Or(plugin.Values, "{}"))
		if plugin.Op == "remove" {
			value = json.RawMessage("null")
		}
		root.set(value, keys...)
	}
	merged, err := json.Marshal(root)
	return spec.Object(merged), err
}

func withImports(imports []string) []string {
	if pattern := importsDir + "/*.toml"; !slices.Contains(imports, pattern) {
		return append(imports, pattern)
	}
	return imports
}

func quoted(text string) json.RawMessage { return json.RawMessage(spec.Quote(text)) }
