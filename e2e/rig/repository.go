package rig

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// RepositoryDir is the folder on a node that its package manager takes for a repository.
const RepositoryDir = "/srv/repo"

// A Package is what a test builds into a .deb or an .rpm.
type Package struct {
	Name, Version string
	// Needs and Conflicts each name one package, if any.
	Needs, Conflicts string
	// Files maps paths to texts. Those under /etc are configuration files, and the rest can be run.
	Files map[string]string
	// Script runs after the files are in place.
	Script string
}

// A Repository is a folder of packages on a node, and the only source that the node's package manager has.
type Repository struct {
	node *Node
	// IsRPM is set for dnf.
	IsRPM bool
}

// WithDnf is a Layer that makes dnf the node's package manager, with an empty database of its own.
func WithDnf() Option {
	return Layer(`apt-get -qq install --no-install-recommends dnf dnf-plugins-core rpm createrepo-c
# This plugin would keep a second repository.
rm /usr/lib/python3/dist-packages/dnf-plugins/local.py
echo ID_LIKE=fedora >>/etc/os-release
mkdir -p /etc/rpm /etc/yum.repos.d /etc/dnf/vars /etc/dnf/plugins
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
echo 1 >/etc/dnf/vars/releasever
printf '[main]\nenabled=1\nlocklist=/etc/dnf/plugins/versionlock.list\n' >/etc/dnf/plugins/versionlock.conf
touch /etc/dnf/plugins/versionlock.list
rpm --initdb`)
}

// NewRepository takes all other repositories from a node, and indexes what RepositoryDir holds already.
func NewRepository(n *Node) *Repository {
	n.t.Helper()
	r := &Repository{node: n, IsRPM: n.Exists("/usr/bin/dnf")}
	n.Sh("rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/apt/lists/*_*; mkdir -p " + RepositoryDir)
	n.Write(r.Config())
	if r.IsRPM {
		// Scripts need a shell, and rpm has no record of Debian's.
		r.Add(Package{Name: "base", Version: "1"})
		n.Sh("dnf -qy install base")
	}
	r.Add()
	return r
}

// Config returns the file that tells the package manager of the repository.
func (r *Repository) Config() (path, text string) {
	if r.IsRPM {
		return "/etc/yum.repos.d/local.repo", "[local]\nname=local\nbaseurl=file://" + RepositoryDir + "\ngpgcheck=0\n"
	}
	return "/etc/apt/sources.list.d/local.list", "deb [trusted=yes] file:" + RepositoryDir + " ./\n"
}

// Add builds packages with the system's own tools, and indexes the folder again. A package's release is 1.
func (r *Repository) Add(packages ...Package) {
	r.node.t.Helper()
	var script strings.Builder
	for _, p := range packages {
		script.WriteString("rm -rf /tmp/build; mkdir -p /tmp/build/root; cd /tmp/build\n")
		for path, text := range p.Files {
			mode := "755"
			if isConfig(path) {
				mode = "644"
			}
			fmt.Fprintf(&script, "printf %%s %s | install -D -m %s /dev/stdin root%s\n", Quote(text), mode, path)
		}
		if r.IsRPM {
			script.WriteString(p.buildRPM())
		} else {
			script.WriteString(p.buildDeb())
		}
	}
	index := `for deb in *.deb; do
		[ -f "$deb" ] || continue
		dpkg-deb --field "$deb"
		printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb")"
	done >Packages`
	if r.IsRPM {
		index = "createrepo_c -q ."
	}
	r.node.Sh(script.String() + "mkdir -p " + RepositoryDir + "; cd " + RepositoryDir + "\n" + index)
}

// File returns the path of a package that Add has built.
func (r *Repository) File(name, version string) string {
	if r.IsRPM {
		return fmt.Sprintf("%s/%s-%s-1.noarch.rpm", RepositoryDir, name, version)
	}
	return fmt.Sprintf("%s/%s_%s-1_all.deb", RepositoryDir, name, version)
}

// Remove deletes the repository, and every copy that the package manager has kept.
func (r *Repository) Remove() {
	r.node.t.Helper()
	r.node.Sh("rm -rf " + RepositoryDir + " /var/cache/apt/archives/*.deb /var/cache/dnf")
}

// ListScript prints the package manager's own account of what is installed, held and only a dependency.
func (r *Repository) ListScript() string {
	if r.IsRPM {
		return "dnf -q --disablerepo='*' repoquery --installed --qf '%{name} %{version} %{reason}'; grep -v -e '^#' -e '^$' /etc/dnf/plugins/versionlock.list || true"
	}
	return "dpkg --audit; dpkg --get-selections; dpkg-query --show; sed -n 's/^Package: /auto /p' /var/lib/apt/extended_states | sort"
}

func isConfig(path string) bool { return strings.HasPrefix(path, "/etc/") }

func field(name, value string) string {
	if value == "" {
		return ""
	}
	return name + ": " + value + "\n"
}

func (p Package) buildDeb() string {
	control := field("Package", p.Name) + field("Version", p.Version+"-1") + field("Depends", p.Needs) + field("Conflicts", p.Conflicts) +
		"Architecture: all\nMaintainer: nodectl\nDescription: for a test\n"
	script := "mkdir root/DEBIAN; printf %s " + Quote(control) + " >root/DEBIAN/control\n"
	for path := range p.Files {
		if isConfig(path) {
			script += "echo " + path + " >>root/DEBIAN/conffiles\n"
		}
	}
	if p.Script != "" {
		script += "printf %s " + Quote("#!/bin/sh -e\n"+p.Script+"\n") + " | install -m 755 /dev/stdin root/DEBIAN/postinst\n"
	}
	return script + "mkdir -p " + RepositoryDir + "; dpkg-deb -Znone --build root " + RepositoryDir + " >/dev/null\n"
}

func (p Package) buildRPM() string {
	spec := field("Name", p.Name) + field("Version", p.Version) + field("Requires", p.Needs) + field("Conflicts", p.Conflicts)
	if p.Name == "base" {
		spec += "Provides: /bin/sh\n"
	}
	spec += "Release: 1\nBuildArch: noarch\nAutoReqProv: no\nLicense: none\nSummary: for a test\n%description\n%install\ncp -a /tmp/build/root/. %{buildroot}\n"
	if p.Script != "" {
		spec += "%post\n" + p.Script + "\n"
	}
	spec += "%files\n"
	for _, path := range slices.Sorted(maps.Keys(p.Files)) {
		if isConfig(path) {
			spec += "%config(noreplace) "
		}
		spec += path + "\n"
	}
	return "printf %s " + Quote(spec) + " >spec; rpmbuild --quiet -bb -D '_topdir /tmp/build' -D '__os_install_post %{nil}' spec; " +
		"mkdir -p " + RepositoryDir + "; mv RPMS/noarch/*.rpm " + RepositoryDir + "\n"
}
