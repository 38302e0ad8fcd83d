package rig

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	// HostFromVM is the address at which a vm reaches 127.0.0.1 of its network.
	HostFromVM = "10.0.2.2"
	// VMAddress is a vm's own address.
	VMAddress = "10.0.2.15"
)

// A vm runs under qemu's software emulation, which needs nothing of the machine, and is reached by ssh.
type vm struct {
	t       testing.TB
	network *Network
	name    string
	image   image
	dir     string
	port    string
	// kernelArgs are added to the kernel's command line.
	kernelArgs []string
	// session is the connection that all commands share: a key exchange is slow under emulation.
	session *Daemon
}

func newVM(t testing.TB, name string, network *Network, image image, kernelArgs []string) *vm {
	t.Helper()
	require.NoError(t, need("qemu-system-x86_64", "qemu-img", "ssh"))
	disk, err := image.disk()
	require.NoError(t, err)

	free := network.Listen("127.0.0.1:0")
	_, port, err := net.SplitHostPort(free.Addr().String())
	require.NoError(t, err)
	require.NoError(t, free.Close())

	v := &vm{t: t, network: network, name: name, image: image, dir: scratch(t, "vm-"), port: port, kernelArgs: kernelArgs}
	require.NoError(t, run(exec.Command("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", disk, v.dir+"/disk")))
	t.Cleanup(v.hangUp)
	return v
}

func (v *vm) powerOn() *Daemon {
	v.hangUp()
	kernelArgs := []string{
		"root=/dev/vda", "rw", "console=ttyS0", "quiet", "mitigations=off", "no_timer_check", "cryptomgr.notests",
		"systemd.hostname=" + v.name, "systemd.wants=systemd-networkd.service", "systemd.wants=ssh.service",
	}
	return startDaemon(v.t, v.network.Command("qemu-system-x86_64",
		// A newer model makes the guest copy memory with string and vector instructions that are slow to emulate.
		"-accel", "tcg", "-cpu", "Westmere", "-smp", "2", "-m", "3G",
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-kernel", only(v.t, v.image.base()+"/boot/vmlinuz-*"), "-initrd", only(v.t, v.image.base()+"/boot/initrd.img-*"),
		"-append", strings.Join(append(kernelArgs, v.kernelArgs...), " "),
		// What the guest has flushed need only outlive qemu, not this machine.
		"-drive", "if=virtio,cache=unsafe,file="+v.dir+"/disk",
		"-device", "virtio-rng-pci",
		"-nic", "user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:"+v.port+"-:22",
	), syscall.SIGKILL)
}

func (v *vm) command(args []string) (*exec.Cmd, error) {
	if v.session == nil || !v.session.running() {
		v.hangUp()
		v.session = startDaemon(v.t, v.ssh("-M", "-N"), syscall.SIGTERM)
	}
	if !exists(v.socket()) {
		return nil, fmt.Errorf("%s does not answer ssh: %s", v.name, v.session.Log())
	}
	words := slices.Concat([]string{"exec", "env", "-i"}, environment, args)
	return v.ssh("--", Quote(words...)), nil
}

func (v *vm) socket() string { return filepath.Join(v.dir, "ssh") }

func (v *vm) ssh(args ...string) *exec.Cmd {
	return v.network.Command("ssh", append([]string{
		"-F", "none", "-S", v.socket(), "-i", v.image.base() + "/root/.ssh/rig", "-p", v.port, "-c", "chacha20-poly1305@openssh.com",
		"-o", "BatchMode=yes", "-o", "LogLevel=error", "-o", "ConnectTimeout=20", "-o", "KexAlgorithms=curve25519-sha256",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "root@127.0.0.1",
	}, args...)...)
}

func (v *vm) hangUp() {
	if v.session != nil {
		v.session.Stop()
	}
}
