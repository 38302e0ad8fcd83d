package spec

import (
	"path"
	"strings"
)

// Package is a package of apt or dnf. It may be written as its Name alone.
type Package struct {
	Name         string `yaml:"name" spec:"required,expand,line,id" doc:"The package's name."`
	State        string `yaml:"state" spec:"expand" enum:"present,absent" alias:"ensure" doc:"Default present."`
	Version      string `yaml:"version" spec:"expand,line,notEmpty" doc:"The version, in which * stands for anything. Left out, any version will do."`
	Hold         *bool  `yaml:"hold" spec:"expand" doc:"Keep upgrades from changing it. Left out, that stays as it is."`
	Irreversible bool   `yaml:"irreversible" doc:"Allow a change that cannot be undone, because no file of the present version can be had."`
	// Source lists mirrors. A local path is absolute.
	Source        []string `yaml:"source" spec:"local,notEmpty" alias:"src,url,deb,rpm" doc:"A .deb or .rpm: a path (relative to the spec file), a URL, or a list of mirrors."`
	SHA256        string   `yaml:"sha256" spec:"expand" alias:"checksum,hash" doc:"The checksum of the source. A remote source needs this or sha512."`
	SourceOptions `yaml:",inline"`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`
}

func (p *Package) FromText(text string) error {
	p.Name = text
	return nil
}

func (p *Package) Check() error {
	c := p.begin()
	switch extension := path.Ext(p.Name); {
	case extension == ".deb" || extension == ".rpm":
		c.refuse(true, "name", "packages: give a file as {name: NAME, source: FILE}")
	case strings.Contains(p.Name, "="):
		c.refuse(true, "name", "packages: give a version as {name: NAME, version: VERSION}")
	case p.Name != "":
		c.refuse(!madeOf(p.Name, "_-+.:") || !madeOf(p.Name[:1], "") || strings.HasSuffix(p.Name, "-"), "name",
			"packages: a name has letters, digits and _-+.; write several as [a, b], in the spec or a --vars file")
	}
	c.refuse(p.Version == "latest", "version", "version: nodectl does not follow the newest version, so that a spec means the same each day; name one, or leave it out")
	c.refuse(p.Version != "" && (!madeOf(p.Version, "_-+.:~^*") || p.Version[0] == '-'), "version", "version: expected one version, such as 1.2.3-1 or 1.2.*")
	if p.State == "present" {
		p.State = ""
	}
	switch {
	case p.State == "absent":
		c.forbid("makes no sense with `state: absent`", "version", "hold", "source")
	case len(p.Source) > 0:
		c.forbid("makes no sense with a source, which holds one version", "version")
		c.source(p.Source, &p.SHA256, &p.SourceOptions)
		return c.err()
	}
	c.forbid("needs a source", "sha256", "sha512", "headers", "ca")
	return c.err()
}
