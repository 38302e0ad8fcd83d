// Package lyftvpc is the model of the config of Lyft's ipvlan VPC CNI.
package lyftvpc

import (
	"encoding/json"
	"slices"

	"nodectl/internal/config/network/cni"
	"nodectl/internal/config/spec"
)

const (
	network    = "cni-ipvlan-vpc-k8s"
	cniVersion = "0.3.1"
	// ConfigPath is where the config goes.
	ConfigPath = cni.ConfigDir + "/10-" + network + ".conflist"
)

// conflist and plugin keep their keys in alphabetical order, so that the
// bytes are those that kops wrote and taking over a node changes nothing.
type conflist struct {
	CNIVersion string   `json:"cniVersion"`
	Name       string   `json:"name"`
	Plugins    []plugin `json:"plugins"`
}

type plugin struct {
	CNIVersion         string            `json:"cniVersion"`
	ContainerInterface string            `json:"containerInterface,omitempty"`
	HostInterface      string            `json:"hostInterface,omitempty"`
	InterfaceIndex     int               `json:"interfaceIndex,omitempty"`
	IPMasq             bool              `json:"ipMasq,omitempty"`
	Mode               string            `json:"mode,omitempty"`
	SecGroupIDs        []string          `json:"secGroupIds,omitempty"`
	SkipDeallocation   bool              `json:"skipDeallocation,omitempty"`
	SubnetTags         map[string]string `json:"subnetTags,omitempty"`
	Type               string            `json:"type"`
}

// Config returns the config that gives pods addresses in the given security groups.
func Config(c *spec.Cluster, groupIDs []string) (spec.File, error) {
	at := c.Networking.At
	tags := c.Networking.LyftVPC.SubnetTags
	switch {
	case len(tags) > 0:
	case !c.AtLeast(18):
		tags = map[string]string{"Type": "pod"}
	case c.Name == "":
		return spec.File{}, at.Errorf("lyftvpc finds subnets by the cluster's name; set cluster.name, or subnetTags")
	default:
		tags = map[string]string{"KubernetesCluster": c.Name}
	}
	text, err := json.Marshal(conflist{CNIVersion: cniVersion, Name: network, Plugins: []plugin{
		{
			CNIVersion: cniVersion, Type: network + "-ipam",
			InterfaceIndex:   1, // The boot interface is left alone.
			SkipDeallocation: true,
			SubnetTags:       tags,
			SecGroupIDs:      slices.Compact(slices.Sorted(slices.Values(groupIDs))),
		},
		{CNIVersion: cniVersion, Type: network + "-ipvlan", Mode: "l2"},
		{CNIVersion: cniVersion, Type: network + "-unnumbered-ptp", HostInterface: "eth0", ContainerInterface: "veth0", IPMasq: true},
	}})
	return spec.File{
		Entry:    spec.Entry{At: at},
		Triggers: spec.Triggers{Before: []string{cni.Kubelet}},
		Path:     ConfigPath,
		Content:  new(string(text)),
		Mode:     new(spec.Mode(0o644)),
	}, err
}

// GroupIDs returns the security groups in a config, or none if it is not one.
func GroupIDs(config []byte) []string {
	var parsed conflist
	if json.Unmarshal(config, &parsed) != nil || len(parsed.Plugins) == 0 {
		return nil
	}
	return parsed.Plugins[0].SecGroupIDs
}
