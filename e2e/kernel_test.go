//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// A container shares this machine's kernel, so these tests set only keys of its own
// network namespace. Modules, swap and all other keys are tested in e2e/vm.

func TestSysctlsAreSetRepairedAndPutBack(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const show = "sysctl -n net.ipv4.ip_default_ttl net.ipv4.ip_local_port_range"
	const spec = `
apiVersion: nodectl/v1
sysctls:
  net.ipv4.ip_default_ttl: 0x50
  net.ipv4.ip_local_port_range: "20000   30000"
`
	found := node.Sh(show)

	assert.ElementsMatch(t, []string{"sysctl:net.ipv4.ip_default_ttl", "sysctl:net.ipv4.ip_local_port_range"}, changedIDs(node.Apply(spec)))
	assert.Equal(t, "80\n20000\t30000", node.Sh(show))
	assert.Equal(t, "unchanged", node.Apply(spec).Result)

	node.Sh("sysctl net.ipv4.ip_default_ttl=33")
	assert.Equal(t, []string{"sysctl:net.ipv4.ip_default_ttl"}, node.Apply(spec).Drifted())

	// The namespace outlives a reboot, so its value is spoilt first. At boot, nodectl's file beats sysctl.conf.
	node.Sh("sysctl net.ipv4.ip_default_ttl=33; echo net.ipv4.ip_default_ttl=44 >>/etc/sysctl.conf")
	node.Reboot()
	assert.Equal(t, "unchanged", node.Apply(spec).Result)

	node.Apply("apiVersion: nodectl/v1")
	assert.Equal(t, found, node.Sh(show))
	assert.Empty(t, node.Sh("find /etc/sysctl.d -name '*nodectl*'"))
}

func TestSysctlThatIsRespeltKeepsItsValue(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Apply("{apiVersion: nodectl/v1, sysctls: {net.ipv4.ip_default_ttl: 80}}")

	node.Apply("{apiVersion: nodectl/v1, sysctls: {net/ipv4/ip_default_ttl: 80}}")
	assert.Equal(t, "80", node.Sh("sysctl -n net.ipv4.ip_default_ttl"))
	assert.Equal(t, "unchanged", node.Nodectl("apply").Result)

	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, "64", node.Sh("sysctl -n net.ipv4.ip_default_ttl"))
}

func TestSysctlsConvergeInTheKernelsSpelling(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const show = "sysctl -n net.ipv4.ip_local_reserved_ports net.ipv6.icmp.ratemask"
	const spec = `
apiVersion: nodectl/v1
sysctls:
  net.ipv4.ip_local_reserved_ports: "30000-32767,9100, 7,8,9"
  net.ipv6.icmp.ratemask: "3,1,0"
`
	found := node.Sh(show)

	node.Apply(spec)
	assert.Equal(t, "7-9,9100,30000-32767\n0-1,3", node.Sh(show))
	assert.Equal(t, "unchanged", node.Apply(spec).Result)

	node.Sh("sysctl net.ipv4.ip_local_reserved_ports=1")
	node.Reboot()
	assert.Equal(t, "unchanged", node.Apply(spec).Result)

	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, found, node.Sh(show))
}

func changedIDs(report rig.Report) []string {
	seen := map[string]bool{}
	var ids []string
	for _, change := range report.Changes {
		if !seen[change.ID] {
			seen[change.ID], ids = true, append(ids, change.ID)
		}
	}
	return ids
}

func TestSysctlOfAnInterfaceWithADotWaitsForIt(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const path = "/proc/sys/net/ipv4/conf/flannel.1/arp_ignore"
	const spec = "{apiVersion: nodectl/v1, sysctls: {net.ipv4.conf.flannel.1.arp_ignore: 2}}"

	require.Len(t, node.Apply(spec).Skipped, 1)

	node.Sh("ip link add flannel.1 type veth peer name other")
	node.Apply(spec)
	assert.Equal(t, "2\n", node.Read(path))

	// What udev runs when an interface appears.
	node.Sh("echo 1 >" + path + "; /lib/systemd/systemd-sysctl --prefix=/net/ipv4/conf/flannel.1")
	assert.Equal(t, "2\n", node.Read(path))

	node.Apply("apiVersion: nodectl/v1")
	assert.Equal(t, "0\n", node.Read(path))
}

