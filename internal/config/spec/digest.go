package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"nodectl/internal/storage/nocopy"
)

// Digest identifies what a spec means, whatever its layout, comments and file names.
// Unset fields are left out, so a release that adds fields keeps the digests.
//
// It is for a spec as Read and Conceal have left it. The spec may be changed while the result is worked out.
func (s *Merged) Digest() (await func() string) {
	w := &canonical{}
	w.structs(s.holders()...)
	await = sync.OnceValue(w.digest)
	go await()
	return await
}

func digestOf(value reflect.Value) string {
	w := &canonical{}
	w.value(value)
	return w.digest()
}

func alike(a, b reflect.Value) bool { return digestOf(a) == digestOf(b) }

// canonical writes values so that no two meanings give the same bytes.
type canonical struct {
	// The bytes are those of the pieces and then of the tail. A long text is a piece of its own, and is not copied.
	pieces [][]byte
	tail   []byte
}

func (w *canonical) all() [][]byte { return append(w.pieces, w.tail) }

func (w *canonical) digest() string {
	hash := sha256.New()
	for _, piece := range w.all() {
		hash.Write(piece)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (w *canonical) mark(b byte) { w.tail = append(w.tail, b) }

func (w *canonical) text(text string) {
	w.tail = append(strconv.AppendInt(w.tail, int64(len(text)), 10), ':')
	w.raw(text)
}

func (w *canonical) raw(text string) {
	const long = 128
	if len(text) < long {
		w.tail = append(w.tail, text...)
		return
	}
	if len(w.tail) > 0 {
		w.pieces, w.tail = append(w.pieces, w.tail), w.tail[len(w.tail):]
	}
	w.pieces = append(w.pieces, nocopy.Bytes(text))
}

func (w *canonical) value(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			w.mark('~')
		} else {
			w.value(v.Elem())
		}
	case reflect.Struct:
		if packed := packedFormOf(v); packed != "" {
			w.raw(packed)
		} else {
			w.structs(v)
		}
	case reflect.Map:
		w.mark('{')
		for _, key := range sortedKeys(v) {
			w.text(key.String())
			w.value(v.MapIndex(key))
		}
		w.mark('}')
	case reflect.Slice:
		w.mark('[')
		for i := range v.Len() {
			w.value(v.Index(i))
		}
		w.mark(']')
	default:
		w.text(scalarText(v))
	}
}

// structs writes the fields of some structs as if one struct had them all.
func (w *canonical) structs(values ...reflect.Value) {
	w.mark('{')
	for _, v := range values {
		l := layoutOf(v.Type())
		w.fields(v, l.fields)
		w.fields(v, l.hidden)
	}
	w.mark('}')
}

func (w *canonical) fields(v reflect.Value, fields []*field) {
	for _, f := range fields {
		if value := v.FieldByIndex(f.index); !isUnset(value) {
			w.text(f.key)
			w.value(value)
		}
	}
}

// isUnset is like IsZero, but ignores positions. An empty map is set: {} may differ from the default.
func isUnset(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		l := layoutOf(v.Type())
		set := func(f *field) bool { return !isUnset(v.FieldByIndex(f.index)) }
		return !slices.ContainsFunc(l.fields, set) && !slices.ContainsFunc(l.hidden, set)
	default:
		return v.IsZero()
	}
}

func sortedKeys(m reflect.Value) []reflect.Value {
	keys := m.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	return keys
}

func scalarText(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool())
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	}
	return v.String()
}
