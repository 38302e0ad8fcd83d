package systemd

import (
	"path"
	"slices"
	"strings"
)

const devNull = "/dev/null"

// Link is a symlink that enables, aliases or masks a unit.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// MaskLink returns the link at path that masks a unit.
func MaskLink(path string) Link { return Link{Path: path, Target: devNull} }

// IsMask reports whether the link leads to /dev/null. In a .wants folder, such a link cancels the dependency.
func (l Link) IsMask() bool { return l.Target == devNull }

// isDependency reports whether the link is in a folder such as multi-user.target.wants.
// systemd goes by the name of such a link, and not by its target.
func (l Link) isDependency() bool { return isDependencyFolder(path.Dir(l.Path)) }

// Links are sorted by path.
type Links []Link

// Has reports whether there is a link at a path.
func (links Links) Has(path string) bool {
	return slices.ContainsFunc(links, func(l Link) bool { return l.Path == path })
}

// With adds the links at whose paths there are none yet.
func (links Links) With(more ...Link) Links {
	links = slices.Clone(links)
	for _, link := range more {
		if !links.Has(link.Path) {
			links = append(links, link)
		}
	}
	slices.SortFunc(links, func(a, b Link) int { return strings.Compare(a.Path, b.Path) })
	return links
}

// Without drops the links at the paths of others.
func (links Links) Without(others Links) Links {
	return slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return others.Has(l.Path) })
}

// Masks returns the links that lead to /dev/null.
func (links Links) Masks() Links {
	return slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return !l.IsMask() })
}

// Enabling adds wanted links. Each takes the place of a link to /dev/null, and leaves any other as it is.
func (links Links) Enabling(wanted Links) Links {
	return links.Without(links.Masks()).With(wanted...).With(links...)
}
