package pkgmanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nodectl/internal/node/command"
)

// This file chooses and fetches packages. It works on a copy of the package lists, and so changes nothing on the node.

// aptQuery runs programs whose output is parsed.
func aptQuery(dir string) command.Options {
	return command.Options{Timeout: queryTimeout, Dir: dir, Env: []string{"LC_ALL=C"}}
}

// withLists returns a command line that uses the package lists and the cache in a folder.
func withLists(dir, program string, args ...string) []string {
	return slices.Concat([]string{
		program, "--quiet", "-o", "Dir::State::Lists=" + filepath.Join(dir, "lists"),
		"-o", "Dir::Cache::pkgcache=" + filepath.Join(dir, "pkgcache.bin"), "-o", "Dir::Cache::srcpkgcache=" + filepath.Join(dir, "srcpkgcache.bin"),
	}, args)
}

// refresh goes on with the node's own lists where a repository does not answer, as apt does.
func (a *apt) refresh(ctx context.Context, dir string) error {
	if a.refreshed == dir {
		return nil
	}
	lists := filepath.Join(dir, "lists")
	if err := os.MkdirAll(lists, 0o755); err != nil {
		return err
	}
	// With their times kept, lists that have not changed are not downloaded again.
	if present, _ := filepath.Glob("/var/lib/apt/lists/*_*"); len(present) > 0 {
		if err := aptQuery(dir).Run(ctx, slices.Concat([]string{"cp", "--preserve=timestamps", "--reflink=auto", "--target-directory", lists}, present)...); err != nil {
			return err
		}
	}
	// The node's hooks would act on its own lists, which this does not touch.
	noHooks := filepath.Join(dir, "no-hooks.conf")
	if err := os.WriteFile(noHooks, []byte("#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"), 0o644); err != nil {
		return err
	}
	output, err := aptQuery(dir).Output(ctx, withLists(dir, "apt-get", "--config-file", noHooks, "-o", "APT::Update::Error-Mode=any", "update")...)
	if a.refreshed, a.refreshErr = dir, withReason(err, output, "E: "); a.refreshErr != nil {
		a.host.Diagnostics.Warn("cannot refresh the package lists, so older ones are used: " + a.refreshErr.Error())
	}
	return context.Cause(ctx)
}

func (a *apt) Inspect(ctx context.Context, path string) (Package, error) {
	s, err := a.readStatus()
	if err != nil {
		return Package{}, err
	}
	control, err := aptQuery("").Output(ctx, "dpkg-deb", "--field", path)
	found := stanzasOf(control)
	if err != nil || len(found) != 1 {
		return Package{}, errors.New("it is not a Debian package")
	}
	return Package{Name: found[0].name(s.native), Version: found[0].field("Version"), Details: found[0].details()}, nil
}

func (a *apt) Resolve(ctx context.Context, dir string, request Request) ([]Package, error) {
	if len(request.Install)+len(request.Files) > 0 {
		if err := a.refresh(ctx, dir); err != nil {
			return nil, err
		}
	} else if err := os.MkdirAll(filepath.Join(dir, "lists"), 0o755); err != nil {
		return nil, err
	}
	args := slices.Clone(request.Files)
	for _, p := range request.Install {
		args = append(args, strings.TrimSuffix(p.Name+"="+newestFitting(ctx, dir, p), "="))
	}
	for _, name := range request.Remove {
		args = append(args, name+"-")
	}
	changed, err := a.simulate(ctx, withLists(dir, "apt-get"), args)
	if err != nil && a.refreshErr != nil {
		return nil, fmt.Errorf("%w (the package lists could not be refreshed: %w)", err, a.refreshErr)
	} else if err != nil {
		return nil, err
	}
	return changed, a.addDetails(ctx, dir, changed)
}

