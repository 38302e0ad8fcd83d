package spec

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// trait is a word of a field's `spec` tag. The decoder, the renderer and the schema all go by these.
type trait uint32

const (
	required      trait = 1 << iota
	expanded            // ${name} expands
	expandable          // ${name} expands if the entry says `expand: true`
	nodePath            // an absolute path on the node
	location            // a URL, or a path that is relative to the spec
	unitName            // gets .service if it has no suffix
	oneLine             // holds no control character
	positive            // is not zero, which would mean the default
	secret              // is masked by Render
	manifest            // is masked by Render if it holds a Secret
	identity            // tells the entries of a list apart
	lenient             // may hold unknown keys
	choice              // overrides a kops file's value as a whole, not key by key
	pairs               // is a list of key and value, written as a map
	notEmpty            // is not the empty text
	ahead               // is read before the other keys, and leaves its field unset
	unimplemented       // is a part of another format that nodectl refuses
)

func traitsNamed(word string) trait {
	switch word {
	case "required":
		return required
	case "expand":
		return expanded
	case "expandable":
		return expandable
	case "ahead":
		return ahead
	case "path":
		return nodePath | expanded | oneLine
	case "local":
		return location | expanded | oneLine
	case "unit":
		return unitName | expanded
	case "line":
		return oneLine
	case "positive":
		return positive
	case "secret":
		return secret
	case "manifest":
		return manifest
	case "id":
		return identity
	case "lenient":
		return lenient
	case "choice":
		return choice
	case "pairs":
		return pairs
	case "notEmpty":
		return notEmpty
	case "unsupported":
		return unimplemented
	}
	panic("internal error: unknown word in a spec tag: " + word)
}

// field is a key of a struct, inlined structs included.
type field struct {
	key    string
	index  []int
	typ    reflect.Type
	traits trait
	enum   []string
	doc    string
	// aliases are other tools' words for the key. They are suggested, not accepted.
	aliases []string
}

func (f *field) is(t trait) bool { return f.traits&t != 0 }

// layout is what a struct type's tags say.
type layout struct {
	fields []*field
	byKey  map[string]*field
	// at is the index of the Position, if there is one.
	at []int
	// id is the field that tells entries apart, if there is one.
	id *field
	// hidden are the exported fields that have no key.
	hidden []*field
}

var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	if known, found := layouts.Load(t); found {
		return known.(*layout)
	}
	l := &layout{byKey: map[string]*field{}}
	l.gather(t, nil)
	layouts.Store(t, l)
	return l
}

func (l *layout) gather(t reflect.Type, parent []int) {
	for i := range t.NumField() {
		declared, index := t.Field(i), append(slices.Clone(parent), i)
		key, options, _ := strings.Cut(declared.Tag.Get("yaml"), ",")
		switch {
		case declared.Type == reflect.TypeFor[Position]():
			if declared.Name == "At" {
				l.at = index
			}
		case options == "inline":
			l.gather(declared.Type, index)
		case declared.IsExported():
			l.add(declared, key, index)
		}
	}
}

func (l *layout) add(declared reflect.StructField, key string, index []int) {
	words := func(tag string) []string {
		return strings.FieldsFunc(declared.Tag.Get(tag), func(r rune) bool { return r == ',' })
	}
	f := &field{key: key, index: index, typ: declared.Type, enum: words("enum"), doc: declared.Tag.Get("doc"), aliases: words("alias")}
	for _, word := range words("spec") {
		f.traits |= traitsNamed(word)
	}
	if f.is(identity) {
		l.id = f
	}
	if key == "" || key == "-" {
		f.key, l.hidden = declared.Name, append(l.hidden, f)
		return
	}
	l.byKey[key], l.fields = f, append(l.fields, f)
}

func (l *layout) keys() []string {
	keys := make([]string, len(l.fields))
	for i, f := range l.fields {
		keys[i] = f.key
	}
	return keys
}

// meant returns the key that an unknown one most likely stands for, or nothing.
func (l *layout) meant(unknown string) string {
	for _, f := range l.fields {
		if slices.Contains(f.aliases, unknown) {
			return f.key
		}
	}
	return nearest(unknown, l.keys())
}

// A type may have these methods, on its pointer.
type (
	// checker finds what the tags cannot, once the value is whole. It may also tidy the value.
	checker interface{ Check() error }
	// warner finds what is valid but probably not meant. It is called after Check.
	warner interface{ Warn() error }
	// shorthand is a type that may be written as a single value.
	shorthand interface{ FromText(text string) error }
	// abbreviated is rendered as a single value, unless that is empty.
	abbreviated interface{ ToText() string }
)
