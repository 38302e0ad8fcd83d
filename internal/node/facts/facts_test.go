package facts

import (
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLive(t *testing.T) {
	hostname, err := os.Hostname()
	require.NoError(t, err)
	for name, want := range map[string]string{"node.hostname": hostname, "node.arch": runtime.GOARCH} {
		value, err := Live(name)
		require.NoError(t, err)
		assert.Equal(t, want, value)
	}
	_, err = Live("node.colour")
	assert.EqualError(t, err, "unknown fact node.colour")
}

func TestSourceAddressIsTheRoutesNotTheDestination(t *testing.T) {
	address, err := sourceAddress(net.IPv4(127, 0, 0, 9))
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1", address)

	_, err = sourceAddress()
	assert.ErrorContains(t, err, "--set node.ip=")
}
