package pkgmanager

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"nodectl/internal/node/command"
	"nodectl/internal/node/host"
	"nodectl/internal/storage/durable"
)

// dnf is the package manager of Fedora and Red Hat. This file reads rpm's database.
type dnf struct {
	host    *host.Host
	program string
	// refreshed is the folder of the plan for which the repositories have been asked for news.
	refreshed string
}

func (*dnf) Extension() string { return ".rpm" }

var rpmQuery = command.Options{Timeout: queryTimeout, Env: []string{"LC_ALL=C"}}

func nativeArch() string {
	return cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH], runtime.GOARCH)
}

func rpmName(name, arch string) string {
	if arch == nativeArch() || arch == "noarch" {
		return name
	}
	return name + "." + arch
}

// Each line of a query starts with a letter that says what it holds.
const (
	briefFormat = `@ %{NAME} %{ARCH} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n`
	fullFormat  = briefFormat + `[N %{REQUIRENAME}\n][R %{RECOMMENDNAME}\n][P %{PROVIDENAME}\n][F %{FILENAMES}\n]` +
		`%|PREINPROG?{S\n}|%|POSTINPROG?{S\n}|%|PREUNPROG?{S\n}|%|POSTUNPROG?{S\n}|%|POSTTRANSPROG?{S\n}|`
)

func parseQuery(output string) (all []Package) {
	for line := range strings.Lines(output) {
		letter, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if words := strings.Fields(rest); letter == "@" && len(words) == 3 {
			all = append(all, Package{Name: rpmName(words[0], words[1]), Version: strings.TrimPrefix(words[2], "0:")})
		}
		if len(all) == 0 {
			continue
		}
		switch p := &all[len(all)-1]; letter {
		case "N":
			p.Needs = append(p.Needs, capabilities(rest)...)
		case "R":
			p.Recommends = append(p.Recommends, capabilities(rest)...)
		case "P", "F":
			if p.Provides = append(p.Provides, rest); strings.HasPrefix(rest, "/etc/") {
				p.EtcFiles = append(p.EtcFiles, rest)
			}
		case "S":
			p.Scripted = true
		}
	}
	return all
}

// capabilities takes every name in a condition such as "(a if b)" for a need, which errs on the side of keeping.
func capabilities(need string) (all [][]string) {
	words := strings.Fields(need)
	if !strings.HasPrefix(need, "(") {
		return [][]string{words[:min(len(words), 1)]}
	}
	for _, word := range words {
		word = strings.TrimLeft(word, "(")
		for strings.Count(word, ")") > strings.Count(word, "(") {
			word = word[:len(word)-1]
		}
		all = append(all, []string{word})
	}
	return all
}

// inventoryOf marks a package that is there in two versions as broken, which it is unless it is a kernel.
func (d *dnf) inventoryOf(all []Package) Inventory {
	inventory, locks := Inventory{Packages: make(map[string]Package, len(all)), Suffix: "." + nativeArch()}, versionLocks()
	for _, p := range all {
		_, twice := inventory.Packages[p.Name]
		p.Broken = twice && !strings.HasPrefix(p.Name, "kernel")
		p.Held = slices.ContainsFunc(locks, func(lock string) bool { return lockedName(lock) == p.Name })
		// rpm lists the keys that it trusts as packages.
		if !strings.HasPrefix(p.Name, "gpg-pubkey") {
			inventory.Packages[p.Name] = p
		}
	}
	return inventory
}

// queryCache spares a run with nothing to do the process that it takes to read rpm's database.
type queryCache struct {
	Database string `json:"database"`
	// Signature describes the database's files when Output was printed.
	Signature string `json:"signature"`
	Output    string `json:"output"`
}

