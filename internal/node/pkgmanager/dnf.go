package pkgmanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/command"
	"nodectl/internal/storage/crash"
)

// dnf chooses and fetches packages. rpm then makes the change, since it takes an exact list and asks no repository.

// ask returns a command line. The caller checks holds, which the plugin would only hide versions for.
func (d *dnf) ask(dir string, args ...string) []string {
	line := []string{d.program, "--disableplugin=versionlock", "--color=never"}
	if d.refreshed != dir {
		line, d.refreshed = append(line, "--refresh"), dir
	}
	return append(line, args...)
}

// specOf names a package as NAME-VERSION.ARCH.
func specOf(p Package) string {
	if !p.Installed() {
		return p.Name
	}
	if name, foreign := strings.CutSuffix(p.Name, ".i686"); foreign {
		return name + "-" + p.Version + ".i686"
	}
	return p.Name + "-" + p.Version
}

func specsOf(packages []Package) (specs []string) {
	for _, p := range packages {
		specs = append(specs, specOf(p))
	}
	return specs
}

func dnfFailure(err error, output string) error {
	return withReason(err, output, "Error: ", "No match", " Problem", "  - ", "Installed package ")
}

func (d *dnf) Resolve(ctx context.Context, dir string, request Request) (changed []Package, err error) {
	if version, _ := rpmQuery.Output(ctx, d.program, "--version"); strings.HasPrefix(version, "dnf5") {
		return nil, errors.New("nodectl works with dnf 4, and this is dnf 5; install python3-dnf, which has both side by side")
	}
	if len(request.Remove) > 0 {
		if changed, err = d.simulate(ctx, append([]string{d.program, "--disablerepo=*", "--noautoremove", "remove"}, request.Remove...)); err != nil {
			return nil, err
		}
	}
	wanted := append(specsOf(request.Install), request.Files...)
	if len(wanted) == 0 {
		return changed, nil
	}
	added, err := d.simulate(ctx, d.ask(dir, append([]string{"--allowerasing", "install"}, wanted...)...))
	if err != nil {
		return nil, err
	}
	return append(changed, added...), d.addNeeds(ctx, dir, added)
}

// simulate answers no to dnf's question, which makes it fail after it has printed the transaction.
func (d *dnf) simulate(ctx context.Context, line []string) ([]Package, error) {
	output, err := rpmQuery.Output(ctx, append(line, "--assumeno")...)
	if err != nil && !strings.Contains(output, "\nTransaction Summary") {
		return nil, dnfFailure(err, output)
	}
	now, err := d.Installed(ctx)
	if err != nil {
		return nil, err
	}
	return parseTransaction(output, now)
}

// parseTransaction reads dnf's table. A long name makes a row go on in the next line.
func parseTransaction(output string, now Inventory) (changed []Package, err error) {
	const columns = 5 // name, architecture, version, repository and size, which may have a unit
	table, _, _ := strings.Cut(output, "\nTransaction Summary")
	var section string
	var row []string
	for line := range strings.Lines(table) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0:
		case line[0] != ' ':
			section, row = words[0], nil
		case words[0] == "replacing" && len(words) > 1:
			dot := max(strings.LastIndexByte(words[1], '.'), 0)
			changed = append(changed, Package{Name: rpmName(words[1][:dot], strings.TrimPrefix(words[1][dot:], "."))})
		default:
			row = append(row, words...)
		}
		if len(row) < columns {
			continue
		}
		p := Package{Name: rpmName(row[0], row[1]), Version: strings.TrimPrefix(row[2], "0:")}
		switch row = nil; strings.TrimSuffix(section, ":") {
		case "Installing":
			if now.Get(p.Name).Installed() {
				return nil, fmt.Errorf("dnf keeps several versions of %s, which nodectl cannot take back; install it with a command", p.Name)
			}
			changed = append(changed, p)
		case "Upgrading", "Downgrading":
			changed = append(changed, p)
		case "Removing":
			changed = append(changed, Package{Name: p.Name})
		}
	}
	// A package may replace an older version of itself.
	return slices.DeleteFunc(slices.Clone(changed), func(p Package) bool {
		return !p.Installed() && slices.ContainsFunc(changed, func(other Package) bool { return other.Name == p.Name && other.Installed() })
	}), nil
}

