//go:build e2e && vm

package torture

import (
	"testing"

	"nodectl/e2e/rig"
)

// The modules are ones that nothing uses, since only those are unloaded again.
var withAKernel = scenario{
	spec: func(version int, extra string) string {
		return "apiVersion: nodectl/v1\n" + map[int]string{1: "kernelModules: [nls_ascii]\n", 2: "kernelModules: [nls_utf8]\nswap: off\n"}[version] + extra
	},
	portrait: `cut -d' ' -f1 /proc/modules | grep -xE 'nls_ascii|nls_utf8' | sed 's/^/loaded /'; swapon --noheadings --show=NAME
		find /etc/modules-load.d /etc/systemd/system -printf '%p %y %l\n' | sort`,
	proof: "loaded",
	reset: "nodectl rollback",
}

// An emulated machine is too slow for every change, so only `make torture` builds this test.
func TestCrashesWithModulesAndSwap(t *testing.T) {
	sweep(t, func(t *testing.T) *stage {
		node := rig.NewNode(t, rig.VM(), rig.Tags("crashpoints"))
		node.Sh(`fallocate -l 16M /swap; chmod 600 /swap; mkswap /swap; echo '/swap none swap defaults 0 0' >>/etc/fstab
			systemctl daemon-reload; systemctl restart swap.target`)
		return newStage(t, node, withAKernel)
	})
}
