// Package cilium is the model of what Cilium needs on a node before its agent starts.
package cilium

import (
	"cmp"

	"nodectl/internal/config/network/cni"
	"nodectl/internal/config/spec"
)

// DefaultVersion is what kops assumed when it last filled in this field for a node.
const DefaultVersion = "v1.10.0"

// Mounts returns the filesystems that keep Cilium's programs and maps alive while its agent restarts.
// They are declared whether or not they are mounted already, or the next run would release them.
func Mounts(at spec.Position) []spec.Mount {
	mount := func(path, fsType, source string) spec.Mount {
		return spec.Mount{
			Entry:    spec.Entry{At: at},
			Triggers: spec.Triggers{Before: []string{cni.Kubelet}},
			Path:     path, Type: fsType, Source: source,
		}
	}
	return []spec.Mount{mount("/sys/fs/bpf", "bpf", "bpffs"), mount("/run/cilium/cgroupv2", "cgroup2", "cgroup2")}
}

// Image returns the agent's image, which a warm node pulls ahead of its first pod.
func Image(n *spec.Networking) spec.Named {
	return spec.Named{At: n.At, Name: "quay.io/cilium/cilium:" + cmp.Or(n.Cilium.Version, DefaultVersion)}
}
