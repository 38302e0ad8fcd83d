//go:build bench

package bench

import (
	"fmt"
	"regexp"
	"strings"
)

// This file puts the web host in the language of each tool, with the tool's own types for packages, users, templates and edits.

func (webHost) nodectlSpec() string {
	var out strings.Builder
	fmt.Fprintf(&out, "apiVersion: nodectl/v1\nvars: {domain: %s}\npackages: [%s]\nusers:\n", domain, strings.Join(webPackages, ", "))
	for _, name := range webUsers {
		fmt.Fprintf(&out, "  - {name: %s, shell: /bin/bash}\n", name)
	}
	out.WriteString("files:\n")
	for site := range sites {
		fmt.Fprintf(&out, "  - {path: %s, template: %s, mode: \"0644\", restarts: [nginx]}\n", sitePath(site), templateName(site))
	}
	out.WriteString("edits:\n")
	for i, e := range webEdits {
		fmt.Fprintf(&out, "  - {name: e%d, path: %s, match: %q, line: %q, restarts: [%s]}\n", i, e.path, "^"+e.start, e.line, e.restarts)
	}
	out.WriteString("services:\n")
	for _, name := range webServices {
		fmt.Fprintf(&out, "  - {name: %s, state: running, health: {settle: 0s}}\n", name)
	}
	return out.String()
}

func (webHost) cfenginePolicy() string {
	var out strings.Builder
	out.WriteString(`body common control { bundlesequence => {"packages", "files", "services"}; }
body package_module apt_get {
  query_installed_ifelapsed => "60"; query_updates_ifelapsed => "1440"; interpreter => "/usr/bin/python3";
  default_options => {"--no-install-recommends"};
}
body perms mode(m) { mode => "$(m)"; rxdirs => "false"; }
body classes changed(c) { promise_repaired => {"$(c)"}; }
body edit_defaults plain { edit_backup => "false"; max_file_size => "1m"; }
body replace_with value(v) { replace_value => "$(v)"; occurrences => "all"; }
bundle edit_line replace(pattern, line) { replace_patterns: "$(pattern)" replace_with => value("$(line)"); }
bundle agent packages { packages:
`)
	for _, name := range webPackages {
		fmt.Fprintf(&out, "%q policy => \"present\", package_module => apt_get;\n", name)
	}
	out.WriteString("users:\n")
	for _, name := range webUsers {
		fmt.Fprintf(&out, "%q policy => \"present\", shell => \"/bin/bash\", home_dir => \"/home/%[1]s\";\n", name)
	}
	fmt.Fprintf(&out, "}\nbundle agent files { vars: \"values\" data => '{\"domain\": %q}';\nfiles:\n", domain)
	for site := range sites {
		fmt.Fprintf(&out, `%q create => "true", perms => mode("644"), edit_template => %q, template_method => "mustache", template_data => @(values), `+
			`edit_defaults => plain, classes => changed("nginx");`+"\n", sitePath(site), templatePath(site))
	}
	for _, name := range webUsers {
		fmt.Fprintf(&out, "\"/home/%s/.\" create => \"true\";\n", name)
	}
	className := strings.NewReplacer("-", "_").Replace
	for _, e := range webEdits {
		fmt.Fprintf(&out, `%q edit_line => replace("^(?!%s$)%s.*", %q), edit_defaults => plain, classes => changed("%s_edited");`+"\n",
			e.path, regexp.QuoteMeta(e.line), e.start, e.line, className(e.restarts))
	}
	out.WriteString("}\nbundle agent services { classes:\n")
	for _, name := range webServices {
		fmt.Fprintf(&out, `"%s_up" expression => returnszero("/bin/systemctl --quiet is-active %s", "noshell");`+"\n", className(name), name)
	}
	out.WriteString("commands:\n")
	for _, name := range webServices {
		fmt.Fprintf(&out, "%s|%[1]s_edited|!%[1]s_up:: \"/bin/systemctl restart %s\";\n", className(name), name)
	}
	return out.String() + "}\n"
}

func (webHost) puppetManifest() string {
	var out strings.Builder
	fmt.Fprintf(&out, "$domain = '%s'\nPackage <| |> -> File <| |>\nPackage <| |> -> File_line <| |>\n", domain)
	for _, name := range webPackages {
		fmt.Fprintf(&out, "package { '%s': ensure => installed, install_options => ['--no-install-recommends'] }\n", name)
	}
	for _, name := range webUsers {
		fmt.Fprintf(&out, "user { '%s': ensure => present, shell => '/bin/bash', managehome => true }\n", name)
	}
	for site := range sites {
		fmt.Fprintf(&out, "file { '%s': mode => '0644', content => epp('%s'), notify => Service['nginx'] }\n", sitePath(site), templatePath(site))
	}
	for i, e := range webEdits {
		notify := "[]"
		if e.restarts != "" {
			notify = "Service['" + e.restarts + "']"
		}
		fmt.Fprintf(&out, "file_line { 'e%d': path => '%s', match => '^%s', line => '%s', notify => %s }\n", i, e.path, e.start, e.line, notify)
	}
	for _, name := range webServices {
		fmt.Fprintf(&out, "service { '%s': ensure => running, provider => systemd }\n", name)
	}
	return out.String()
}

func (webHost) ansiblePlay() string {
	var out strings.Builder
	fmt.Fprintf(&out, "- hosts: all\n  gather_facts: false\n  vars: {domain: %s}\n  tasks:\n", domain)
	fmt.Fprintf(&out, "  - apt: {name: [%s], install_recommends: false}\n", strings.Join(webPackages, ", "))
	for _, name := range webUsers {
		fmt.Fprintf(&out, "  - user: {name: %s, shell: /bin/bash}\n", name)
	}
	for site := range sites {
		fmt.Fprintf(&out, "  - {template: {dest: %s, src: %s, mode: \"0644\"}, notify: nginx}\n", sitePath(site), templatePath(site))
	}
	for _, e := range webEdits {
		fmt.Fprintf(&out, "  - {lineinfile: {path: %s, regexp: %q, line: %q}, notify: [%s]}\n", e.path, "^"+e.start, e.line, e.restarts)
	}
	for _, name := range webServices {
		fmt.Fprintf(&out, "  - systemd: {name: %s, state: started}\n", name)
	}
	out.WriteString("  handlers:\n")
	for _, name := range webServices {
		fmt.Fprintf(&out, "  - {name: %s, systemd: {name: %[1]s, state: restarted}}\n", name)
	}
	return out.String()
}
