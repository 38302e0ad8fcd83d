// Package cni is the model of what every networking mode needs: its CNI binaries.
package cni

import (
	"path"

	"nodectl/internal/spec"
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
