package rootfs

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's own limit on the symlinks in one path.
const maxLinks = 40

// folder is a folder of the node, held open. One that does not exist has no handle.
type folder struct {
	handle int
	stat   unix.Stat_t
	parent *folder
	name   string
	// path has no symlinks in it.
	path string
	// obstacle is what stands where this folder should be, if it does not exist.
	obstacle Type
	gap      *Gap
	// private means that this folder, or one above it, shuts other users out.
	private bool

	// children are the names looked up so far, with no symlink followed. behind says where those that are symlinks lead.
	children, behind map[string]*folder
	mount            *mount
}

func (d *folder) exists() bool { return d.handle != noHandle }

func (d *folder) spot(name string) spot { return spot{dir: d.handle, name: name} }

// firstMissing returns the topmost folder that does not exist on the way to d, or nil.
func (d *folder) firstMissing() *folder {
	if d.exists() {
		return nil
	}
	for d.parent != nil && !d.parent.exists() {
		d = d.parent
	}
	return d
}

// walker opens the folders of one batch, each once. It is not for concurrent use.
type walker struct {
	fs       *FS
	hostRoot string
	root     *folder
	opened   []int
	mounts   *mountTable

	// The paths of a batch mostly come folder by folder.
	lastPath   string
	lastFolder *folder
}

func (f *FS) newWalker() *walker { return &walker{fs: f} }

// handleBudget leaves most of the process's handles to others.
var handleBudget = sync.OnceValue(func() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(max(min(limit.Cur, 1<<16)/4, 16))
})

// full reports whether the walker should be closed before it opens more.
func (w *walker) full() bool { return len(w.opened) >= handleBudget() }

// close gives all handles back. The walker can then be used again.
func (w *walker) close() {
	for _, handle := range w.opened {
		_ = unix.Close(handle)
	}
	w.root, w.opened, w.lastFolder = nil, nil, nil
}

// forget drops what is known of a name that has just been written.
func (w *walker) forget(dir *folder, name string) {
	delete(dir.children, name)
	delete(dir.behind, name)
	w.lastFolder = nil
}

func (w *walker) top() (*folder, error) {
	if w.root != nil {
		return w.root, nil
	}
	hostRoot, err := w.fs.root()
	if err != nil {
		return nil, err
	}
	root := &folder{path: "/"}
	w.hostRoot = hostRoot
	if err := w.open(root); err != nil {
		return nil, err
	}
	w.root = root
	return root, nil
}

// spotOf returns a folder as a name in its parent.
func (w *walker) spotOf(dir *folder) spot {
	if dir.parent == nil {
		return spot{dir: unix.AT_FDCWD, name: w.hostRoot}
	}
	return dir.parent.spot(dir.name)
}

// open gives a folder its handle, or notes what is there instead.
func (w *walker) open(dir *folder) (err error) {
	at := w.spotOf(dir)
	dir.private = dir.parent != nil && dir.parent.private
	dir.handle, err = at.handle(unix.O_PATH | unix.O_DIRECTORY)
	if isMissing(err) {
		stat, err := at.stat()
		dir.handle, dir.obstacle = noHandle, typeOf(&stat)
		return err
	}
	if err != nil {
		return err
	}
	w.opened = append(w.opened, dir.handle)
	err = unix.Fstat(dir.handle, &dir.stat)
	// The root's own mode says nothing: under --root it is often a private temporary folder.
	dir.private = dir.private || dir.parent != nil && dir.stat.Mode&unix.S_IXOTH == 0
	return err
}

// child returns the folder of that name, and follows no symlink.
func (w *walker) child(parent *folder, name string) (*folder, error) {
	if known := parent.children[name]; known != nil {
		return known, nil
	}
	dir := &folder{parent: parent, name: name, path: path.Join(parent.path, name)}
	if err := w.open(dir); err != nil {
		return nil, err
	}
	if parent.children == nil {
		parent.children = map[string]*folder{}
	}
	parent.children[name] = dir
	return dir, nil
}

