//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/e2e/rig"
)

// A node that shuts down stops every process for a moment. The tests that follow a reboot have a command running then.
func TestACommandOnANodeOutlastsBeingStopped(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.WithoutNodectl())
	assert.Equal(t, "went on", node.Sh(`(until grep -q stopped /proc/$$/status; do sleep 0.1; done; sleep 0.1; kill -CONT $$) & kill -STOP $$; echo went on`))
	assert.Equal(t, 137, node.Try("kill -KILL $$").Code)
}