// newestFitting spells a version out, as apt needs it. It returns the pattern if no version fits, for apt to refuse.
func newestFitting(ctx context.Context, dir string, p Package) string {
	if p.Version == "" {
		return ""
	}
	// Each line is "name | version | repository", the newest first.
	output, _ := aptQuery(dir).Output(ctx, withLists(dir, "apt-cache", "madison", p.Name)...)
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) > 3 && words[len(words)-1] == "Packages" && Fits(p.Version, words[2]) {
			return words[2]
		}
	}
	return p.Version
}

// unattended keeps apt from asking, and from doing more than it is told.
var unattended = []string{
	"--yes", "--allow-downgrades", "--allow-change-held-packages",
	"-o", "APT::Get::AutomaticRemove=false", "-o", "APT::Get::Purge=false", "-o", "APT::Cmd::Pattern-Only=true",
}

func (a *apt) simulate(ctx context.Context, aptGet, args []string) (changed []Package, err error) {
	output, err := aptQuery("").Output(ctx, slices.Concat(aptGet, unattended, []string{"--simulate", "install"}, args)...)
	if err != nil {
		return nil, withReason(err, regexp.MustCompile(`(?m)^ (\S+ : )`).ReplaceAllString(output, "E: $1"), "E: ")
	}
	for _, match := range regexp.MustCompile(`(?m)^(?:Remv (\S+)|Inst (\S+) (?:\[\S+\] )?\((\S+))`).FindAllStringSubmatch(output, -1) {
		p := Package{Name: match[1] + match[2], Version: match[3]}
		// apt may remove a package for a moment, and then install it again.
		changed = append(slices.DeleteFunc(changed, func(other Package) bool { return other.Name == p.Name }), p)
	}
	return changed, nil
}

func pinned(packages []Package) (args []string) {
	for _, p := range packages {
		if p.Installed() {
			args = append(args, p.Name+"="+p.Version)
		}
	}
	return args
}

// addDetails leaves out the packages that come from files, since the lists do not have those.
func (a *apt) addDetails(ctx context.Context, dir string, packages []Package) error {
	s, err := a.readStatus()
	if err != nil || len(pinned(packages)) == 0 {
		return err
	}
	output, _ := aptQuery(dir).Output(ctx, withLists(dir, "apt-cache", append([]string{"show"}, pinned(packages)...)...)...)
	for _, entry := range stanzasOf(output) {
		if i := slices.IndexFunc(packages, func(p Package) bool { return p.Name == entry.name(s.native) }); i >= 0 {
			packages[i].Details = entry.details()
		}
	}
	return nil
}

// fileIn returns the file that apt has saved a package as, or nothing.
func (a *apt) fileIn(folder string, p Package) string {
	s, err := a.readStatus()
	if err != nil {
		return ""
	}
	name, arch, foreign := strings.Cut(p.Name, ":")
	if !foreign {
		arch = s.native
	}
	for _, arch := range []string{arch, "all"} {
		path := filepath.Join(folder, name+"_"+strings.ReplaceAll(p.Version, ":", "%3a")+"_"+arch+".deb")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func (a *apt) Download(ctx context.Context, dir string, packages []Package) (paths []string, err error) {
	if err := a.refresh(ctx, dir); err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp(dir, "files")
	if err != nil {
		return nil, err
	}
	// apt checks each file against the signed lists.
	if output, err := aptQuery(folder).Output(ctx, withLists(dir, "apt-get", append([]string{"download"}, pinned(packages)...)...)...); err != nil {
		return nil, withReason(err, output, "E: ")
	}
	for _, p := range packages {
		path := a.fileIn(folder, p)
		if paths = append(paths, path); path == "" {
			return nil, fmt.Errorf("apt has no file of %s", p)
		}
	}
	return paths, nil
}

func (a *apt) Recover(ctx context.Context, dir string, installed Package) (string, error) {
	if path := a.fileIn("/var/cache/apt/archives", installed); path != "" {
		return path, nil
	}
	if paths, err := a.Download(ctx, dir, []Package{installed}); err == nil {
		return paths[0], nil
	}
	return a.repack(ctx, dir, installed)
}
