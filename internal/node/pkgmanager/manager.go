// Package pkgmanager drives apt and dnf. Choosing packages may use the network.
// Changing them never does: Commit takes an exact list, with a file for each.
package pkgmanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"nodectl/internal/node/command"
	"nodectl/internal/node/host"
	"nodectl/internal/storage/content"
)

// Package is a package as it is, or is to be. Its JSON is a stored format.
type Package struct {
	// Name has an architecture only if that is not the node's own.
	Name string `json:"name"`
	// Version is empty for a package that is not installed.
	Version string `json:"version,omitempty"`
	// Residue means that it is not installed, and that its configuration files are still there, or may stay.
	Residue bool `json:"residue,omitempty"`
	// Broken means that its installation or removal was begun and not finished.
	Broken bool `json:"broken,omitempty"`
	Held   bool `json:"held,omitempty"`
	// Auto means that it was installed only because another package needs it.
	Auto bool `json:"auto,omitempty"`
	// File is its .deb or .rpm, if that is stored.
	File content.Digest `json:"file,omitempty"`

	Details `json:"-"`
}

// Installed reports whether the package has a version.
func (p Package) Installed() bool { return p.Version != "" }

func (p Package) String() string { return strings.TrimSpace(p.Name + " " + p.Version) }

// Fits reports whether a version is one that a pattern asks for. The pattern may leave out the epoch and the release.
func Fits(pattern, version string) bool {
	withoutEpoch := version[strings.IndexByte(version, ':')+1:]
	upstream := withoutEpoch[:max(strings.LastIndexByte(withoutEpoch, '-'), 0)]
	return slices.ContainsFunc([]string{version, withoutEpoch, upstream}, func(form string) bool {
		fits, _ := path.Match(pattern, form)
		return fits
	})
}

// Details are what only a plan needs to know of a package.
type Details struct {
	// Needs and Recommends list alternatives, of which one will do. Versions are left out.
	Needs, Recommends [][]string
	Provides          []string
	Essential         bool
	// Scripted means that it has maintainer scripts.
	Scripted bool
	// EtcFiles are the paths under /etc that it ships.
	EtcFiles []string
}

// Inventory is what the node has.
type Inventory struct {
	Packages map[string]Package
	// Suffix is how a name is marked as being of the node's own architecture.
	Suffix string
}

// Get returns a package that is not installed for a name that is unknown.
func (i Inventory) Get(name string) Package {
	name = strings.TrimSuffix(name, i.Suffix)
	p := i.Packages[name]
	p.Name = name
	return p
}

// Request asks for some packages.
type Request struct {
	// Install has names, each with a version or a pattern if it matters. Files are paths of package files.
	Install []Package
	Files   []string
	Remove  []string
}

// Change takes the node to an exact list of packages.
type Change struct {
	Packages []Package
	// Path returns where the file of a package that is to be installed can be read.
	Path func(Package) (string, error)
	// Redo installs again what looks installed, since an earlier attempt was cut off.
	Redo bool
	// Quiet are the units that maintainer scripts must not start.
	Quiet []string
}

// Manager is the node's package manager. Its methods keep their temporary files in dir.
type Manager interface {
	// Installed starts no process unless the packages have changed. It leaves Details and Auto out.
	Installed(context.Context) (Inventory, error)
	// Describe is Installed with nothing left out. It waits for any other program that is changing packages.
	Describe(context.Context) (Inventory, error)
	// Inspect returns the package in a file.
	Inspect(ctx context.Context, path string) (Package, error)
	// Resolve returns every package that a request changes, as it will be.
	Resolve(ctx context.Context, dir string, request Request) ([]Package, error)
	// Download returns a file for each package.
	Download(ctx context.Context, dir string, packages []Package) ([]string, error)
	// Recover returns a file for a package as it is installed.
	Recover(ctx context.Context, dir string, installed Package) (string, error)
	// Removable returns the paths that go with some installed packages. It leaves configuration files out.
	Removable(ctx context.Context, names []string) ([]string, error)
	// Owned returns the paths of all packages.
	Owned(context.Context) ([]string, error)
	// Commit makes a change, from whatever state an earlier attempt left. It returns what had to stay.
	Commit(ctx context.Context, dir string, change Change) (stays []string, err error)
	// CanHold says why packages cannot be held, or returns nil.
	CanHold() error
	// Extension ends the name of a package file.
	Extension() string
}