// addNeeds gives each package the needs of all, since they come together.
func (d *dnf) addNeeds(ctx context.Context, dir string, packages []Package) error {
	coming := slices.DeleteFunc(slices.Clone(packages), func(p Package) bool { return !p.Installed() })
	if len(coming) == 0 {
		return nil
	}
	output, err := rpmQuery.Output(ctx, d.ask(dir, append([]string{"--quiet", "repoquery", "--requires"}, specsOf(coming)...)...)...)
	var needs [][]string
	for line := range strings.Lines(output) {
		needs = append(needs, capabilities(line)...)
	}
	for i := range packages {
		packages[i].Needs = needs
	}
	return dnfFailure(err, output)
}

func (d *dnf) Download(ctx context.Context, dir string, packages []Package) ([]string, error) {
	return d.download(ctx, dir, "install", packages)
}

func (d *dnf) Recover(ctx context.Context, dir string, installed Package) (string, error) {
	paths, err := d.download(ctx, dir, "reinstall", []Package{installed})
	if err != nil {
		return "", err
	}
	return paths[0], nil
}

// download has dnf check the signatures too.
func (d *dnf) download(ctx context.Context, dir, verb string, packages []Package) (paths []string, err error) {
	folder, err := os.MkdirTemp(dir, "files")
	if err != nil {
		return nil, err
	}
	line := d.ask(dir, append([]string{"--assumeyes", "--allowerasing", "--downloadonly", "--destdir", folder, verb}, specsOf(packages)...)...)
	if output, err := rpmQuery.Output(ctx, line...); err != nil {
		return nil, dnfFailure(err, output)
	}
	files, _ := filepath.Glob(filepath.Join(folder, "*.rpm"))
	byPackage := map[string]string{}
	for _, file := range files {
		if p, err := d.Inspect(ctx, file); err == nil {
			byPackage[p.String()] = file
		}
	}
	for _, p := range packages {
		if paths = append(paths, byPackage[p.String()]); byPackage[p.String()] == "" {
			return nil, fmt.Errorf("no repository has %s", p)
		}
	}
	return paths, nil
}

func (d *dnf) Commit(ctx context.Context, _ string, change Change) (stays []string, err error) {
	defer unix.Sync()
	if err := d.changeVersions(ctx, change); err != nil {
		return nil, err
	}
	crash.Point("packages changed")
	if err := d.mark(ctx, change); err != nil {
		return nil, err
	}
	now, err := d.Installed(ctx)
	return nil, cmp.Or(err, change.verify(now))
}

func (d *dnf) run(ctx context.Context, line []string, args ...string) error {
	if len(args) == 0 {
		return nil
	}
	if err := d.awaitLock(ctx); err != nil {
		return err
	}
	return command.Options{Timeout: commitTimeout, Env: []string{"LC_ALL=C.UTF-8"}}.Run(ctx, slices.Concat(line, args)...)
}

func (d *dnf) changeVersions(ctx context.Context, change Change) error {
	now, err := d.Installed(ctx)
	if err != nil {
		return err
	}
	install, remove := change.split(now)
	files, err := change.paths(install)
	if err != nil {
		return err
	}
	upgrade, erase := []string{"rpm", "--upgrade", "--oldpackage", "--replacepkgs"}, []string{"rpm", "--erase", "--allmatches"}
	if len(remove) > 0 && d.run(ctx, append(upgrade, "--test"), files...) != nil {
		// What goes is in the way of what comes.
		if err := d.run(ctx, append(erase, "--nodeps"), namesOf(remove)...); err != nil {
			return err
		}
	}
	if err := d.run(ctx, upgrade, files...); err != nil {
		return err
	}
	if now, err = d.Installed(ctx); err != nil {
		return err
	}
	_, remove = change.split(now)
	return d.run(ctx, erase, namesOf(remove)...)
}

func (d *dnf) mark(ctx context.Context, change Change) error {
	now, err := d.Describe(ctx)
	if err != nil {
		return err
	}
	offline := func(args ...string) []string {
		return append([]string{d.program, "--disablerepo=*", "--assumeyes"}, args...)
	}
	// A lock names a version, so an old one is dropped even where the hold stays.
	stale := slices.DeleteFunc(versionLocks(), func(lock string) bool { return !slices.Contains(namesOf(change.Packages), lockedName(lock)) })
	return cmp.Or(
		d.run(ctx, offline("mark", "remove"), change.where(now, func(want, has Package) bool { return want.Auto && !has.Auto })...),
		d.run(ctx, offline("mark", "install"), change.where(now, func(want, has Package) bool { return !want.Auto && has.Auto })...),
		d.run(ctx, offline("versionlock", "delete"), stale...),
		d.run(ctx, offline("versionlock", "add"), change.where(now, func(want, _ Package) bool { return want.Held })...),
	)
}
