package systemd

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// This file works out which links a unit's [Install] section asks for, by the rules of `systemctl enable`.

// dependencyKeys are the keys of [Install] that ask for a link in another unit's folder, and the suffix of that folder.
var dependencyKeys = []struct{ key, suffix string }{{"WantedBy", ".wants"}, {"RequiredBy", ".requires"}, {"UpheldBy", ".upholds"}}

// isDependencyFolder reports whether a path is like multi-user.target.wants.
func isDependencyFolder(dir string) bool {
	for _, dependency := range dependencyKeys {
		if path.Ext(dir) == dependency.suffix {
			return true
		}
	}
	return false
}

// enabledAs returns the name under which a unit is enabled: a template stands for its default instance.
func (u Unit) enabledAs() string {
	return instantiate(u.Name, u.machine.expand(u.Install.Value("Install", "DefaultInstance"), u.Name))
}

// installNames returns the names that a key of [Install] lists.
func (u Unit) installNames(key string) []string {
	names := u.Install.words("Install", key)
	for i, name := range names {
		names[i] = u.machine.expand(name, u.enabledAs())
	}
	return names
}

// Wanted returns the links that a unit's [Install] section asks for, apart from Also.
// The error lists the settings that systemctl would refuse. The links of the others are still returned.
func (u Unit) Wanted() (Links, error) {
	name := u.enabledAs()
	if !ValidName(name) {
		return nil, badSetting("DefaultInstance", split(name).instance, "it cannot be part of a unit's name")
	}
	var links Links
	var problems []error
	for _, dependency := range dependencyKeys {
		for _, by := range u.installNames(dependency.key) {
			switch {
			case !ValidName(by):
				problems = append(problems, badSetting(dependency.key, by, "expected a unit's full name, such as multi-user.target"))
			// A template gets its instance from the unit that wants it, so that unit must have one.
			case !IsTemplate(name) || split(by).templated:
				links = links.With(Link{Path: path.Join(ConfigDir, by+dependency.suffix, name), Target: u.File})
			}
		}
	}
	for _, alias := range u.installNames("Alias") {
		link, err := u.aliasLink(alias)
		if problems = append(problems, err); link.Path != "" {
			links = links.With(link)
		}
	}
	for _, also := range u.installNames("Also") {
		if !ValidName(also) {
			problems = append(problems, badSetting("Also", also, "expected a unit's full name, such as app.socket"))
		}
	}
	return links, errors.Join(problems...)
}

// aliasLink returns no link and no error for an alias that systemctl ignores.
func (u Unit) aliasLink(alias string) (Link, error) {
	switch path.Ext(u.Name) {
	case ".mount", ".automount", ".swap", ".slice", ".scope":
		// The name of such a unit says what it manages, so it can have no other.
		return Link{}, nil
	}
	if dir, name, inFolder := strings.Cut(alias, "/"); inFolder {
		// This is an old way to write WantedBy or RequiredBy.
		by := strings.TrimSuffix(dir, path.Ext(dir))
		if !isDependencyFolder(dir) || !ValidName(by) || !ValidName(name) || name != u.Name && TemplateOf(name) != u.Name {
			return Link{}, badSetting("Alias", alias, "a folder must end in .wants or .requires, and be followed by this unit's own name; use WantedBy")
		}
		return Link{Path: path.Join(ConfigDir, alias), Target: u.File}, nil
	}
	own := split(u.Name)
	name := instantiate(alias, own.instance)
	other := split(name)
	switch {
	case name == u.Name:
		return Link{}, nil
	case !ValidName(name) || other.suffix != own.suffix:
		return Link{}, badSetting("Alias", alias, "expected a unit's name that ends in "+own.suffix)
	case other.templated != own.templated || own.instance != "" && other.instance != own.instance:
		return Link{}, badSetting("Alias", alias, "a template or an instance needs an alias with the same @ part, and any other unit one with no @")
	case u.LinkedAt != "":
		// A link that leads out of the unit folders would be a second unit, and no alias.
		return Link{Path: path.Join(ConfigDir, name), Target: path.Join(ConfigDir, u.Name)}, nil
	}
	return Link{Path: path.Join(ConfigDir, name), Target: u.File}, nil
}

func badSetting(key, value, advice string) error {
	if specifier := specifierPattern.FindString(value); specifier != "" {
		advice = specifier + " cannot be expanded here: [Install] does not allow it, or it needs the running machine"
	}
	return fmt.Errorf("its [Install] section has %s=%s: %s", key, value, advice)
}