// literal returns the folder that holds a path, and the last name in it. It follows no symlink.
func (w *walker) literal(nodePath string) (*folder, string, error) {
	parent, name := splitPath(nodePath)
	dir, err := w.top()
	for part := range strings.SplitSeq(parent, "/") {
		if err == nil && part != "" {
			dir, err = w.child(dir, part)
		}
	}
	return dir, name, err
}

// resolve is literal, but follows the symlinks above the path that are safe to follow.
func (w *walker) resolve(nodePath string) (*folder, string, error) {
	if !filepath.IsAbs(nodePath) {
		return nil, "", errors.New("the path is not absolute")
	}
	parent, name := splitPath(nodePath)
	if w.lastFolder != nil && w.lastPath == parent {
		return w.lastFolder, name, nil
	}
	dir, err := w.top()
	if err == nil {
		dir, err = w.descend(dir, parent, new(0))
	}
	if err == nil {
		w.lastPath, w.lastFolder = parent, dir
	}
	return dir, name, err
}

// splitPath calls the root itself "." in the root.
func splitPath(nodePath string) (parent, name string) {
	parent, name = path.Split(path.Clean(nodePath))
	if name == "" {
		return "/", "."
	}
	return parent, name
}

// descend follows a path from a folder, and counts the symlinks on the way in links.
func (w *walker) descend(dir *folder, way string, links *int) (_ *folder, err error) {
	if path.IsAbs(way) {
		dir = w.root
	}
	for name := range strings.SplitSeq(way, "/") {
		switch {
		case name == "" || name == "." || name == ".." && dir.parent == nil:
		case name == "..":
			dir = dir.parent
		default:
			if dir, err = w.enter(dir, name, links); err != nil {
				return nil, err
			}
		}
	}
	return dir, nil
}

// enter returns the folder that one name leads to.
func (w *walker) enter(parent *folder, name string, links *int) (*folder, error) {
	dir, err := w.child(parent, name)
	if err != nil || dir.obstacle != Symlink {
		return dir, err
	}
	if known := parent.behind[name]; known != nil {
		return known, nil
	}
	if *links++; *links > maxLinks {
		return nil, unix.ELOOP
	}
	target, owner, err := readLink(parent.spot(name))
	if err != nil {
		return nil, fmt.Errorf("the symlink %s: %w", dir.path, err)
	}
	behind, err := w.descend(parent, target, links)
	if err == nil {
		err = w.fs.mayFollow(dir, owner, behind)
	}
	if err != nil {
		return nil, err
	}
	if parent.behind == nil {
		parent.behind = map[string]*folder{}
	}
	parent.behind[name] = behind
	return behind, nil
}

// readLink returns the target and the owner of one and the same symlink.
func readLink(at spot) (target string, owner uint32, err error) {
	handle, err := at.handle(unix.O_PATH)
	if err != nil {
		return "", 0, err
	}
	defer unix.Close(handle) //nolint:errcheck // Nothing was written through it.
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return "", 0, err
	}
	if typeOf(&stat) != Symlink {
		return "", 0, errMoved
	}
	target, err = spot{dir: handle}.readlink()
	return target, stat.Uid, err
}

// site is where a path or a place was found to be.
type site struct {
	folder *folder
	name   string
	// asked is the path by which it was found, if any.
	asked string
}

func (s site) spot() spot { return s.folder.spot(s.name) }

// path has no symlinks in it.
func (s site) path() string {
	// Mostly that is the path as it was asked for, which need not be built again.
	if rest, ok := strings.CutPrefix(s.asked, s.folder.path); ok && len(rest) > 1 && rest[0] == '/' && rest[1:] == s.name && s.folder.parent != nil {
		return s.asked
	}
	return path.Join(s.folder.path, s.name)
}

func (w *walker) hostPath(nodePath string) string {
	if w.hostRoot == "/" {
		return nodePath
	}
	return strings.TrimSuffix(w.hostRoot+nodePath, "/")
}