func signatureOf(database string) string {
	var signature strings.Builder
	for _, name := range []string{"rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db"} {
		if info, err := os.Stat(filepath.Join(database, name)); err == nil && info.Size() > 0 {
			fmt.Fprintln(&signature, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return signature.String()
}

func rpmDatabase(ctx context.Context) (string, error) {
	path, err := rpmQuery.Output(ctx, "rpm", "--eval", "%{_dbpath}")
	return strings.TrimSpace(path), err
}

func (d *dnf) Installed(ctx context.Context) (inventory Inventory, err error) {
	var cache queryCache
	path := filepath.Join(d.host.CacheDir, "rpm.json")
	data, _ := os.ReadFile(path) // Without it, rpm is asked.
	if json.Unmarshal(data, &cache) == nil && !d.host.Rehash && cache.Signature != "" && cache.Signature == signatureOf(cache.Database) {
		return d.inventoryOf(parseQuery(cache.Output)), nil
	}
	if cache.Database, err = rpmDatabase(ctx); err != nil {
		return inventory, err
	}
	cache.Signature = signatureOf(cache.Database)
	if cache.Output, err = rpmQuery.Output(ctx, "rpm", "--query", "--all", "--queryformat", briefFormat); err != nil {
		return inventory, err
	}
	if data, err = json.Marshal(cache); err == nil && command.Supervised(ctx) && durable.MkdirAll(d.host.CacheDir) == nil {
		_ = durable.WriteUnsynced(path, data, 0o600) // The next run asks rpm again.
	}
	return d.inventoryOf(parseQuery(cache.Output)), nil
}

func (d *dnf) awaitLock(ctx context.Context) error {
	database, err := rpmDatabase(ctx)
	if err != nil {
		return err
	}
	return awaitLock(ctx, d.host, filepath.Join(database, ".rpm.lock"))
}

func (d *dnf) Describe(ctx context.Context) (Inventory, error) {
	if err := d.awaitLock(ctx); err != nil {
		return Inventory{}, err
	}
	output, err := rpmQuery.Output(ctx, "rpm", "--query", "--all", "--queryformat", fullFormat)
	if err != nil {
		return Inventory{}, err
	}
	inventory := d.inventoryOf(parseQuery(output))
	reasons, err := rpmQuery.Output(ctx, d.program, "--quiet", "--disablerepo=*", "repoquery", "--installed", "--queryformat", "%{name} %{arch} %{reason}")
	for line := range strings.Lines(reasons) {
		if words := strings.Fields(line); len(words) == 3 {
			p := inventory.Get(rpmName(words[0], words[1]))
			p.Auto = strings.HasSuffix(words[2], "dependency")
			inventory.Packages[p.Name] = p
		}
	}
	return inventory, err
}

func (d *dnf) Inspect(ctx context.Context, path string) (Package, error) {
	output, err := rpmQuery.Output(ctx, "rpm", "--query", "--nomanifest", "--queryformat", fullFormat, "--package", path)
	if found := parseQuery(output); err == nil && len(found) == 1 {
		return found[0], nil
	}
	return Package{}, errors.New("it is not an RPM package")
}

const versionLockFiles = "/etc/dnf/plugins/versionlock"

func (*dnf) CanHold() error {
	if _, err := os.Stat(versionLockFiles + ".conf"); err != nil {
		return errors.New("dnf holds packages only with its versionlock plugin; install python3-dnf-plugin-versionlock first")
	}
	return nil
}

// versionLocks returns entries such as name-0:1.2-3.*.
func versionLocks() []string {
	list, _ := os.ReadFile(versionLockFiles + ".list") // It is missing until something is held.
	return slices.DeleteFunc(strings.Split(string(list), "\n"), func(line string) bool { return line == "" || line[0] == '#' || line[0] == '!' })
}

func lockedName(lock string) string {
	words := strings.Split(lock, "-")
	return strings.Join(words[:max(len(words)-2, 0)], "-")
}

func (*dnf) Removable(ctx context.Context, names []string) ([]string, error) {
	return listPaths(ctx, append([]string{"--noconfig", "--noghost"}, names...))
}

func (*dnf) Owned(ctx context.Context) ([]string, error) { return listPaths(ctx, []string{"--all"}) }

func listPaths(ctx context.Context, selection []string) ([]string, error) {
	output, err := rpmQuery.Output(ctx, append([]string{"rpm", "--query", "--list"}, selection...)...)
	// A package without files gives a sentence.
	return slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !strings.HasPrefix(line, "/") }), err
}
