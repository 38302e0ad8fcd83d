package pkgmanager

import (
	"context"
	"crypto/md5" // dpkg's own checksum of a configuration file
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/node/host"
)

// apt is Debian's package manager. This file reads dpkg's database.
type apt struct {
	host     *host.Host
	database string
	// refreshed is the folder whose package lists are up to date, and refreshErr why they may not be.
	refreshed  string
	refreshErr error
}

func (*apt) CanHold() error    { return nil }
func (*apt) Extension() string { return ".deb" }

// stanza is one paragraph of a control file.
type stanza string

func stanzasOf(text string) (all []stanza) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if s := stanza("\n" + strings.Trim(paragraph, "\n") + "\n"); s.field("Package") != "" {
			all = append(all, s)
		}
	}
	return all
}

// span returns where a field starts and ends, with the lines that continue it. It is empty if there is none.
func (s stanza) span(name string) (start, end int) {
	start = strings.Index(string(s), "\n"+name+":") + 1
	if start == 0 {
		return 0, 0
	}
	for end = start; end == start || end < len(s) && s[end] == ' '; {
		end += strings.IndexByte(string(s[end:]), '\n') + 1
	}
	return start, end
}

func (s stanza) field(name string) string {
	start, end := s.span(name)
	return strings.TrimSpace(strings.TrimPrefix(string(s[start:end]), name+":"))
}

func (s stanza) without(name string) stanza {
	start, end := s.span(name)
	return s[:start] + s[end:]
}

// relations reads a field such as "a (>= 1) | b:any, c".
func (s stanza) relations(fields ...string) (all [][]string) {
	for _, field := range fields {
		for group := range strings.SplitSeq(s.field(field), ",") {
			var alternatives []string
			for alternative := range strings.SplitSeq(group, "|") {
				if words := strings.FieldsFunc(alternative, func(c rune) bool { return strings.ContainsRune(" \n(:", c) }); len(words) > 0 {
					alternatives = append(alternatives, words[0])
				}
			}
			if alternatives != nil {
				all = append(all, alternatives)
			}
		}
	}
	return all
}

func (s stanza) name(native string) string {
	if arch := s.field("Architecture"); arch != native && arch != "all" && arch != "" {
		return s.field("Package") + ":" + arch
	}
	return s.field("Package")
}

func (s stanza) details() Details {
	return Details{
		Needs: s.relations("Depends", "Pre-Depends"), Recommends: s.relations("Recommends"),
		Provides:  append(slices.Concat(s.relations("Provides")...), s.field("Package")),
		Essential: s.field("Essential") == "yes" || s.field("Protected") == "yes",
	}
}

// state is the last word of the status, such as installed or half-configured.
func (s stanza) state() string {
	status := s.field("Status")
	return status[strings.LastIndexByte(status, ' ')+1:]
}

// status is dpkg's database.
type status struct {
	native  string
	entries map[string]stanza
	// interrupted means that dpkg has not yet merged its journal.
	interrupted bool
}

func (a *apt) readStatus() (*status, error) {
	// Each file in updates is a change that the status file does not have yet.
	journal, _ := filepath.Glob(filepath.Join(a.database, "updates", "[0-9]*"))
	var all []stanza
	for i, path := range append([]string{filepath.Join(a.database, "status")}, journal...) {
		data, err := os.ReadFile(path)
		if err != nil && (i == 0 || !os.IsNotExist(err)) {
			return nil, fmt.Errorf("cannot read dpkg's database: %w", err)
		}
		all = append(all, stanzasOf(string(data))...)
	}
	s := &status{entries: make(map[string]stanza, len(all)), interrupted: len(journal) > 0}
	if i := slices.IndexFunc(all, func(entry stanza) bool { return strings.HasPrefix(string(entry), "\nPackage: dpkg\n") }); i >= 0 {
		s.native = all[i].field("Architecture")
	}
	for _, entry := range all {
		s.entries[entry.name(s.native)] = entry
	}
	return s, nil
}

