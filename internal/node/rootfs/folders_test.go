package rootfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSyncfsIsTrustedFromLinux58(t *testing.T) {
	for release, want := range map[string]bool{
		"4.18.0-553.el8.x86_64": false, "5.4.0-216-generic": false, "5.8.0": true, "5.10.0-34-amd64": true, "6.1": true, "": false,
	} {
		assert.Equal(t, want, kernelIsAtLeast(release, 5, 8), release)
	}
}
