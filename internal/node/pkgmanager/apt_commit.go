package pkgmanager

import (
	"cmp"
	"context"
	_ "embed" // for the stand-in of systemctl
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/command"
	"nodectl/internal/storage/crash"
)

//go:embed systemctl.sh
var quietSystemctl []byte

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// keepConffiles has dpkg leave a configuration file alone that differs from the package's.
var keepConffiles = []string{"--force-confdef", "--force-confold"}

// aptCommit is one call of Commit.
type aptCommit struct {
	*apt
	Change
	dir string
	// path is where maintainer scripts look for programs.
	path string
}

func (a *apt) Commit(ctx context.Context, dir string, change Change) (stays []string, err error) {
	c := &aptCommit{apt: a, Change: change, dir: dir, path: filepath.Join(dir, "bin") + ":" + systemPath}
	err = cmp.Or(os.MkdirAll(filepath.Join(dir, "lists"), 0o700), os.MkdirAll(filepath.Join(dir, "bin"), 0o700),
		os.WriteFile(filepath.Join(dir, "bin", "systemctl"), quietSystemctl, 0o700))
	if err != nil {
		return nil, err
	}
	// dpkg syncs its own files, but not what scripts write.
	defer unix.Sync()
	if err := c.changeVersions(ctx); err != nil {
		return nil, err
	}
	crash.Point("packages changed")
	if stays, err = c.dropResidues(ctx); err != nil {
		return nil, err
	}
	return stays, c.mark(ctx)
}

func (c *aptCommit) run(ctx context.Context, args ...string) error {
	if err := c.awaitLocks(ctx); err != nil {
		return err
	}
	return command.Options{Timeout: commitTimeout, Env: []string{
		"LC_ALL=C.UTF-8", "DEBIAN_FRONTEND=noninteractive", "UCF_FORCE_CONFFOLD=1",
		"APT_LISTCHANGES_FRONTEND=none", "APT_LISTBUGS_FRONTEND=none", "NEEDRESTART_SUSPEND=1",
		"PATH=" + c.path, "NODECTL_QUIET_UNITS=" + strings.Join(c.Quiet, " "),
	}}.Run(ctx, args...)
}

// aptGet knows no repository, so it can neither download nor choose anything.
func (c *aptCommit) aptGet() []string {
	args := withLists(c.dir, "apt-get", "--reinstall", "--no-install-recommends",
		"-o", "Dir::Etc::SourceList=/dev/null", "-o", "Dir::Etc::SourceParts=/dev/null",
		"-o", "DPkg::Path="+c.path, "-o", "DPkg::Use-Pty=false", "-o", fmt.Sprint("DPkg::Lock::Timeout=", int(lockTimeout.Seconds())))
	for _, option := range keepConffiles {
		args = append(args, "-o", "DPkg::Options::="+option)
	}
	return args
}

func (c *aptCommit) changeVersions(ctx context.Context) error {
	if err := c.awaitLocks(ctx); err != nil {
		return err
	}
	s, err := c.readStatus()
	if err == nil && s.interrupted {
		// Any write makes dpkg merge its journal, without which apt does not start. This one runs no script.
		err = c.run(ctx, "dpkg", "--set-selections")
	}
	if err != nil {
		return err
	}
	install, remove := c.split(s.inventory())
	args, unpacked, err := c.unpackAgain(ctx, install, s.inventory())
	if err != nil {
		return err
	}
	for _, p := range remove {
		if !p.Broken {
			args = append(args, p.Name+"-")
		} else if err := c.run(ctx, "dpkg", "--force-remove-reinstreq", "--force-depends", "--remove", p.Name); err != nil {
			// apt would want to install it again first.
			return err
		}
	}
	if len(args) > 0 || unpacked {
		if err := c.installExactly(ctx, args, namesOf(remove)); err != nil {
			return err
		}
	}
	if s, err = c.readStatus(); err != nil {
		return err
	}
	for _, entry := range s.entries {
		if strings.HasPrefix(entry.state(), "triggers-") {
			return cmp.Or(c.run(ctx, "dpkg", "--triggers-only", "--pending"), c.verify(s.inventory()))
		}
	}
	return c.verify(s.inventory())
}

// unpackAgain gives dpkg the packages that were left unfinished at the right version, since apt
// fails on those. apt then configures them. It returns the files of the others.
func (c *aptCommit) unpackAgain(ctx context.Context, install []Package, now Inventory) (rest []string, unpacked bool, err error) {
	files, err := c.paths(install)
	if err != nil {
		return nil, false, err
	}
	var unfinished []string
	for i, p := range install {
		if has := now.Get(p.Name); has.Broken && has.Version == p.Version {
			unfinished = append(unfinished, files[i])
		} else {
			rest = append(rest, files[i])
		}
	}
	if len(unfinished) == 0 {
		return rest, false, nil
	}
	return rest, true, c.run(ctx, slices.Concat([]string{"dpkg", "--force-depends", "--unpack"}, unfinished)...)
}

func (c *aptCommit) installExactly(ctx context.Context, args, removals []string) error {
	changed, err := c.simulate(ctx, c.aptGet(), args)
	if err != nil {
		return err
	}
	for _, p := range changed {
		if !p.Installed() && !slices.Contains(removals, p.Name) {
			return fmt.Errorf("it would remove %s too, which the plan did not include; remove or upgrade that by hand", p.Name)
		}
	}
	return c.run(ctx, slices.Concat(c.aptGet(), unattended, []string{"install"}, args)...)
}

// dropResidues makes dpkg forget the packages that it did not know before. It runs no
// purge script, since those delete data: PostgreSQL's removes every database.
func (c *aptCommit) dropResidues(ctx context.Context) (stays []string, err error) {
	s, err := c.readStatus()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, p := range c.Packages {
		entry, known := s.entries[p.Name]
		if p.Installed() || p.Residue || !known || entry.state() == "not-installed" && !strings.HasPrefix(entry.field("Status"), "install ") {
			continue
		}
		conffiles := entry.conffiles()
		if i := slices.IndexFunc(conffiles, func(f conffile) bool { return f.modified }); i >= 0 {
			stays = append(stays, fmt.Sprintf("%s was edited, so the configuration files of %s stay", conffiles[i].path, p.Name))
			continue
		}
		if err := os.Remove(c.infoFile(entry, "postrm")); err != nil && !os.IsNotExist(err) {
			return nil, err
		}
		names = append(names, p.Name)
	}
	if len(names) == 0 {
		return stays, nil
	}
	return stays, c.run(ctx, append([]string{"dpkg", "--purge"}, names...)...)
}

// mark sets holds, and tells apt which packages are only dependencies. It takes all from files for chosen ones.
func (c *aptCommit) mark(ctx context.Context) error {
	now, err := c.Describe(ctx)
	for _, step := range []struct {
		verb string
		due  func(want, has Package) bool
	}{
		{"auto", func(want, has Package) bool { return want.Auto && !has.Auto }},
		{"manual", func(want, has Package) bool { return !want.Auto && has.Auto }},
		{"hold", func(want, has Package) bool { return want.Held && !has.Held }},
		{"unhold", func(want, has Package) bool { return !want.Held && has.Held }},
	} {
		if names := c.where(now, step.due); err == nil && len(names) > 0 {
			err = c.run(ctx, withLists(c.dir, "apt-mark", append([]string{step.verb}, names...)...)...)
		}
	}
	return err
}