func TestSysctlThatForwardingResetsComesAfterIt(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const reset = "sysctl net.ipv4.ip_forward=0 net.ipv4.conf.all.accept_redirects=1"
	const spec = "{apiVersion: nodectl/v1, sysctls: {net.ipv4.conf.all.accept_redirects: 1, net.ipv4.ip_forward: 1}}"
	node.Sh(reset)

	node.Apply(spec)
	assert.Equal(t, "1\n1", node.Sh("sysctl -n net.ipv4.ip_forward net.ipv4.conf.all.accept_redirects"))

	node.Sh(reset)
	node.Reboot()
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
}

func TestBadSysctlLeavesTheNodeAsItWas(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const show = "sysctl net.ipv4.ip_default_ttl net.ipv4.ip_local_reserved_ports net.ipv4.tcp_fin_timeout; ls /etc/sysctl.d"
	found := node.Sh(show)

	for _, bad := range []struct {
		sysctl  string
		code    int
		message string
	}{
		{"net.ipv4.ip_forwad: 1", 1, "no such key"},
		{"net.ipv4.conf.lo.rp_fliter: 1", 1, "no such key"},
		{"net.ipv4.conf: 1", 1, "group of keys"},
		{"net.ipv4.route.flush: 1", 1, "can only be written"},
		{"net.ipv4.ip_default_ttl: 1000", 4, "invalid argument"},
		{`net.ipv4.ip_local_reserved_ports: "9-7"`, 4, "invalid argument"},
		{`net.ipv4.ip_default_ttl: "70 71"`, 4, `into "70"`},
	} {
		report := node.TryApply("{apiVersion: nodectl/v1, sysctls: {net.ipv4.tcp_fin_timeout: 17, " + bad.sysctl + "}}")
		assert.Equal(t, bad.code, report.Exit.Code, "%s", report)
		assert.Contains(t, report.Error.Message, bad.message)
		assert.Equal(t, found, node.Sh(show), bad.sysctl)
	}
}

func TestSysctlIsSetBeforeAServiceStarts(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)

	node.Apply(`
apiVersion: nodectl/v1
sysctls: {net.ipv4.ip_default_ttl: 99}
services:
  - name: reader
    state: once
    unit: |
      [Service]
      Type=oneshot
      ExecStart=cp /proc/sys/net/ipv4/ip_default_ttl /run/seen
`)
	assert.Equal(t, "99\n", node.Read("/run/seen"))
}

func TestKernelAndImagesUnderRootOnlyWriteBootFiles(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh("mkdir /srv/root; chown nobody /srv/root")
	node.Write(rig.SpecPath, `
apiVersion: nodectl/v1
sysctls: {net.ipv4.ip_default_ttl: 99}
kernelModules: [br-netfilter]
swap: off
images: [`+pulledImage+`]
`)
	const apply = "runuser -u nobody -- nodectl apply -o json --root /srv/root -f " + rig.SpecPath

	report := rig.Decode(t, node.Try(apply))

	require.NoError(t, report.Exit.Err())
	assert.ElementsMatch(t, []string{"sysctl:net.ipv4.ip_default_ttl", "module:br-netfilter", "swap", "image:" + pulledImage},
		changedIDs(rig.Report{Changes: report.Skipped}))
	assert.Equal(t, "br_netfilter\nnet.ipv4.ip_default_ttl = 99\n/dev/null",
		node.Sh("cd /srv/root/etc; grep -hv '^#' modules-load.d/* sysctl.d/*; readlink systemd/system/swap.target"))
	assert.Equal(t, "unchanged", rig.Decode(t, node.Try(apply)).Result)
}
