//go:build vm

package vm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const showSwap = "swapon --noheadings --raw --show=NAME,PRIO"

func modulesComeAndGo(t *testing.T, w worker) {
	const loaded = "cut -d' ' -f1 /proc/modules | grep -xE 'br_netfilter|bridge|dummy' | sort | xargs"
	const spec = `
apiVersion: nodectl/v1
kernelModules: [br-netfilter, dummy, ext4, binfmt_script]  # the last two are built in, with and without a folder in /sys/module
sysctls: {net.bridge.bridge-nf-call-arptables: 0, vm.swappiness: 7}
files:
  - {path: /etc/modprobe.d/dummy.conf, content: "options dummy numdummies=2\n"}
`
	require.False(t, w.Exists("/sys/module/br_netfilter"))

	w.Apply(spec)
	assert.Equal(t, "br_netfilter bridge dummy", w.Sh(loaded))
	assert.Equal(t, "0\n7", w.Sh("sysctl -n net.bridge.bridge-nf-call-arptables vm.swappiness"))
	assert.Equal(t, "unchanged", w.Apply(spec).Result)

	w.Sh("ip link add kept0 type bridge; ip link add kept1 type dummy")
	w.Nodectl("rollback", "--to", "0")
	assert.Equal(t, "bridge dummy", w.Sh(loaded))
	assert.Equal(t, "60", w.Sh("sysctl -n vm.swappiness"))
	w.Sh("ip link delete kept0; ip link delete kept1")

	for module, message := range map[string]string{"no_such_module": "not found", "fs-xfs": "alias"} {
		report := w.TryApply("{apiVersion: nodectl/v1, kernelModules: [br_netfilter, " + module + "]}")
		assert.Equal(t, 4, report.Exit.Code, "%s", report)
		assert.Contains(t, report.String(), message)
		assert.Equal(t, "bridge dummy", w.Sh(loaded))
	}
	assert.Empty(t, w.Sh("rm "+specs+"/spec.yaml; find /etc/modules-load.d /etc/sysctl.d -name '*nodectl*'"))
}

// addSwap turns swap on the way fstab does at boot.
func addSwap(t *testing.T, w worker) {
	t.Helper()
	w.Sh(`fallocate -l 16M '/swap file'; chmod 600 '/swap file'; mkswap '/swap file'
		echo '/swap\040file none swap pri=7 0 0' >>/etc/fstab
		systemctl daemon-reload; systemctl restart swap.target`)
	require.Equal(t, `/swap\x20file 7`, w.Sh(showSwap))
}

func survivesAReboot(t *testing.T, w worker) {
	// The pods' processes outlive the kubelet, and the shutdown would wait 90 s for them.
	w.Sh(`mkdir -p /run/systemd/system.conf.d; printf '[Manager]\nDefaultTimeoutStopSec=15s\n' >/run/systemd/system.conf.d/stop.conf
		systemctl daemon-reload`)
	w.Reboot()

	assert.Empty(t, w.Sh(showSwap))
	assert.Equal(t, "1\n10", w.Sh("sysctl -n net.bridge.bridge-nf-call-iptables kernel.panic"))
	w.awaitKubelet(t)
	report := w.apply()
	assert.Equal(t, "unchanged", report.Result, "%s", report)
}

func givesSwapBack(t *testing.T, w worker) {
	w.Sh("sed -i '/^swap:/d; /kernel.panic:/d' " + specs + "/kernel.yaml")

	w.apply()

	assert.Equal(t, `/swap\x20file 7`, w.Sh(showSwap))
	assert.False(t, w.Exists("/etc/systemd/system/swap.target"))
	assert.Equal(t, "0", w.Sh("sysctl -n kernel.panic"))
}
