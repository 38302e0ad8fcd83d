package rig

import (
	_ "embed" // for the boot script
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

//go:embed container.sh
var containerScript string

// A container runs systemd under systemd-nspawn, on an overlay above the image.
type container struct {
	t       testing.TB
	network *Network
	name    string
	image   image
	dir     string
	binds   []string
	nspawn  *Daemon
}

func newContainer(t testing.TB, name string, network *Network, image image, binds []string) *container {
	t.Helper()
	Tool(t, "systemd-nspawn")
	return &container{t: t, network: network, name: name, image: image, dir: scratch(t, "nodectl-"), binds: binds}
}

func (c *container) powerOn() *Daemon {
	Eventually(c.t, time.Minute, func() error { return removeCgroups(c.dir) })
	args := []string{"--mount", "--propagation=private", "bash", "-c", containerScript, "container.sh",
		c.image.lowerdir(), c.dir, c.name, strings.Join(cgroupsOf(c.dir), " ")}
	for _, bind := range c.binds {
		args = append(args, "--bind="+bind)
	}
	// systemd-nspawn answers SIGTERM by killing the container, which its own death would leave running.
	c.nspawn = startDaemon(c.t, c.network.Command("unshare", args...), syscall.SIGTERM)
	return c.nspawn
}

func (c *container) command(args []string) (*exec.Cmd, error) {
	pid, err := c.initPID()
	if err != nil {
		return nil, err
	}
	// Only a child can enter a PID namespace. If nsenter forks it, nsenter stops whenever the child does, as in every
	// shutdown, and nobody wakes it. timeout, given no limit, forks and only waits.
	enter := []string{"--target", pid, "--all", "--no-fork", "timeout", "--foreground", "0"}
	// Entering a container keeps the caller's capabilities, so drop those that it was booted without.
	confine := []string{"setpriv", "--bounding-set=-sys_module,-sys_time"}
	cmd := exec.Command("nsenter", slices.Concat(enter, confine, args)...)
	cmd.Env = environment
	return cmd, nil
}

// initPID finds the container's systemd among the children of systemd-nspawn.
func (c *container) initPID() (string, error) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", c.nspawn.process.Pid))
	for pid := range strings.FieldsSeq(string(children)) {
		if name, _ := os.ReadFile("/proc/" + pid + "/comm"); string(name) == "systemd\n" && c.nspawn.running() {
			return pid, nil
		}
	}
	return "", errors.New(c.name + " is not up")
}
