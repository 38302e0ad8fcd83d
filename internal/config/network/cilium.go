package network

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"nodectl/internal/config/network/cilium"
	"nodectl/internal/config/network/cni"
	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/remote/keystore"
)

func (x *expansion) addCilium(ctx context.Context) error {
	s, networking := x.spec, x.spec.Cluster.Networking
	for _, mount := range cilium.Mounts(networking.At) {
		x.addMount(mount)
	}
	image := cilium.Image(networking)
	if s.Node.Warm && !slices.ContainsFunc(s.Images, func(declared spec.Image) bool { return declared.Name == image.Name }) {
		s.Images = append(s.Images, spec.Image{At: image.At, Name: image.Name})
	}
	if !cilium.UsesEtcd(s.Cluster) {
		return nil
	}
	switch {
	case s.Cluster.KeyStore == "" && (!cilium.Bootstraps(s.Cluster, s.Node) || len(s.Cluster.CAs) == 0):
		return networking.At.Errorf("the CAs of the cilium etcd cluster come from a key store; set cluster.keyStore")
	case cilium.Bootstraps(s.Cluster, s.Node) && s.Cluster.Name == "" && s.Cluster.BootstrapURL == "":
		return networking.At.Errorf("a worker on AWS asks kops-controller for its etcd certificate; set cluster.name or cluster.bootstrapURL")
	}
	s.Certificates = append(s.Certificates, cilium.ClientCertificate(s.Cluster, s.Node))
	return x.addManagerCAs(ctx)
}

// addMount adds a mount, unless the spec already declares the same filesystem there.
func (x *expansion) addMount(mount spec.Mount) {
	for i := range x.spec.Mounts {
		if declared := &x.spec.Mounts[i]; declared.Path == mount.Path && declared.Type == mount.Type {
			if !slices.Contains(declared.Before, cni.Kubelet) {
				declared.Before = append(slices.Clip(declared.Before), cni.Kubelet)
			}
			return
		}
	}
	x.spec.Mounts = append(x.spec.Mounts, mount)
}

func (x *expansion) addManagerCAs(ctx context.Context) error {
	at := x.spec.Cluster.Networking.At
	store := keystore.New(x.host, x.fetch, x.spec.Cluster.KeyStore)
	var problems []error
	for _, ca := range cilium.ManagerCAs(x.spec.Node) {
		switch pair, err := store.Keypair(ctx, ca.Keyset()); {
		case err == nil:
			x.spec.Files = append(x.spec.Files, ca.Files(at, pair.Certificate, pair.Key)...)
		case errors.Is(err, fetch.ErrNoNetwork):
			x.spec.Files = append(x.spec.Files, ca.Files(at, nil, nil)...) // Their paths can still be checked.
		case errors.Is(err, fs.ErrNotExist):
			problems = append(problems, at.Errorf("%w", err))
		default: // The other CAs would fail in the same way, each after the same wait.
			return errors.Join(append(problems, at.Errorf("%w", err))...)
		}
	}
	return errors.Join(problems...)
}
