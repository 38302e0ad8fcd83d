package spec

import (
	"cmp"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Part is an entry of a spec, or a section that has no named entries, in a form that can be compared.
type Part struct {
	// ID is a task's ID, or a section's key.
	ID string
	// Text is the part as Render prints it, without secrets.
	Text string
	// Digest covers the secrets too.
	Digest string
	// Sources are the local files and folders that it copies.
	Sources []string
	// Secret says that their content must not be shown.
	Secret bool
}

// Parts takes a spec apart. Paths under folder are spelt relative to it, so that two copies of a spec compare as equal.
func (f *Format) Parts(s *Merged, folder string) (parts []Part, err error) {
	kindOf := map[string]string{"checks": "check"}
	for _, kind := range f.kinds {
		if kind.Section != nil && kindOf[kind.Section.key()] == "" {
			kindOf[kind.Section.key()] = kind.Name
		}
	}
	relative := func(source string) string { return s.Relative(folder, source) }
	add := func(id string, value reflect.Value, of *field) {
		shown, shownErr := textOf(renderer{}.value(value, of), relative)
		whole, wholeErr := textOf(renderer{RenderOptions{ShowSecrets: true}}.value(value, of), relative)
		part := Part{ID: id, Text: shown, Digest: digestOf(reflect.ValueOf(whole)), Sources: localSourcesOf(value, of)}
		if entry, ok := reflect.TypeAssert[secretive](value.Addr()); ok {
			part.Secret = entry.holdsSecret()
		}
		parts, err = append(parts, part), cmp.Or(err, shownErr, wholeErr)
	}
	for _, holder := range s.holders() {
		for _, section := range layoutOf(holder.Type()).fields {
			value := holder.FieldByIndex(section.index)
			if value.Kind() != reflect.Slice || kindOf[section.key] == "" {
				if !isUnset(value) {
					add(section.key, value, section)
				}
				continue
			}
			if sysctls, ok := reflect.TypeAssert[[]Sysctl](value); ok {
				for i := range sysctls {
					add("sysctl:"+sysctls[i].Key, reflect.ValueOf(&sysctls[i].Value).Elem(), section)
				}
				continue
			}
			for i := range value.Len() {
				add(kindOf[section.key]+":"+nameOf(value.Index(i)), value.Index(i), section)
			}
		}
	}
	return parts, err
}

func nameOf(entry reflect.Value) string {
	if id := layoutOf(entry.Type()).id; id != nil {
		return entry.FieldByIndex(id.index).String()
	}
	return ""
}

// Relative spells a source from a folder, if it is in that folder or the spec names it by a relative path.
func (s *Merged) Relative(folder, source string) string {
	if relative, err := filepath.Rel(folder, source); err == nil && slices.Contains(s.outside, source) {
		return relative
	}
	return strings.TrimPrefix(source, folder+"/")
}

func textOf(n *yaml.Node, relative func(string) string) (string, error) {
	makeRelative(n, relative)
	var text strings.Builder
	err := writeYAML(&text, n)
	return text.String(), err
}

// makeRelative changes only the keys that name a source.
func makeRelative(n *yaml.Node, relative func(string) string) {
	for i, item := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && slices.Contains([]string{"source", "archive", "channels", "keyStore", "ca"}, n.Content[i-1].Value) {
			for _, location := range append([]*yaml.Node{item}, item.Content...) {
				location.Value, item.Style = relative(location.Value), yaml.FlowStyle
			}
		}
		makeRelative(item, relative)
	}
}

func localSourcesOf(v reflect.Value, of *field) (paths []string) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return localSourcesOf(v.Elem(), of)
		}
	case reflect.Slice:
		for i := range v.Len() {
			paths = append(paths, localSourcesOf(v.Index(i), of)...)
		}
	case reflect.Struct:
		for _, f := range layoutOf(v.Type()).fields {
			paths = append(paths, localSourcesOf(v.FieldByIndex(f.index), f)...)
		}
	default:
		if v.Kind() == reflect.String && of.is(location) && path.IsAbs(v.String()) {
			return []string{v.String()}
		}
	}
	return paths
}
