package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"nodectl/internal/config/jinja"
	"nodectl/internal/config/spec"
	"nodectl/internal/config/spec/tree"
)

// gathered is a file, folder or symlink that goes into the bundle.
type gathered struct {
	info fs.FileInfo
	// inTree says that a spec copies its mode too.
	inTree bool
}

// gatherer finds what a spec may read on any node. It takes nothing else, since keys often lie beside a spec.
type gatherer struct {
	files    map[string]*gathered
	scanned  map[string]bool
	warnings []string
	// reachable are the files besides *.j2 that a template may mean by a name that it works out.
	reachable []reachable
}

type reachable struct{ template, file string }

var (
	variable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\$\{[^}]*\})+`) })
	wildcard = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, `\`, `\\`)
)

// addReference takes every file that a path may come to, with each ${name} standing for any part of one name.
func (g *gatherer) addReference(ref spec.Reference) error {
	paths := []string{filepath.Join(ref.Base, strings.ReplaceAll(ref.Path, "$${", "${"))}
	if variable().MatchString(strings.ReplaceAll(ref.Path, "$${", "")) {
		pattern := variable().ReplaceAllString(wildcard.Replace(ref.Path), "*")
		if first, _, _ := strings.Cut(filepath.Clean(pattern), "/"); first == "*" {
			g.warn(ref, "nothing is bundled for it, since it starts with a variable; for local files, start it with their folder, as in files/${name}")
			return nil
		}
		paths = visibleMatches(filepath.Join(wildcard.Replace(ref.Base), pattern))
		if paths == nil {
			g.warn(ref, "no file matches it, so nothing is bundled for it")
		}
	}
	for _, path := range paths {
		err := g.add(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && ref.HasOtherMirrors:
			err = nil
		case err != nil || g.files[path].info.IsDir():
		case ref.Key == "template":
			err = g.addTemplatesNamedIn(path, spec.TemplateFolders(ref.Base, path))
		case ref.Key == "channels":
			err = g.addManifestsOf(path)
		}
		if err != nil {
			return ref.At.Errorf("%s: %w", ref.Key, err)
		}
	}
	return nil
}

func (g *gatherer) warn(ref spec.Reference, message string) {
	g.warnings = append(g.warnings, fmt.Sprintf("%s: %s: %s", ref.At, ref.Key, message))
}

// visibleMatches leaves out hidden files, as a shell does, and editors' backups.
func visibleMatches(pattern string) []string {
	matches, _ := filepath.Glob(pattern) // All but * is escaped, so the pattern is valid.
	wanted := strings.Split(pattern, "/")
	matches = slices.DeleteFunc(matches, func(match string) bool {
		for i, name := range strings.Split(match, "/") {
			if strings.HasPrefix(wanted[i], "*") && strings.HasPrefix(name, ".") || strings.HasSuffix(wanted[i], "*") && strings.HasSuffix(name, "~") {
				return true
			}
		}
		return false
	})
	if len(matches) == 0 {
		return nil
	}
	return matches
}

// add follows a symlink at the path itself, and keeps those within a folder. That is how a source is read.
func (g *gatherer) add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if g.files[path] == nil {
		g.files[path] = &gathered{info: info}
	}
	if !info.IsDir() {
		return nil
	}
	return filepath.WalkDir(path+"/", func(inner string, found fs.DirEntry, err error) error {
		if err != nil || inner == path+"/" {
			return err
		}
		if len(g.files) > maxEntries {
			return errTooManyEntries
		}
		info, err := found.Info()
		g.files[filepath.Clean(inner)] = &gathered{info: info, inTree: true}
		return err
	})
}

func (g *gatherer) addTemplatesNamedIn(path string, folders []string) error {
	key := path + "\x00" + strings.Join(folders, "\x00")
	if g.scanned[key] {
		return nil
	}
	g.scanned[key] = true
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	names, isComplete, err := jinja.Names(path, string(source))
	if err != nil {
		return err
	}
	var named []string
	for _, folder := range folders {
		for _, name := range names {
			if candidate := filepath.Join(folder, name); exists(candidate) && filepath.IsLocal("./"+name) {
				named = append(named, candidate)
			}
		}
		if !isComplete {
			for _, candidate := range filesUnder(folder) {
				if strings.HasSuffix(candidate, ".j2") {
					named = append(named, candidate)
				} else {
					g.reachable = append(g.reachable, reachable{template: path, file: candidate})
				}
			}
		}
	}
	for _, other := range named {
		if err := g.add(other); err != nil {
			return err
		}
		if err := g.addTemplatesNamedIn(other, folders); err != nil {
			return err
		}
	}
	return nil
}

// warnOfLeftOut names a file that a template could read in the folder, and cannot in the bundle.
func (g *gatherer) warnOfLeftOut() {
	warned := map[string]bool{}
	for _, r := range g.reachable {
		if g.files[r.file] == nil && !warned[r.template] {
			warned[r.template] = true
			g.warnings = append(g.warnings, fmt.Sprintf("%s works out the name of another template, and only *.j2 are bundled for that; if it can mean %s, rename that", r.template, r.file))
		}
	}
}

// filesUnder returns what a template may mean that works out the name of another.
func filesUnder(folder string) (paths []string) {
	// A folder that cannot be read holds no template that a node could read.
	_ = filepath.WalkDir(folder, func(path string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || path == folder:
		case found.IsDir() && strings.HasPrefix(found.Name(), "."):
			return fs.SkipDir
		case !found.IsDir() && !strings.HasPrefix(found.Name(), "."):
			paths = append(paths, filepath.Clean(path))
		}
		return nil
	})
	return paths
}

func (g *gatherer) addManifestsOf(channel string) error {
	data, err := os.ReadFile(channel)
	if err != nil || !bytes.Contains(data, []byte("Addons")) {
		return err
	}
	for _, document := range tree.Parse([]spec.Input{{Name: channel, Data: data}})[0].Documents {
		addons := document.Get("spec", "addons")
		if addons == nil || document.TextAt("kind") != "Addons" {
			continue
		}
		for _, addon := range addons.Items {
			if manifest := addon.TextAt("manifest"); manifest != "" && !filepath.IsAbs(manifest) && !strings.Contains(manifest, "://") {
				if err := g.add(filepath.Join(filepath.Dir(channel), manifest)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
