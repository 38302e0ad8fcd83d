//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// webHost is a workload of 5 of Debian's packages, 3 users, 20 templates, 10 edits and 3 services.
type webHost struct{}

const (
	sites  = 20
	domain = "example.com"
)

var (
	webPackages = []string{"nginx", "redis-server", "memcached", "rsync", "logrotate"}
	webServices = []string{"nginx", "redis-server", "memcached"}
	webUsers    = []string{"deploy", "editor", "monitor"}
	webEdits    = []edit{
		{"/etc/ssh/sshd_config", "#?PasswordAuthentication ", "PasswordAuthentication no", ""},
		{"/etc/ssh/sshd_config", "#?PermitRootLogin ", "PermitRootLogin no", ""},
		{"/etc/ssh/sshd_config", "#?MaxAuthTries ", "MaxAuthTries 3", ""},
		{"/etc/ssh/sshd_config", "#?LoginGraceTime ", "LoginGraceTime 30", ""},
		{"/etc/redis/redis.conf", "timeout ", "timeout 300", "redis-server"},
		{"/etc/redis/redis.conf", "databases ", "databases 4", "redis-server"},
		{"/etc/redis/redis.conf", "loglevel ", "loglevel warning", "redis-server"},
		{"/etc/memcached.conf", "-m ", "-m 128", "memcached"},
		{"/etc/memcached.conf", "-p ", "-p 11212", "memcached"},
		{"/etc/logrotate.conf", "rotate ", "rotate 8", ""},
	}
)

// edit replaces the line that starts with a pattern.
type edit struct{ path, start, line, restarts string }

// withWebPackages takes nginx off the image, and fills the repository.
var withWebPackages = rig.Layer(`apt-get -qq purge --autoremove 'nginx*'
mkdir -p /srv/repo/partial; cd /srv/repo
apt-get -qq install --download-only --no-install-recommends -o Dir::Cache::archives=/srv/repo ` + strings.Join(webPackages, " ") + `
for deb in *%*.deb; do mv "$deb" "${deb//%/}"; done
rm -r partial lock`)

func (webHost) contenders() []string { return []string{"nodectl", "cfengine", "puppet", "ansible"} }

func (webHost) units() []string { return webServices }

func (webHost) cleanNode(t *testing.T, _ tool) arena {
	a := newArena(t, rig.Layer(installPeers), withWebPackages)
	rig.NewRepository(a.Node)
	a.Sh("apt-get -qq update")
	return a
}

func sitePath(site int) string     { return fmt.Sprintf("/etc/nginx/conf.d/site%02d.conf", site) }
func templateName(site int) string { return fmt.Sprintf("site%02d.template", site) }
func templatePath(site int) string { return inputs + "/" + templateName(site) }

// siteText is a template, or with the variable's value in place of its name, what that gives.
func siteText(site, revision int, variable string) string {
	return fmt.Sprintf("server {\n  listen 127.0.0.1:%d;\n  server_name site%d.%s;\n  return 200 revision-%d;\n}\n", 8000+site, site, variable, revision)
}

func (w webHost) give(a arena, tl tool, revision int) {
	variable := "{{ domain }}"
	if tl.language == puppet {
		variable = "<%= $domain %>"
	}
	texts := map[string]string{templateName(0): siteText(0, revision, variable)}
	if revision == 0 {
		for site := 1; site < sites; site++ {
			texts[templateName(site)] = siteText(site, 0, variable)
		}
		write := map[language]func() string{nodectl: w.nodectlSpec, cfengine: w.cfenginePolicy, puppet: w.puppetManifest, ansible: w.ansiblePlay}
		texts[string(tl.language)] = write[tl.language]()
	}
	a.writeInputs(texts)
}

func (webHost) check(a arena, revision int) {
	script := "dpkg -s " + strings.Join(webPackages, " ") + " >/dev/null; id " + strings.Join(webUsers, " ") + " >/dev/null\n"
	for _, e := range webEdits {
		script += fmt.Sprintf(`test "$(grep -E -- %s %s)" = %s`+"\n", rig.Quote("^"+e.start), e.path, rig.Quote(e.line))
	}
	want := siteText(0, revision, domain)
	for site := 1; site < sites; site++ {
		want += siteText(site, 0, domain)
	}
	result := a.Try("set -e\n" + script + "cat /etc/nginx/conf.d/site*.conf")
	require.Equal(a.t, strings.TrimSpace(want), strings.TrimSpace(result.Stdout), "%s\n%s", result.Stderr, a.Sh("tail -n 30 /srv/output"))
	require.Equal(a.t, fmt.Sprint("revision-", revision), a.Sh("curl -sS http://127.0.0.1:8000/"))
	require.Equal(a.t, "databases\n4", a.Sh("redis-cli config get databases"))
}
