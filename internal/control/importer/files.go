package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/sniff"
)

// Text beyond these limits is referred to, so that the spec stays one that can be read and edited.
const (
	inlineLimit      = 256 << 10
	totalInlineLimit = spec.MaxSize / 4
)

// unmanageableError says why a path cannot be in a spec. Inside a folder, that is only a warning.
type unmanageableError string

func (e unmanageableError) Error() string { return string(e) }

// addPath adds a path and, if it is a folder, all in it. It follows no symlink at or below the path.
func (im *importer) addPath(ctx context.Context, name string) error {
	f, place, err := im.describe(ctx, name)
	if err != nil {
		return err
	}
	if im.files[place] = f; len(im.files) > spec.MaxTasks {
		return fmt.Errorf("a spec is limited to %d tasks", spec.MaxTasks)
	}
	if f.Type != string(rootfs.Directory) {
		return nil
	}
	children, err := im.FS.List(name)
	if err != nil {
		return err
	}
	for _, child := range children {
		child = path.Join(name, child)
		if behind, _ := im.FS.TypeBehind(child); behind == rootfs.Directory && im.FS.IsMountPoint(child) {
			err = unmanageableError("it is another filesystem, which is imported only if it is named")
		} else if child == spec.DefaultFolder {
			err = unmanageableError("a spec that held its own folder would undo every edit to it")
		} else {
			err = im.addPath(ctx, child)
		}
		if why, ok := errors.AsType[unmanageableError](err); ok {
			im.Host.Diagnostics.Warn(fmt.Sprintf("%q is passed over: %s", child, why))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) describe(ctx context.Context, name string) (f spec.File, place string, err error) {
	seen := im.FS.ObserveAll(ctx, []rootfs.Query{{Path: name, Shallow: true}})[0]
	place, err = im.FS.Resolve(name)
	switch err = cmp.Or(seen.Err, err); {
	case err != nil:
		return f, "", err
	case !seen.Exists():
		return f, "", unmanageableError("it does not exist")
	case seen.Type == rootfs.Special:
		return f, "", unmanageableError("it is " + seen.Type.Noun())
	case !isOneLine(name + seen.Target):
		return f, "", unmanageableError("its name or target is not one line of text")
	case strings.HasPrefix(place+"/", im.Host.StateDir()+"/"):
		return f, "", unmanageableError("it is nodectl's own state")
	case im.isOutput(place):
		return f, "", unmanageableError("the spec is being written to it")
	}
	f = spec.File{Path: name, Target: seen.Target, Entry: spec.Entry{OnRemove: keep}}
	f.Owner, f.Group = im.owners.Names(seen.UID, seen.GID)
	if seen.Type != rootfs.Symlink {
		f.Mode = new(spec.Mode(seen.Mode))
	}
	if seen.Type != rootfs.File {
		f.Type = string(seen.Type)
		return f, place, nil
	}
	f.InPlace = im.FS.IsMountPoint(name)
	return f, place, im.addContent(ctx, &f, place, seen.Private)
}

// isOutput finds the file that the shell has just emptied: applying its entry would empty it again.
func (im *importer) isOutput(place string) bool {
	if im.output == nil {
		return false
	}
	info, err := os.Lstat(place)
	return err == nil && os.SameFile(info, im.output)
}

// addContent puts plain text in the entry, and makes anything else refer to the file itself.
func (im *importer) addContent(ctx context.Context, f *spec.File, place string, inPrivateFolder bool) error {
	digest, size, err := im.FS.HashLocal(ctx, place)
	if err != nil {
		return err
	}
	secret := *f.Mode&0o004 == 0 || inPrivateFolder
	if !secret && size <= inlineLimit {
		data, err := os.ReadFile(place)
		if err != nil {
			return err
		}
		secret = sniff.Credentials(data)
		if !secret && utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 && im.inlined+len(data) <= totalInlineLimit {
			f.Content, im.inlined = new(string(data)), im.inlined+len(data)
			return nil
		}
	}
	if f.Source = []string{place}; secret {
		// Its checksum would give a short secret away.
		f.Secret = new(true)
	} else {
		f.SHA256 = string(digest)
	}
	return nil
}

func isOneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
