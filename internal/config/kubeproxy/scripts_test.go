package kubeproxy

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// image is a folder that is all of a script's PATH. Its programs log their calls.
type image struct {
	t   *testing.T
	dir string
}

func (i image) add(program, body string) string {
	path := filepath.Join(i.dir, program)
	require.NoError(i.t, os.WriteFile(path, []byte("#!/bin/sh\necho "+program+` "$@" >>"$PATH/calls"`+"\n"+body+"\n"), 0o700))
	return path
}

func (i image) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(i.dir, name))
	return string(data)
}

func (i image) shell(script string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(i.t.Context(), "/bin/sh", "-c", script, "script", filepath.Join(i.dir, "mode"))
	cmd.Env = append([]string{"PATH=" + i.dir}, env...)
	return cmd
}

func TestCleanupScript(t *testing.T) {
	const cleaned = "kube-proxy --cleanup --v=2 --config=/var/lib/kube-proxy-config/config.yaml --proxy-mode=iptables\n"
	for name, c := range map[string]struct{ before, exit, calls, after string }{
		"the first start":   {after: "ipvs\n"},
		"the same mode":     {before: "ipvs\n", after: "ipvs\n"},
		"another mode":      {before: "iptables\n", calls: cleaned, after: "ipvs\n"},
		"with no newline":   {before: "iptables", calls: cleaned, after: "ipvs\n"},
		"a failed clean-up": {before: "iptables\n", exit: "1", calls: cleaned, after: "iptables\n"},
	} {
		t.Run(name, func(t *testing.T) {
			i := image{t, t.TempDir()}
			require.NoError(t, os.WriteFile(filepath.Join(i.dir, "mode"), []byte(c.before), 0o600))
			output, err := i.shell(cleanupScript, "KUBE_PROXY_MODE=ipvs", "KUBE_PROXY_BINARY="+i.add("kube-proxy", "exit "+c.exit)).CombinedOutput()
			assert.Equal(t, c.exit != "", err != nil, "%s", output)
			assert.Equal(t, c.calls, i.read("calls"))
			assert.Equal(t, c.after, i.read("mode"))
		})
	}
}

// untilIdle runs the sidecar until it begins its hourly sleep, and then ends it as the kubelet does.
func (i image) untilIdle() {
	sleep, err := exec.LookPath("sleep")
	require.NoError(i.t, err)
	i.add("date", "")
	i.add("sleep", `[ "$1" != 3600 ] || { echo idle; exec `+sleep+` 3600; }`)
	cmd := i.shell(conntrackScript)
	stdout, err := cmd.StdoutPipe()
	require.NoError(i.t, err)
	require.NoError(i.t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	for lines.Scan() {
		if lines.Text() == "idle" {
			require.NoError(i.t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	require.NoError(i.t, cmd.Wait())
}

func TestConntrackScriptDropsOnlyUntranslatedEntries(t *testing.T) {
	entry := func(original, reply string) string {
		return "tcp      6 118 SYN_SENT " + original + " [UNREPLIED] " + reply + " mark=0 use=1\n"
	}
	table := entry("src=100.96.0.5 dst=100.64.0.1 sport=4001 dport=443", "src=100.64.0.1 dst=100.96.0.5 sport=443 dport=4001") +
		entry("src=100.96.0.5 dst=100.64.0.1 sport=4002 dport=443", "src=100.96.9.9 dst=100.96.0.5 sport=443 dport=4002") +
		entry("src=100.96.0.5 dst=100.64.0.1 sport=4003 dport=443", "src=100.64.0.1 dst=100.96.0.5 sport=8443 dport=4003") +
		entry("src=10.0.0.5 dst=100.64.0.1 sport=4004 dport=443", "src=100.64.0.1 dst=10.0.0.5 sport=443 dport=4004") +
		entry("src=100.96.0.5 dst=10.0.0.1 sport=4005 dport=443", "src=10.0.0.1 dst=100.96.0.5 sport=443 dport=4005") +
		entry("src=110.10.0.5 dst=110.0.0.1 sport=4006 dport=53", "src=110.0.0.1 dst=110.10.0.5 sport=53 dport=4006") + "cut src=short"
	i := image{t, t.TempDir()}
	i.add("conntrack", `[ "$1" != -L ] || echo "`+table+`"`)
	i.untilIdle()

	assert.Equal(t, []string{
		"sleep 120", "conntrack -L -p tcp --state SYN_SENT",
		"conntrack -D -p tcp -s 100.96.0.5 -d 100.64.0.1 --sport 4001 --dport 443",
		"conntrack -D -p tcp -s 110.10.0.5 -d 110.0.0.1 --sport 4006 --dport 53",
		"date", "sleep 3600", "",
	}, strings.Split(i.read("calls"), "\n"))
}

func TestConntrackScriptIdlesWhereItCannotInstall(t *testing.T) {
	i := image{t, t.TempDir()}
	i.add("apk", "exit 1")
	i.untilIdle()
	assert.Equal(t, "apk add --no-cache conntrack-tools\ndate\nsleep 3600\n", i.read("calls"))
}
