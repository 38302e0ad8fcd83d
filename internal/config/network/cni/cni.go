// Package cni is the model of what every networking mode needs: its CNI binaries.
package cni

import (
	"path"
	"slices"

	"nodectl/internal/config/spec"
)

// Where container runtimes look, on every distribution.
const (
	BinDir    = "/opt/cni/bin"
	ConfigDir = "/etc/cni/net.d"
)

// Kubelet is the unit that a node's networking is in place before.
const Kubelet = "kubelet.service"

// Binaries returns the names of the binaries that a mode needs, and of those it takes if they are there.
func Binaries(mode string) (required, optional []string) {
	bridged := []string{"bridge", "host-local", "loopback"}
	switch mode {
	case "kubenet", "gce", "external", "kopeio":
		return bridged, nil
	case "flannel", "canal":
		return append(bridged, "ptp", "portmap", "flannel"), nil
	case "cni", "kindnet", "weave", "calico", "kuberouter", "amazonvpc", "cilium":
		// The plugin bundle has come without flannel since its version 1.
		return append(bridged, "ptp", "portmap"), []string{"flannel"}
	case "lyftvpc":
		const lyft = "cni-ipvlan-vpc-k8s-"
		return []string{lyft + "ipam", lyft + "ipvlan", lyft + "tool", lyft + "unnumbered-ptp", "loopback"}, nil
	}
	return nil, nil
}

// Declared returns the entry of files that puts a binary in place, or nil.
func Declared(files []spec.File, name string) *spec.File {
	wanted := path.Join(BinDir, name)
	for i := range files {
		if files[i].Path == wanted && files[i].Type != "absent" {
			return &files[i]
		}
	}
	return nil
}

// Adopt orders a mode's binaries that are among files as Install does its own, and returns them.
// The flannel plugin needs that: it is published under names such as flannel-amd64.
func Adopt(files []spec.File, mode string) (adopted []spec.File) {
	for _, name := range slices.Concat(Binaries(mode)) {
		if file := Declared(files, name); file != nil {
			if !slices.Contains(file.Before, Kubelet) {
				file.Before = append(slices.Clip(file.Before), Kubelet)
			}
			adopted = append(adopted, *file)
		}
	}
	return adopted
}

// Install returns the files that put binaries from the assets in place.
func Install(at spec.Position, binaries []string) []spec.File {
	files := make([]spec.File, len(binaries))
	for i, name := range binaries {
		files[i] = spec.File{
			Entry:    spec.Entry{At: at},
			Triggers: spec.Triggers{Before: []string{Kubelet}},
			Path:     path.Join(BinDir, name),
			Asset:    name,
			Mode:     new(spec.Mode(0o755)),
		}
	}
	return files
}
