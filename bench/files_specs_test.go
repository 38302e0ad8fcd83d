//go:build bench

package bench

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// This file puts the files workloads in the language of each tool.

func indented(text, indent string) string {
	return indent + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+indent) + "\n"
}

func (w *files) nodectlSpec() string {
	var out strings.Builder
	out.WriteString("apiVersion: nodectl/v1\nfiles:\n")
	for i, f := range w.texts {
		fmt.Fprintf(&out, "  - path: %s\n    mode: \"0644\"\n    content: |\n%s", f.path, indented(f.content, "      "))
		if i < len(w.services) {
			fmt.Fprintf(&out, "    restarts: [%s]\n", w.services[i])
		}
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "  - {path: %s, source: %s, sha256: %q, mode: \"0755\"}\n", b.path, b.source, b.sha256)
	}
	if len(w.services) > 0 {
		out.WriteString("services:\n")
	}
	for _, name := range w.services {
		fmt.Fprintf(&out, "  - {name: %s, unit: %q, health: {settle: 0s}}\n", name, unitText)
	}
	return out.String()
}

// splitSpec returns a document for each folder, by its name.
func (w *files) splitSpec() map[string]string {
	documents := map[string]string{}
	for texts := range slices.Chunk(w.texts, filesPerFolder) {
		documents[path.Base(path.Dir(texts[0].path))+".yaml"] = (&files{texts: texts}).nodectlSpec()
	}
	return documents
}

// cfenginePolicy loads no standard library, which is the fastest way to run CFEngine.
func (w *files) cfenginePolicy() string {
	var out strings.Builder
	out.WriteString(`body common control { bundlesequence => {"files", "services"}; }
body perms mode(m) { mode => "$(m)"; rxdirs => "false"; }
body classes changed(c) { promise_repaired => {"$(c)"}; }
body copy_from checked(from) { source => "$(from)"; compare => "digest"; verify => "true"; copy_backup => "false"; }
bundle agent files { files:
`)
	const promise = `"%s" create => "true", perms => mode("644"), content => "%s"`
	for i, f := range w.texts {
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

func (w *files) puppetManifest() string {
	var out strings.Builder
	for _, dir := range w.folders() {
		fmt.Fprintf(&out, "file { '%s': ensure => directory }\n", dir)
	}
	for _, f := range w.texts {
		fmt.Fprintf(&out, "file { '%s': mode => '0644', content => '%s' }\n", f.path, f.content)
	}
	for _, b := range w.binaries {
		fmt.Fprintf(&out, "file { '%s': ensure => file, mode => '0755', source => '%s', checksum => sha256, checksum_value => '%s' }\n", b.path, b.source, b.sha256)
	}
	for i, name := range w.services {
		fmt.Fprintf(&out, "file { '/etc/systemd/system/%s': content => '%s' }\n~> service { '%[1]s': ensure => running, provider => systemd, subscribe => File['%[3]s'] }\n",
			name, unitText, w.texts[i].path)
	}
	return out.String()
}

func (w *files) ansiblePlay() string {
	var out strings.Builder
	out.WriteString("- hosts: all\n  gather_facts: false\n  tasks:\n")
	for _, dir := range w.folders() {
		fmt.Fprintf(&out, "  - file: {path: %s, state: directory}\n", dir)
	}
	for i, f := range w.texts {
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
