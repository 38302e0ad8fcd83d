package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Kind is what the reader needs to know about one kind of task.
type Kind struct {
	// Name is the part of a task ID before the colon.
	Name string
	// Section is where a document declares tasks of this kind. It is nil if they come from another kind's entries.
	Section Section
	// CleanName checks the part of a task ID after the colon, and returns its
	// usual spelling. If it is nil, names are taken as written.
	CleanName func(name string) (string, error)
	// ExampleID is shown to a user who has mistyped an ID.
	ExampleID string
}

// Section is a top-level key of a document: a List or a Field.
type Section interface {
	key() string
}

// Field is a section that has a field in Merged, under this key. A section needs
// one only if models or other formats add entries to it.
type Field string

func (f Field) key() string { return string(f) }

// List is a section that lists entries of type T. The struct tags of T say how
// an entry is read, printed and hashed; layout.go lists the tags, and the
// methods that T may have. T embeds Entry to take after, when and onRemove, and
// Triggers to take restarts, reloads and before.
type List[T any] struct {
	Key string
	// Doc describes the section in the JSON Schema.
	Doc string
}

func (l List[T]) key() string { return l.Key }

func (l List[T]) structField() reflect.StructField {
	return reflect.StructField{Type: reflect.TypeFor[[]T](), Tag: reflect.StructTag(fmt.Sprintf("yaml:%q doc:%q", l.Key, l.Doc))}
}

// Entries returns what a spec declares in this section.
func (l List[T]) Entries(s *Merged) []T {
	entries, _ := reflect.TypeAssert[[]T](s.section(l.Key))
	return entries
}

// Format reads documents that have the sections of some kinds.
type Format struct {
	kinds []Kind
	// document is a struct type with two inline fields: a document, and a
	// struct that has a field for each List.
	document reflect.Type
}

// NewFormat returns the format that has these kinds. It panics if two of them
// share a section, or if Merged lacks a Field.
func NewFormat(kinds []Kind) *Format {
	var lists []reflect.StructField
	for _, kind := range kinds {
		if list, ok := kind.Section.(interface{ structField() reflect.StructField }); ok {
			field := list.structField()
			field.Name = fmt.Sprint("List", len(lists))
			lists = append(lists, field)
		}
	}
	// Sorting keeps a spec's digest the same when the kinds are reordered.
	slices.SortFunc(lists, func(a, b reflect.StructField) int { return cmp.Compare(a.Tag.Get("yaml"), b.Tag.Get("yaml")) })
	f := &Format{kinds: kinds, document: reflect.StructOf([]reflect.StructField{
		{Name: "Document", Type: reflect.TypeFor[document](), Tag: `yaml:",inline"`},
		{Name: "Lists", Type: reflect.StructOf(lists), Tag: `yaml:",inline"`},
	})}
	l := layoutOf(f.document)
	if len(l.byKey) != len(l.fields) {
		panic("internal error: two sections have the same key")
	}
	for _, kind := range kinds {
		if kind.Section != nil && l.byKey[kind.Section.key()] == nil {
			panic("internal error: Merged has no field for the section " + kind.Section.key())
		}
	}
	return f
}

// newDocument returns an empty document, and the value that the decoder fills it through.
func (f *Format) newDocument() (*document, reflect.Value) {
	whole := reflect.New(f.document).Elem()
	doc, _ := reflect.TypeAssert[*document](whole.Field(0).Addr())
	doc.lists = whole.Field(1)
	return doc, whole
}

// cleanID checks a task ID, and returns its usual spelling.
func (f *Format) cleanID(id string) (string, error) {
	kindName, name, _ := strings.Cut(id, ":")
	i := slices.IndexFunc(f.kinds, func(kind Kind) bool { return kind.Name == kindName })
	if i < 0 {
		return id, fmt.Errorf("expected task IDs such as %s", either(f.exampleIDs()))
	}
	if f.kinds[i].CleanName == nil {
		return id, nil
	}
	name, err := f.kinds[i].CleanName(name)
	if err != nil {
		return id, fmt.Errorf("the name in a task ID %w", err)
	}
	return kindName + ":" + name, nil
}

func (f *Format) exampleIDs() (ids []string) {
	for _, kind := range f.kinds {
		if kind.ExampleID != "" {
			ids = append(ids, kind.ExampleID)
		}
	}
	return ids
}

// countEntries counts the entries in the sections of all kinds.
func (f *Format) countEntries(s *Merged) (count int) {
	for _, kind := range f.kinds {
		if kind.Section == nil {
			continue
		}
		if entries := s.section(kind.Section.key()); entries.Kind() == reflect.Slice {
			count += entries.Len()
		}
	}
	return count
}

// sections returns the values of all top-level keys.
func (s *Merged) sections() map[string]reflect.Value {
	all := map[string]reflect.Value{}
	for _, holder := range s.holders() {
		for _, f := range layoutOf(holder.Type()).fields {
			all[f.key] = holder.FieldByIndex(f.index)
		}
	}
	return all
}

// section returns the value of one top-level key, or an empty list if s has no such key.
func (s *Merged) section(key string) reflect.Value {
	if value, found := s.sections()[key]; found {
		return value
	}
	return reflect.ValueOf([]struct{}{})
}

// holders returns the structs whose fields are the sections of s.
func (s *Merged) holders() []reflect.Value {
	if !s.lists.IsValid() {
		return []reflect.Value{reflect.ValueOf(s).Elem()}
	}
	return []reflect.Value{reflect.ValueOf(s).Elem(), s.lists}
}

// AllTriggers returns the triggers of every entry that takes them, in no particular order.
func (s *Merged) AllTriggers() (all []Triggers) {
	for _, entries := range s.sections() {
		if entries.Kind() != reflect.Slice {
			continue
		}
		for i := range entries.Len() {
			if entry, ok := reflect.TypeAssert[interface{ triggers() Triggers }](entries.Index(i).Addr()); ok {
				all = append(all, entry.triggers())
			}
		}
	}
	return all
}
