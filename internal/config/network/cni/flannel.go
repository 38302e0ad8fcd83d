package cni

import "nodectl/internal/config/spec"

const offloadUnit = `[Unit]
Description=Disable TX checksum offload on flannel.1
After=sys-devices-virtual-net-flannel.1.device

[Install]
WantedBy=sys-devices-virtual-net-flannel.1.device

[Service]
Type=oneshot
ExecStart=/sbin/ethtool -K flannel.1 tx-checksum-ip-generic off
`

// Services returns the unit that turns checksum offload off where flannel uses
// vxlan, on which some kernels get the checksums of translated packets wrong.
func Services(n *spec.Networking) []spec.Service {
	if n.Canal == nil && (n.Flannel == nil || n.Flannel.Backend != "vxlan") {
		return nil
	}
	return []spec.Service{{
		Entry: spec.Entry{At: n.At},
		Name:  "flannel-tx-checksum-offload-disable.service",
		Unit:  new(offloadUnit),
		// The unit would fail if it started before the device exists.
		State:   "triggered",
		Enabled: new(true),
	}}
}
