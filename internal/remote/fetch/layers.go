package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"nodectl/internal/storage/content"
)

const layerTimeout = 30 * time.Minute

// A layer deletes what lower layers have with an empty file of one of these names.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// finding is what one layer says of a path. The zero value leaves that to the layers below.
type finding struct {
	file *os.File
	// symlink is where the path leads instead, and hardLink the file of this layer that it is.
	symlink, hardLink string
	deleted, isOther  bool
}

// openFile returns a file as a container would see it.
func (i *image) openFile(ctx context.Context, name string) (io.ReadCloser, error) {
	name, top := path.Join("/", name), len(i.layers)-1
	for n, links := top, 0; n >= 0; {
		found, err := i.find(ctx, n, name)
		switch {
		case err != nil:
			return nil, err
		case found.file != nil:
			_, err := found.file.Seek(0, io.SeekStart)
			return found.file, err
		case found.isOther:
			return nil, fmt.Errorf("%s is not a regular file", name)
		case found.symlink+found.hardLink != "":
			if links++; links > maxLinks {
				return nil, fmt.Errorf("%s is a loop of symlinks", name)
			}
			if name = cmp.Or(found.symlink, found.hardLink); found.symlink != "" {
				n = top
			}
		case found.deleted:
			n = -1
		default:
			n--
		}
	}
	return nil, fmt.Errorf("the image has no %s", name)
}

var errFound = errors.New("the path was found")

func (i *image) find(ctx context.Context, n int, name string) (found finding, err error) {
	layer, err := i.layer(ctx, n)
	if err != nil {
		return found, err
	}
	isAbove := func(dir string) bool { return strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/") }
	err = unpack(ctx, layer, func(r record) (err error) {
		at := path.Join("/", r.Path)
		dir, base := path.Split(at)
		hidden := dir + strings.TrimPrefix(base, whiteoutPrefix)
		switch {
		case base == opaqueMarker && isAbove(dir), hidden != at && (hidden == name || isAbove(hidden)):
			// This layer may still have the path itself.
			found.deleted = true
			return nil
		case r.Type == Symlink && (at == name || isAbove(at)):
			if found.symlink = path.Join(dir, r.Target, strings.TrimPrefix(name, at)); path.IsAbs(r.Target) {
				found.symlink = path.Join(r.Target, strings.TrimPrefix(name, at))
			}
		case at != name:
			return nil
		case r.hardLink != "":
			found.hardLink = path.Join("/", r.hardLink)
		case r.Type != Regular:
			found.isOther = true
		default:
			if found.file, err = scratchFile(); err == nil {
				_, err = content.Copy(found.file, r.body)
			}
		}
		return cmp.Or(err, errFound)
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	return found, err
}