func (s *status) inventory() Inventory {
	inventory := Inventory{Packages: make(map[string]Package, len(s.entries)), Suffix: ":" + s.native}
	for name, entry := range s.entries {
		p := Package{Name: name}
		switch state := entry.state(); state {
		case "not-installed":
		case "config-files":
			p.Residue = true
		default:
			p.Held = strings.HasPrefix(entry.field("Status"), "hold ")
			p.Broken = state != "installed" && !strings.HasPrefix(state, "triggers-") || strings.Contains(entry.field("Status"), "reinstreq")
			if p.Version = entry.field("Version"); p.Version == "" {
				p.Version = "unknown"
			}
		}
		inventory.Packages[name] = p
	}
	return inventory
}

func (a *apt) Installed(context.Context) (Inventory, error) {
	s, err := a.readStatus()
	if err != nil {
		return Inventory{}, err
	}
	return s.inventory(), nil
}

func (a *apt) awaitLocks(ctx context.Context) error {
	if err := awaitLock(ctx, a.host, filepath.Join(a.database, "lock-frontend")); err != nil {
		return err
	}
	return awaitLock(ctx, a.host, filepath.Join(a.database, "lock"))
}

func (a *apt) Describe(ctx context.Context) (Inventory, error) {
	if err := a.awaitLocks(ctx); err != nil {
		return Inventory{}, err
	}
	s, err := a.readStatus()
	if err != nil {
		return Inventory{}, err
	}
	inventory, auto := s.inventory(), map[string]bool{}
	marks, _ := os.ReadFile("/var/lib/apt/extended_states") // It is missing until apt has brought a dependency.
	for _, mark := range stanzasOf(string(marks)) {
		auto[mark.name(s.native)] = mark.field("Auto-Installed") == "1"
	}
	for name, p := range inventory.Packages {
		entry := s.entries[name]
		p.Details, p.Auto = entry.details(), auto[name] && p.Installed()
		p.Scripted = slices.ContainsFunc([]string{"preinst", "postinst", "prerm", "postrm"}, func(script string) bool {
			_, err := os.Stat(a.infoFile(entry, script))
			return err == nil
		})
		p.EtcFiles = slices.DeleteFunc(a.shippedPaths(entry), func(path string) bool { return !strings.HasPrefix(path, "/etc/") })
		inventory.Packages[name] = p
	}
	return inventory, nil
}

// infoFile returns the path of one of the files that dpkg keeps of a package.
func (a *apt) infoFile(entry stanza, kind string) string {
	name := entry.field("Package")
	if entry.field("Multi-Arch") == "same" {
		name += ":" + entry.field("Architecture")
	}
	return filepath.Join(a.database, "info", name+"."+kind)
}

func (a *apt) shippedPaths(entry stanza) []string {
	list, _ := os.ReadFile(a.infoFile(entry, "list")) // dpkg too takes a missing list for an empty one.
	return strings.FieldsFunc(string(list), func(c rune) bool { return c == '\n' })
}

func (a *apt) Removable(_ context.Context, names []string) (paths []string, err error) {
	s, err := a.readStatus()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		entry := s.entries[name]
		if entry == "" {
			continue
		}
		// What is at a diverted path is not the package's.
		diverted, conffiles := a.diversions(entry.field("Package")), entry.conffiles()
		paths = append(paths, slices.DeleteFunc(a.shippedPaths(entry), func(path string) bool {
			return diverted[path] != "" || slices.ContainsFunc(conffiles, func(f conffile) bool { return f.path == path })
		})...)
	}
	return paths, nil
}

func (a *apt) Owned(context.Context) (paths []string, err error) {
	s, err := a.readStatus()
	if err != nil {
		return nil, err
	}
	for _, entry := range s.entries {
		paths = append(paths, a.shippedPaths(entry)...)
	}
	return paths, nil
}

// conffile is a configuration file that dpkg looks after.
type conffile struct {
	path                       string
	exists, modified, obsolete bool
}

func (s stanza) conffiles() (all []conffile) {
	for line := range strings.Lines(s.field("Conffiles")) {
		line = strings.TrimSuffix(strings.TrimSpace(line), " remove-on-upgrade")
		line, obsolete := strings.CutSuffix(line, " obsolete")
		space := strings.LastIndexByte(line, ' ')
		if space < 0 {
			continue
		}
		data, err := os.ReadFile(line[:space])
		exists := !os.IsNotExist(err)
		all = append(all, conffile{path: line[:space], exists: exists, obsolete: obsolete, modified: exists && fmt.Sprintf("%x", md5.Sum(data)) != line[space+1:]})
	}
	return all
}
