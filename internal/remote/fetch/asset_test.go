package fetch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/testing/tartest"
)

func TestAsset(t *testing.T) {
	kubelet, plain := publish(t, "kubelet?token=1", []byte("kubelet"))
	_, plugins := publish(t, "plugins.TGZ", tartest.Binaries(t, "./bridge", "bin/loopback", "ptp"))
	extra := local(t, "extra.tar", tartest.Tar(t, file("bridge", "binary bridge"), file("ptp", "another"), file("kubelet/README", "")))
	assets := []Source{plain, plugins, extra}
	c := newCommand(t, t.TempDir())

	_, err := c.Asset(t.Context(), assets, "flannel")
	require.ErrorIs(t, err, ErrNoAsset)
	require.ErrorContains(t, err, "searched "+kubelet.URL+"/kubelet, "+plugins.Mirrors[0]+", "+extra.Mirrors[0])
	_, err = c.Asset(t.Context(), assets, "ptp")
	require.ErrorContains(t, err, "ambiguous: it is ptp in "+plugins.Mirrors[0]+" and ptp in "+extra.Mirrors[0])
	assert.Zero(t, kubelet.requests.Load(), "a plain asset is not downloaded to be searched")

	for name, want := range map[string]string{"kubelet": "kubelet", "loopback": "binary loopback", "bridge": "binary bridge"} {
		entry, err := c.Asset(t.Context(), assets, name)
		require.NoError(t, err)
		require.NoError(t, c.persist(entry.Digest))
		assert.Equal(t, want, c.content(entry.Digest))
	}

	offline := newCommand(t, t.TempDir())
	offline.host.NoNetwork = true
	_, err = offline.Asset(t.Context(), assets, "loopback")
	require.ErrorIs(t, err, ErrNoNetwork, "it may be in the archive that was passed over")
}
