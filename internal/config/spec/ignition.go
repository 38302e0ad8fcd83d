package spec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
	"nodectl/internal/remote/fetch"
)

// Ignition's JSON is Butane's YAML with its keys in camel case. Either can merge further Ignition configs.

func isIgnition(n *tree.Node) bool {
	return n.Get("apiVersion") == nil && n.Get("ignition") != nil && !isButane(n)
}

func (d *decoder) readIgnition(n *tree.Node) (config ignitionConfig) {
	if version := n.TextAt("ignition", "version"); !strings.HasPrefix(version, "3.") {
		d.problems.at(cmp.Or(n.Get("ignition", "version"), n), "ignition.version: expected an Ignition version 3.x; `ign-converter` translates version 2")
		return config
	}
	d.decode([]*tree.Node{n}, reflect.ValueOf(&config).Elem(), scope{field: &field{}, literal: true, tolerant: true, camelCase: true})
	return config
}

// camelCased returns the layout with keys such as homeDir for home_dir.
func (l *layout) camelCased() *layout {
	converted := &layout{byKey: map[string]*field{}, at: l.at}
	for _, f := range l.fields {
		renamed, words := *f, strings.Split(f.key, "_")
		for i := 1; i < len(words); i++ {
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
		renamed.key = strings.Join(words, "")
		converted.fields, converted.byKey[renamed.key] = append(converted.fields, &renamed), &renamed
	}
	return converted
}

// withChildren returns a config with those that it names merged in, or the one that replaces it.
func (d *decoder) withChildren(config ignitionConfig, depth int) ignitionConfig {
	const deepest = 10
	references := config.Ignition.Config
	if !references.Replace.isEmpty() {
		config, references.Merge = ignitionConfig{}, []butaneResource{references.Replace}
	}
	for _, reference := range references.Merge {
		if d.children++; depth == deepest || d.children > deepest*deepest {
			d.fail(reference.At, "the configs merge each other in a circle, or there are more than %d", deepest*deepest)
			break
		}
		if child := d.readChild(&reference); child != nil {
			config.merge(d.withChildren(d.readIgnition(child), depth+1))
		}
	}
	return config
}

// readChild returns nil after a problem.
func (d *decoder) readChild(reference *butaneResource) *tree.Node {
	name := fmt.Sprintf("%s (merged config)", reference.At)
	if reference.isRemote() {
		name = fetch.Redact(reference.Source)
		text, err := d.download(reference)
		if errors.Is(err, fetch.ErrNoNetwork) {
			d.warnings.add(reference.At, reference.At.Errorf("%s is not checked: %w", name, fetch.ErrNoNetwork))
			return nil
		} else if err != nil {
			d.fail(reference.At.Of("source"), "source: %w", err)
			return nil
		}
		reference.Source, reference.Inline = "", &text
	}
	text, err := d.resourceText(reference)
	if err != nil {
		d.problems.add(reference.At, err)
		return nil
	}
	child := d.parseEmbedded(Input{Name: name, Data: []byte(text)})
	if child != nil && !isIgnition(child) {
		d.fail(reference.At, "a merged config must be Ignition JSON; give another Butane config with its own -f")
		return nil
	}
	return child
}

func (d *decoder) download(reference *butaneResource) (string, error) {
	switch {
	case d.variables.Download == nil:
		return "", errors.New("a remote config cannot be read here")
	case len(reference.HTTPHeaders) > 0:
		return "", errors.New("a merged config is fetched without headers; download it, and name the file with local")
	}
	data, err := d.variables.Download(reference.Source)
	return string(data), err
}

// parseEmbedded reads a document that another one holds or names. It returns nil after a problem.
func (d *decoder) parseEmbedded(input Input) *tree.Node {
	parsed := tree.Parse([]Input{input})[0]
	for _, problem := range parsed.Problems {
		d.problems.add(Position{File: input.Name, Line: problem.Line, Column: problem.Column}, errors.New(problem.Message))
	}
	if len(parsed.Problems) > 0 {
		return nil
	}
	if len(parsed.Documents) != 1 {
		d.problems.add(Position{File: input.Name}, errors.New("expected one document"))
		return nil
	}
	return parsed.Documents[0]
}

// merge follows Ignition: entries of the same path or name are one, and there the child's fields win.
func (c *ignitionConfig) merge(child ignitionConfig) {
	// A path has one type, and the child's is the one.
	isChilds := func(path string, same bool) bool { return !same && slices.Contains(child.paths(), path) }
	files, folders, links := child.Storage.Files, child.Storage.Directories, child.Storage.Links
	c.Storage.Files = slices.DeleteFunc(c.Storage.Files, func(f butaneFile) bool { return isChilds(f.Path, indexOf(files, f.key()) >= 0) })
	c.Storage.Directories = slices.DeleteFunc(c.Storage.Directories, func(f butaneNode) bool { return isChilds(f.Path, indexOf(folders, f.key()) >= 0) })
	c.Storage.Links = slices.DeleteFunc(c.Storage.Links, func(f butaneLink) bool { return isChilds(f.Path, indexOf(links, f.key()) >= 0) })

	c.Storage.Files, c.Storage.Directories = mergeByKey(c.Storage.Files, files), mergeByKey(c.Storage.Directories, folders)
	c.Storage.Links, c.Systemd.Units = mergeByKey(c.Storage.Links, links), mergeByKey(c.Systemd.Units, child.Systemd.Units)
	c.Passwd.Users, c.Passwd.Groups = mergeByKey(c.Passwd.Users, child.Passwd.Users), mergeByKey(c.Passwd.Groups, child.Passwd.Groups)
	c.Ignition.Security.TLS.CAs = append(c.Ignition.Security.TLS.CAs, child.Ignition.Security.TLS.CAs...)
}

func (c *ignitionConfig) paths() (paths []string) {
	for _, file := range c.Storage.Files {
		paths = append(paths, file.Path)
	}
	for _, folder := range c.Storage.Directories {
		paths = append(paths, folder.Path)
	}
	for _, link := range c.Storage.Links {
		paths = append(paths, link.Path)
	}
	return paths
}

type keyed interface{ key() string }

func (n butaneNode) key() string  { return n.Path }
func (l butaneLink) key() string  { return l.Path }
func (t butaneText) key() string  { return t.Name }
func (u butaneUser) key() string  { return u.Name }
func (g butaneGroup) key() string { return g.Name }

func indexOf[T keyed](list []T, key string) int {
	return slices.IndexFunc(list, func(item T) bool { return item.key() == key })
}

func mergeByKey[T keyed](parent, child []T) []T {
	for _, item := range child {
		if i := indexOf(parent, item.key()); i >= 0 {
			overlay(reflect.ValueOf(&parent[i]).Elem(), reflect.ValueOf(item))
		} else {
			parent = append(parent, item)
		}
	}
	return parent
}

// overlay copies the fields that a child's entry sets to the parent's, and adds to its lists.
func overlay(parent, child reflect.Value) {
	for _, f := range layoutOf(parent.Type()).fields {
		into, value := parent.FieldByIndex(f.index), child.FieldByIndex(f.index)
		switch dropIns, isDropIns := reflect.TypeAssert[[]butaneText](into); {
		case isUnset(value):
		case isDropIns:
			more, _ := reflect.TypeAssert[[]butaneText](value)
			into.Set(reflect.ValueOf(mergeByKey(dropIns, more)))
		case value.Kind() == reflect.Slice:
			into.Set(reflect.AppendSlice(into, value))
		default:
			into.Set(value)
		}
		if f.key == "contents" && !isUnset(value) && parent.FieldByName("ContentsLocal").IsValid() {
			parent.FieldByName("ContentsLocal").SetZero()
		}
	}
}
