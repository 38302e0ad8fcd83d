//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// tool is one contender, with the workload in its own language.
type tool struct {
	name, pkg string
	path      string
	command   string
	// memory is what it remembers from one run to the next.
	memory string
	setup  string
	spec   func(*workload) string
}

var tools = []tool{
	{name: "nodectl", path: "/srv/spec.yaml", command: "nodectl apply -f /srv/spec.yaml", memory: "/var/lib/nodectl", spec: nodectlSpec},
	{
		name: "cfengine", pkg: "cfengine3", path: "/srv/policy.cf", command: "cf-agent --no-lock --file /srv/policy.cf",
		memory: "/var/lib/cfengine3/state/*", spec: cfenginePolicy,
	},
	{
		name: "puppet", pkg: "puppet-agent", path: "/srv/site.pp", command: "puppet apply /srv/site.pp", memory: "/var/cache/puppet/state/*", spec: puppetManifest,
		// Facter would otherwise ask cloud metadata addresses.
		setup: `mkdir -p /etc/facter /etc/puppetlabs/facter
			echo 'facts: {blocklist: [EC2, ec2_metadata, ec2_userdata, gce, az_metadata, cloud]}' | tee /etc/facter/facter.conf > /etc/puppetlabs/facter/facter.conf`,
	},
	{
		name: "ansible", pkg: "ansible-core", path: "/srv/play.yaml", memory: "/root/.ansible", spec: ansiblePlay,
		command: "env LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 ansible-playbook -i localhost, -c local /srv/play.yaml",
	},
}

// install gives the node, which has no network, a Debian package and what it lacks for it. No daemon starts.
func (tl tool) install(t *testing.T, node *rig.Node) {
	dir := t.TempDir()
	status, archives := filepath.Join(dir, "status"), filepath.Join(dir, "archives")
	require.NoError(t, os.WriteFile(status, []byte(node.Read("/var/lib/dpkg/status")), 0o600))
	require.NoError(t, os.MkdirAll(filepath.Join(archives, "partial"), 0o755))
	require.NoError(t, rig.Run(t, exec.CommandContext(t.Context(), "apt-get", "install", "--yes", "--download-only", "--no-install-recommends",
		"-o", "Dir::State::status="+status, "-o", "Dir::Cache::archives="+archives, tl.pkg)).Err())
	node.Put(archives, "/srv/debs")
	node.Sh(`printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
		cp /srv/debs/*.deb /var/cache/apt/archives; DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-download /srv/debs/*.deb; rm -r /srv/debs
		` + tl.setup)
}

func indented(text, indent string) string {
	return indent + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+indent) + "\n"
}

func nodectlSpec(w *workload) string {
	var out strings.Builder
	out.WriteString("apiVersion: nodectl/v1\nfiles:\n")
	for i, f := range w.files {
		fmt.Fprintf(&out, "  - path: %s\n    mode: \"0644\"\n    content: |\n%s", f.path, indented(f.content, "      "))
		if i < len(w.services) {
			fmt.Fprintf(&out, "    restarts: [%s]\n", w.services[i])
		}
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "  - {path: %s, source: %s, sha256: %q, mode: \"0755\"}\n", b.path, b.source, b.sha256)
	}
	out.WriteString("services:\n")
	for _, name := range w.services {
		fmt.Fprintf(&out, "  - {name: %s, unit: %q, health: {settle: 0s}}\n", name, unitText)
	}
	return out.String()
}

// cfenginePolicy loads no standard library, which is the fastest way to run CFEngine.
func cfenginePolicy(w *workload) string {
	var out strings.Builder
	out.WriteString(`body common control { bundlesequence => {"files", "services"}; }
body perms mode(m) { mode => "$(m)"; rxdirs => "false"; }
body classes changed(c) { promise_repaired => {"$(c)"}; }
body copy_from checked(from) { source => "$(from)"; compare => "digest"; verify => "true"; copy_backup => "false"; }
bundle agent files { files:
`)
	const promise = `"%s" create => "true", perms => mode("644"), content => "%s"`
	for i, f := range w.files {
		fmt.Fprintf(&out, promise, f.path, f.content)
		if i < len(w.services) {
			fmt.Fprintf(&out, `, classes => changed("conf%d")`, i)
		}
		out.WriteString(";\n")
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "%q copy_from => checked(%q), perms => mode(\"755\");\n", b.path, b.source)
	}
	for _, name := range w.services {
		fmt.Fprintf(&out, promise+`, classes => changed("units");`+"\n", "/etc/systemd/system/"+name, unitText)
	}
	out.WriteString("}\nbundle agent services { classes:\n")
	for i, name := range w.services {
		fmt.Fprintf(&out, `"up%d" expression => returnszero("/bin/systemctl --quiet is-active %s", "noshell");`+"\n", i, name)
	}
	out.WriteString("commands:\nunits:: \"/bin/systemctl daemon-reload\";\n")
	for i, name := range w.services {
		fmt.Fprintf(&out, "conf%d|!up%[1]d:: \"/bin/systemctl restart %s\";\n", i, name)
	}
	return out.String() + "}\n"
}

func puppetManifest(w *workload) string {
	var out strings.Builder
	for _, dir := range w.folders() {
		fmt.Fprintf(&out, "file { '%s': ensure => directory }\n", dir)
	}
	for _, f := range w.files {
		fmt.Fprintf(&out, "file { '%s': mode => '0644', content => '%s' }\n", f.path, f.content)
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "file { '%s': ensure => file, mode => '0755', source => '%s', checksum => sha256, checksum_value => '%s' }\n", b.path, b.source, b.sha256)
	}
	for i, name := range w.services {
		fmt.Fprintf(&out, "file { '/etc/systemd/system/%s': content => '%s' }\n~> service { '%[1]s': ensure => running, provider => systemd, subscribe => File['%[3]s'] }\n",
			name, unitText, w.files[i].path)
	}
	return out.String()
}

func ansiblePlay(w *workload) string {
	var out strings.Builder
	out.WriteString("- hosts: all\n  gather_facts: false\n  tasks:\n")
	for _, dir := range w.folders() {
		fmt.Fprintf(&out, "  - file: {path: %s, state: directory}\n", dir)
	}
	for i, f := range w.files {
		fmt.Fprintf(&out, "  - {copy: {dest: %s, mode: \"0644\", content: %q}, register: f%d}\n", f.path, f.content, i)
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "  - copy: {dest: %s, src: %s, remote_src: true, mode: \"0755\"}\n", b.path, b.source)
	}
	for i, name := range w.services {
		fmt.Fprintf(&out, "  - {copy: {dest: /etc/systemd/system/%s, content: %q}, register: unit}\n", name, unitText)
		fmt.Fprintf(&out, "  - systemd: {name: %s, daemon_reload: \"{{ unit.changed }}\", state: \"{{ 'restarted' if f%d.changed else 'started' }}\"}\n", name, i)
	}
	return out.String()
}