// Find returns the manager of the running system.
func Find(h *host.Host) (Manager, error) {
	release, _ := os.ReadFile("/etc/os-release")
	isRedHat := regexp.MustCompile(`(?m)^ID(_LIKE)?=.*\b(fedora|rhel|centos)\b`).Match(release)
	if _, err := exec.LookPath("apt-get"); err == nil && !isRedHat {
		return &apt{host: h, database: "/var/lib/dpkg"}, nil
	}
	// Where dnf is version 5, version 4 has one of the other names.
	for _, program := range []string{"dnf-3", "dnf4", "dnf"} {
		if _, err := exec.LookPath(program); err == nil {
			return &dnf{host: h, program: program}, nil
		}
	}
	return nil, errors.New("this node has neither apt nor dnf")
}

const (
	lockTimeout   = 10 * time.Minute
	queryTimeout  = 15 * time.Minute
	commitTimeout = 45 * time.Minute
)

// awaitLock returns once no other program holds a lock file.
func awaitLock(ctx context.Context, h *host.Host, path string) error {
	file, err := os.Open(path)
	if err != nil {
		// It has never been taken, or this user could only look anyway.
		return nil
	}
	defer file.Close()
	told := false
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
			return struct{}{}, backoff.Permanent(err)
		}
		if !told {
			h.Log.Info().Msgf("waiting for process %d, which is changing packages", lock.Pid)
			told = true
		}
		return struct{}{}, fmt.Errorf("process %d has held %s for %s; try again when it has finished", lock.Pid, path, lockTimeout)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxElapsedTime(lockTimeout))
	return err
}

// withReason replaces "exit status 100" by the lines of a program's output that start with one of some prefixes.
func withReason(err error, output string, prefixes ...string) error {
	failure, ok := errors.AsType[*command.OutputError](err)
	if !ok {
		return err
	}
	var reasons []string
	for line := range strings.Lines(output + "\n" + failure.Output) {
		for _, prefix := range prefixes {
			if strings.HasPrefix(line, prefix) {
				reasons = append(reasons, strings.TrimSpace(strings.TrimPrefix(line, "E:")))
			}
		}
	}
	if len(reasons) == 0 {
		return err
	}
	const shown = 4
	return errors.New(strings.Join(reasons[:min(len(reasons), shown)], "; "))
}

// split sorts the packages of a change by what has to happen to them.
func (c *Change) split(now Inventory) (install, remove []Package) {
	for _, p := range c.Packages {
		switch has := now.Get(p.Name); {
		case p.Installed() && (has.Version != p.Version || has.Broken || c.Redo && p.File != ""):
			install = append(install, p)
		case !p.Installed() && has.Installed():
			remove = append(remove, has)
		}
	}
	return install, remove
}

func (c *Change) paths(packages []Package) (paths []string, err error) {
	for _, p := range packages {
		path, err := c.Path(p)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// verify reads the result back.
func (c *Change) verify(now Inventory) error {
	for _, p := range c.Packages {
		if has := now.Get(p.Name); has.Version != p.Version || has.Broken {
			return fmt.Errorf("the package manager reported success, but left %s where %s was asked for", has, p)
		}
	}
	return nil
}

// where returns the names of the installed packages of a change for which a test holds.
func (c *Change) where(now Inventory, holds func(want, has Package) bool) (names []string) {
	for _, p := range c.Packages {
		if p.Installed() && holds(p, now.Get(p.Name)) {
			names = append(names, p.Name)
		}
	}
	return names
}

func namesOf(packages []Package) []string {
	names := make([]string, len(packages))
	for i, p := range packages {
		names[i] = p.Name
	}
	return names
}
