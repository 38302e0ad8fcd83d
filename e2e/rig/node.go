// Package rig gives tests real things to run nodectl against: throw-away nodes with systemd, a Kubernetes
// API server, and programs from Debian and conda-forge. It needs root, and installs what is missing.
//
// Everything it makes ends with the test. Methods fail the test they were made for, so they return no errors.
package rig

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A machine is what a node runs on: a container or a vm.
type machine interface {
	// powerOn starts the process whose life is the machine's.
	powerOn() *Daemon
	// command prepares args to run on the machine, or says why it cannot be reached yet.
	command(args []string) (*exec.Cmd, error)
}

// A Node is a Debian machine with a real systemd. See image.sh for its programs.
type Node struct {
	// Name is the host name.
	Name    string
	Network *Network

	t       testing.TB
	machine machine
	power   *power
}

// power holds the process of the present boot, for all views of a node.
type power struct{ *Daemon }

type options struct {
	name       string
	network    *Network
	vm         bool
	noNodectl  bool
	tags       []string
	binds      []string
	systemd    int
	ownRelease bool
	layers     []string
	kernelArgs []string
}

// An Option changes what NewNode boots.
type Option func(*options)

// Named sets the host name, which is otherwise "node".
func Named(name string) Option { return func(o *options) { o.name = name } }

// InNetwork puts the node in a network with others, instead of one of its own.
func InNetwork(network *Network) Option { return func(o *options) { o.network = network } }

// VM gives the node a kernel of its own under software emulation, for udev, modules, swap and all sysctls.
// A container shares this machine's kernel, and may write only the net.* sysctls of its own network.
func VM() Option { return func(o *options) { o.vm = true } }

// KernelArgs adds to a vm's kernel command line.
func KernelArgs(args ...string) Option { return func(o *options) { o.kernelArgs = args } }

// Systemd gives a container systemd 247, 252 or 257, whatever SystemdVariable says: Debian 11, 12 or 13.
// Debian 13 also has podman's Quadlet generator. A vm always runs this machine's release.
func Systemd(version int) Option { return func(o *options) { o.systemd = version } }

// OwnRelease keeps a container on this machine's release, whatever SystemdVariable says.
// It is for tests of other programs than systemd, such as those that Tool brings from this machine.
func OwnRelease() Option { return func(o *options) { o.ownRelease = true } }

// Layer changes the image with a bash script that runs inside it and can use apt. The result is cached.
func Layer(script string) Option { return func(o *options) { o.layers = append(o.layers, script) } }

// Packages is a Layer that installs Debian packages.
func Packages(names ...string) Option {
	return Layer("apt-get -qq install --no-install-recommends " + Quote(names...))
}

// WithoutNodectl leaves /usr/local/bin/nodectl out.
func WithoutNodectl() Option { return func(o *options) { o.noNodectl = true } }

// Tags installs a nodectl built with these build tags.
func Tags(tags ...string) Option { return func(o *options) { o.tags = tags } }

// Bind shows a folder or device of this machine to a container, writable, at every boot.
func Bind(hostPath, nodePath string) Option {
	return func(o *options) { o.binds = append(o.binds, hostPath+":"+nodePath) }
}

// NewNode boots a node with nodectl installed. If the test fails, the end of the node's journal is printed.
func NewNode(t testing.TB, opts ...Option) *Node {
	t.Helper()
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if o.network == nil {
		o.network = NewNetwork(t)
	}
	n := &Node{Name: cmp.Or(o.name, "node"), Network: o.network, t: t}
	image, err := o.image()
	require.NoError(t, err)
	if o.vm {
		require.Empty(t, o.binds, "a vm cannot bind this machine's folders")
		n.machine = newVM(t, n.Name, n.Network, image, o.kernelArgs)
	} else {
		n.machine = newContainer(t, n.Name, n.Network, image, o.binds)
	}
	n.power = &power{n.machine.powerOn()}
	t.Cleanup(n.remove)
	n.awaitBoot()
	if !o.noNodectl {
		n.Put(Binary(t, o.tags...), "/usr/local/bin/nodectl")
	}
	return n
}

func (o *options) image() (image, error) {
	if o.vm && o.systemd != 0 {
		return nil, errors.New("a vm runs this machine's release, and cannot choose its systemd")
	}
	if o.vm || o.ownRelease || o.systemd != 0 {
		return imageFor(o.systemd, o.layers...)
	}
	systemd, err := systemdOfTheRun()
	if err != nil {
		return nil, err
	}
	return imageFor(systemd, o.layers...)
}

// SystemdVersion asks the node for its version of systemd.
func (n *Node) SystemdVersion() int {
	n.t.Helper()
	version, err := strconv.Atoi(strings.Fields(n.Sh("systemctl --version"))[1])
	require.NoError(n.t, err)
	return version
}

// For returns the same node, failing t instead: for subtests that share a node.
func (n *Node) For(t testing.TB) *Node {
	view := *n
	view.t = t
	return &view
}

// Cut pulls the plug. A vm loses what it had not synced; a container's writes stay in this machine's page cache.
func (n *Node) Cut() { n.power.Stop() }

// Boot starts the node again after Cut, on the same disk, and waits until the boot has finished.
func (n *Node) Boot() {
	n.t.Helper()
	require.False(n.t, n.power.running(), "%s is up already", n.Name)
	n.power.Daemon = n.machine.powerOn()
	n.awaitBoot()
}

// Reboot shuts the node down in good order and boots it.
func (n *Node) Reboot() {
	n.t.Helper()
	n.Try("systemctl poweroff") // the shutdown may end the command itself
	Eventually(n.t, 5*time.Minute, func() error {
		if n.power.running() {
			return errors.New(n.Name + " has not shut down")
		}
		return nil
	})
	n.Boot()
}

// FollowReboots boots the node again each time that it goes down, until a script succeeds on it. It returns how often it did so.
func (n *Node) FollowReboots(script string) (boots int) {
	n.t.Helper()
	patience := 2 * time.Minute
	if _, emulated := n.machine.(*vm); emulated {
		patience *= 4
	}
	Eventually(n.t, patience, func() error {
		if !n.power.running() {
			n.power.Daemon, boots = n.machine.powerOn(), boots+1
			require.Less(n.t, boots, 6, "%s keeps rebooting", n.Name)
		}
		output, err := n.output("bash", "-c", script)
		if err != nil {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("%s: %w: %s", script, err, output)
		}
		return nil
	})
	return boots
}

func (n *Node) awaitBoot() {
	n.t.Helper()
	Eventually(n.t, 10*time.Minute, func() error {
		require.True(n.t, n.power.running(), "%s stopped while it booted", n.Name)
		state, err := n.output("systemctl", "is-system-running", "--wait")
		if state == "running" || state == "degraded" {
			return nil
		}
		return errors.Join(errors.New(n.Name+" has not booted: "+state), err)
	})
}

// output runs a command on a node that may not be up, without failing the test.
func (n *Node) output(args ...string) (string, error) {
	cmd, err := n.machine.command(append([]string{"timeout", "60"}, args...))
	if err != nil {
		return "", err
	}
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

func (n *Node) remove() {
	if n.t.Failed() {
		if journal, err := n.output("journalctl", "--no-pager", "--no-hostname", "--lines=60"); err == nil {
			n.t.Logf("journal of %s:\n%s", n.Name, tail(journal, 60))
		} else {
			n.t.Logf("console of %s:\n%s", n.Name, tail(n.power.Log(), 30))
		}
	}
	n.Cut()
}

// only returns the one path that matches a pattern.
func only(t testing.TB, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.Len(t, matches, 1, pattern)
	return matches[0]
}
