// Package network expands a spec's cluster into the plain entries that give a node its networking.
//
// All look-ups happen here. The models in its sub-packages are pure.
package network

import (
	"context"
	"errors"
	"fmt"
	"path"

	"nodectl/internal/config/network/cni"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
)

// expansion is the work of one Expand.
type expansion struct {
	host  *host.Host
	fs    *rootfs.FS
	fetch *fetch.Fetcher
	spec  *spec.Merged
}

// Expand looks up what the models need, and adds their entries to s. It takes
// out of s.Cluster what they replace, so that a second call adds nothing.
func Expand(ctx context.Context, h *host.Host, fetcher *fetch.Fetcher, s *spec.Merged) error {
	x := &expansion{host: h, fs: rootfs.New(h), fetch: fetcher, spec: s}
	mode := s.Cluster.Mode()
	binaries, err := x.findBinaries(ctx, mode)
	switch mode {
	case "cilium":
		err = errors.Join(err, x.addCilium(ctx))
	case "lyftvpc":
		err = errors.Join(err, x.addLyftVPC(ctx))
	}
	if err != nil {
		return err
	}
	if mode != "" {
		files := cni.Install(s.Cluster.Networking.At, binaries)
		cni.OrderConfigs(s.Files, append(cni.Adopt(s.Files, mode), files...))
		s.Files = append(s.Files, files...)
		s.Services = append(s.Services, cni.Services(s.Cluster.Networking)...)
		s.Cluster.Networking, s.Cluster.EtcdClusters = nil, nil
	}
	x.warnOfForeignConfigs(mode)
	return nil
}

func (x *expansion) warnOfForeignConfigs(mode string) {
	expected, known := cni.ExpectedConfigs(mode, x.spec.Files)
	if !known || x.host.NoNetwork { // validate checks only the spec, not the machine that it runs on.
		return
	}
	x.host.Diagnostics.MarkVolatile()
	present, err := x.fs.List(cni.ConfigDir)
	if err != nil {
		x.host.Diagnostics.Warn(fmt.Sprintf("cannot look for foreign CNI configs: %v", err))
	}
	for _, name := range expected.Shadowing(present) {
		x.host.Diagnostics.Warn(fmt.Sprintf("%s is not in the spec and sorts before %s, so pods use it for as long as it is there; to remove it, declare it with type: absent",
			path.Join(cni.ConfigDir, name), expected.First()))
	}
}
