// Package importer describes files, units, packages and accounts as they are, so that applying the result changes nothing.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/config/wiring"
	"nodectl/internal/node/rootfs"
)

// keep leaves on the node what was there before nodectl, should it leave the spec.
const keep = "keep"

type importer struct {
	*wiring.Parts
	owners *rootfs.Owners
	output fs.FileInfo

	// files are by place, so that a path that was named twice, or by two routes, appears once.
	files    map[string]spec.File
	services map[string]spec.Service
	packages map[string]spec.Package
	users    map[string]spec.User
	groups   map[string]spec.Group
	// ofUnits are the places that the entries of services stand for.
	ofUnits []string
	// inlined counts the bytes of content that the spec holds.
	inlined int
}

// Import returns a spec for paths, units, and IDs such as user:NAME. An argument with a slash is a path.
// The spec holds no secret. What is skipped is among the run's warnings.
// Output, if not nil, is the file that the spec will be written to.
func Import(ctx context.Context, parts *wiring.Parts, args []string, output fs.FileInfo) (*spec.Merged, error) {
	im := &importer{Parts: parts, owners: parts.FS.Owners(), output: output, files: map[string]spec.File{}, services: map[string]spec.Service{}}
	im.packages, im.users, im.groups = map[string]spec.Package{}, map[string]spec.User{}, map[string]spec.Group{}
	var problems []error
	for _, arg := range args {
		if err := im.add(ctx, arg); err != nil {
			problems = append(problems, fmt.Errorf("cannot import %s: %w", arg, err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	for _, place := range im.ofUnits {
		delete(im.files, place)
	}
	return &spec.Merged{
		Files:    slices.SortedFunc(maps.Values(im.files), func(a, b spec.File) int { return strings.Compare(a.Path, b.Path) }),
		Services: slices.SortedFunc(maps.Values(im.services), func(a, b spec.Service) int { return strings.Compare(a.Name, b.Name) }),
		Packages: slices.SortedFunc(maps.Values(im.packages), func(a, b spec.Package) int { return strings.Compare(a.Name, b.Name) }),
		Users:    slices.SortedFunc(maps.Values(im.users), func(a, b spec.User) int { return strings.Compare(a.Name, b.Name) }),
		Groups:   slices.SortedFunc(maps.Values(im.groups), func(a, b spec.Group) int { return strings.Compare(a.Name, b.Name) }),
	}, nil
}

func (im *importer) add(ctx context.Context, arg string) error {
	switch kind, name, isID := strings.Cut(arg, ":"); {
	case isID && kind == "package":
		return im.addPackage(ctx, name)
	case isID && kind == "user":
		return im.addUser(ctx, name)
	case isID && kind == "group":
		return im.addGroup(ctx, name)
	}
	if !strings.Contains(arg, "/") && arg != "." && arg != ".." {
		return im.addUnit(ctx, arg)
	}
	if im.Host.Offline && !filepath.IsAbs(arg) {
		return errors.New("under --root, give the absolute path that it has inside the root")
	}
	name, err := filepath.Abs(arg)
	if err != nil {
		return err
	}
	if name == "/" {
		return errors.New("name the folders in it that are to be managed")
	}
	return im.addPath(ctx, name)
}
