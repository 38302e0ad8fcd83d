package loader

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"nodectl/internal/remote/fetch"
)

// mostPermissionWarnings keeps a folder full of such files from burying everything else.
const mostPermissionWarnings = 5

// permissionWarnings names the local parts of a spec that another user can change. That user decides what nodectl does.
func permissionWarnings(in *Inputs, documents []document, locals []fetch.Local) []string {
	c := &permissionCheck{
		users:  trustedIDs(os.Geteuid(), "SUDO_UID"),
		groups: trustedIDs(os.Getegid(), "SUDO_GID"),
		seen:   map[string]bool{},
	}
	sources := in.Sources
	if len(in.Trust) > 0 {
		// A signature vouches for a bundle, whoever can write to it.
		sources, documents = nil, nil
	}
	for _, source := range sources {
		c.visit(source, false)
	}
	for _, file := range in.VarsFiles {
		if !file.IsPipe {
			c.visit(file.Path, false)
		}
	}
	for i := range documents {
		c.visit(documents[i].Name, false)
	}
	for _, local := range locals {
		c.visit(local.Path, false)
	}
	if more := len(c.warnings) - mostPermissionWarnings; more > 0 {
		return append(c.warnings[:mostPermissionWarnings], fmt.Sprintf("other users can change %d more of the spec's files and folders", more))
	}
	return c.warnings
}

// trustedIDs returns root's ID, this process's own, and that of the person who ran sudo.
func trustedIDs(own int, sudoVariable string) []int {
	ids := []int{0, own}
	if caller, err := strconv.Atoi(os.Getenv(sudoVariable)); err == nil {
		ids = append(ids, caller)
	}
	return ids
}

type permissionCheck struct {
	users, groups []int
	seen          map[string]bool
	warnings      []string
}

// visit checks a path, the folders above it, and where symlinks among them lead.
func (c *permissionCheck) visit(path string, isParent bool) {
	if !filepath.IsAbs(path) || c.seen[path] {
		return
	}
	c.seen[path] = true
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	if info.Mode()&fs.ModeSymlink == 0 {
		c.check(path, info, isParent)
	} else if target, err := filepath.EvalSymlinks(path); err == nil {
		c.visit(target, isParent)
	}
	c.visit(filepath.Dir(path), true)
}

func (c *permissionCheck) check(path string, info fs.FileInfo, isParent bool) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.Mode().IsRegular() && !info.IsDir() {
		return
	}
	// In a sticky folder such as /tmp others can add entries, but cannot replace the one that leads to the spec.
	writesMatter := !isParent || info.Mode()&fs.ModeSticky == 0
	var who, cure string
	switch {
	case writesMatter && info.Mode()&0o002 != 0:
		who, cure = "is writable by every user", "run `chmod o-w` on it"
	case writesMatter && info.Mode()&0o020 != 0 && !slices.Contains(c.groups, int(stat.Gid)):
		who, cure = fmt.Sprintf("is writable by the members of group %d", stat.Gid), "run `chmod g-w` on it"
	case !slices.Contains(c.users, int(stat.Uid)):
		who, cure = fmt.Sprintf("belongs to user %d", stat.Uid), "run `chown root` on it"
	default:
		return
	}
	c.warnings = append(c.warnings, fmt.Sprintf("%s %s, who can therefore change what nodectl applies: %s, or move the spec", path, who, cure))
}
