package spec

import (
	"reflect"
	"strconv"
	"strings"
)

// canonicalReader reads what canonical wrote. The values share the memory of its text.
type canonicalReader struct{ rest string }

func (r *canonicalReader) skip(mark byte) bool {
	found := r.rest[0] == mark
	if found {
		r.rest = r.rest[1:]
	}
	return found
}

func (r *canonicalReader) text() string {
	digits, rest, _ := strings.Cut(r.rest, ":")
	length, _ := strconv.Atoi(digits)
	r.rest = rest[length:]
	return rest[:length]
}

func (r *canonicalReader) value(into reflect.Value) {
	switch into.Kind() {
	case reflect.Pointer:
		if !r.skip('~') {
			into.Set(reflect.New(into.Type().Elem()))
			r.value(into.Elem())
		}
	case reflect.Struct:
		l := layoutOf(into.Type())
		for r.skip('{'); !r.skip('}'); {
			r.value(into.FieldByIndex(l.byKey[r.text()].index))
		}
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for r.skip('{'); !r.skip('}'); {
			key, value := reflect.ValueOf(r.text()).Convert(into.Type().Key()), reflect.New(into.Type().Elem()).Elem()
			r.value(value)
			into.SetMapIndex(key, value)
		}
	case reflect.Slice:
		for r.skip('['); !r.skip(']'); {
			r.value(extend(into))
		}
	default:
		setScalar(into, r.text())
	}
}

// setScalar is the reverse of scalarText, so its text always parses.
func setScalar(into reflect.Value, text string) {
	switch {
	case into.Kind() == reflect.Bool:
		into.SetBool(text == "true")
	case into.CanInt():
		number, _ := strconv.ParseInt(text, 10, 64)
		into.SetInt(number)
	case into.CanUint():
		number, _ := strconv.ParseUint(text, 10, 64)
		into.SetUint(number)
	default:
		into.SetString(text)
	}
}
