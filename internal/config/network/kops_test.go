package network_test

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The clusters are those of kops' own tests, from 2020 to 2026.
func TestKopsClustersPlanForBothRoles(t *testing.T) {
	clusters, err := filepath.Glob("../../../../shared/data/kops/clusters/*/*.yaml")
	require.NoError(t, err)
	if len(clusters) == 0 {
		t.Skip("kops' clusters are not in ../shared/data")
	}
	const (
		full   = usual + " flannel"
		vxlan  = full + " " + offload
		cilium = full + " bpf cgroup2"
		etcd   = cilium + " etcd-client-cilium"
		cas    = " etcd-manager-ca.crt etcd-manager-ca.key etcd-peers-ca.crt etcd-peers-ca.key etcd-clients-ca.crt etcd-clients-ca.key"
	)
	byName := map[string]string{
		"2020/minimal": bridged, "minimal_gce": bridged, "privatekopeio": bridged,
		"2021/minimal": full, "minimal-aws": full, "many-addons": full, "privatecalico": full, "privateweave": full, "privatekindnet": full,
		"privatecanal": vxlan, "privateflannel": vxlan,
		"privatecilium": cilium, "privatecilium2": cilium, "privatecilium-eni": cilium, "minimal-ipv6-cilium": cilium, "minimal-warmpool": cilium,
		"privateciliumadvanced": etcd, "minimal_gce_ilb_cilium_etcd": etcd,
	}
	bootstrapping := []string{"2021/privateciliumadvanced", "2026/privateciliumadvanced", "completed/privateciliumadvanced"}
	noAWS(t)
	for _, cluster := range clusters {
		name := strings.TrimSuffix(path.Base(path.Dir(cluster))+"/"+path.Base(cluster), ".yaml")
		for _, role := range []string{"worker", "control-plane"} {
			t.Run(name+" "+role, func(t *testing.T) {
				b := newBench(t)
				want, text := byName[name]+byName[path.Base(name)], head+"node: {role: "+role+"}\n"
				if want == etcd {
					text += "cluster: {keyStore: pki}\n" // Theirs was in the memory of a test.
					if role == "control-plane" {
						want += cas
					}
				}
				assert.NotEmpty(t, b.plan(text, cluster).Changes)
				b.checkRendered(text, cluster)

				s := b.expand(text, cluster)
				var got []string
				for _, file := range s.Files {
					got = append(got, path.Base(file.Path))
				}
				for _, service := range s.Services {
					got = append(got, service.Name)
				}
				for _, mount := range s.Mounts {
					got = append(got, mount.Type)
				}
				for _, certificate := range s.Certificates {
					got = append(got, certificate.Name)
					assert.Equal(t, role == "worker" && slices.Contains(bootstrapping, name), certificate.Signer.Bootstrap != "")
				}
				assert.ElementsMatch(t, strings.Fields(want), got)
				assert.Empty(t, s.Images)
			})
		}
	}
}
