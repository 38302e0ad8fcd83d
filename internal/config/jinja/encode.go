package jinja

import (
	"crypto"
	_ "crypto/md5" // These register the algorithms of the filter hash.
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

func (c *call) encodingFilter(v value) value {
	switch c.name {
	case "to_json":
		if len(c.positional) > 0 {
			panic(c.errorf("to_json takes its arguments by name, as in indent=2"))
		}
		args := c.bind("indent", "sort_keys", "ensure_ascii")
		return c.toJSON(v, orElse(args[0], none{}), c.flag(args[1]), args[2])
	case "to_nice_json":
		args := c.bind("indent", "sort_keys", "ensure_ascii")
		return c.toJSON(v, integer(c.intOf(orElse(args[0], integer(4)))), c.truth(orElse(args[1], boolean(true))), args[2])
	case "to_nice_yaml":
		args := c.bind("indent", "width", "sort_keys")
		return c.toYAML(v, c.intOf(orElse(args[0], integer(4))), c.intOf(orElse(args[1], integer(80))), c.truth(orElse(args[2], boolean(true))))
	case "hash":
		algorithm, known := map[string]crypto.Hash{"md5": crypto.MD5, "sha1": crypto.SHA1, "sha256": crypto.SHA256, "sha512": crypto.SHA512}[c.textOf(orElse(c.bind("hashtype")[0], text("sha1")))]
		if !known {
			panic(c.errorf("hash is supported with md5, sha1, sha256 and sha512"))
		}
		sum := algorithm.New()
		sum.Write([]byte(c.textOf(v)))
		return text(hex.EncodeToString(sum.Sum(nil)))
	case "urlencode":
		c.bind()
		return text(strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(c.textOf(v))))
	case "b64encode":
		c.bind()
		return text(base64.StdEncoding.EncodeToString([]byte(c.textOf(v))))
	case "b64decode":
		c.bind()
		decoded, err := base64.StdEncoding.DecodeString(c.textOf(v))
		if err != nil || !utf8.Valid(decoded) {
			panic(c.errorf("b64decode: expected UTF-8 text in base64"))
		}
		return text(decoded)
	}
	return nil
}

func (r *renderer) keysOf(d *dict, sorted bool) []value {
	if !sorted {
		return d.keys
	}
	return r.sorted(d.keys, false, func(key value) value { return key })
}

// jsonWriter writes as Python's json module does.
type jsonWriter struct {
	*renderer
	out strings.Builder
	// indent is nil for one line.
	indent              *string
	sortKeys, onlyASCII bool
}

func (c *call) toJSON(v, indent value, sortKeys bool, onlyASCII value) text {
	w := &jsonWriter{renderer: c.renderer, sortKeys: sortKeys, onlyASCII: c.truth(orElse(onlyASCII, boolean(true)))}
	if !is[none](indent) {
		w.indent = new(c.textOf(c.repeat(text(" "), c.intOf(indent))))
	}
	w.value(v, 0)
	return text(w.out.String())
}

func (w *jsonWriter) value(v value, level int) {
	w.checkComparable(v)
	switch v := v.(type) {
	case text:
		w.text(string(v))
	case *list:
		w.collection("[]", v.items, level, func(item value) { w.value(item, level+1) })
	case *dict:
		w.collection("{}", w.keysOf(v, w.sortKeys), level, func(key value) {
			w.text(w.scalar(key))
			w.write(&w.out, ": ")
			w.value(w.get(v, key), level+1)
		})
	default:
		w.write(&w.out, w.scalar(v))
	}
}

// scalar spells a single value as JSON and YAML do, without quotes.
func (r *renderer) scalar(v value) string {
	switch v.(type) {
	case none:
		return "null"
	case boolean:
		return strings.ToLower(r.str(v))
	}
	return r.str(v)
}

func (w *jsonWriter) collection(brackets string, items []value, level int, each func(value)) {
	w.write(&w.out, brackets[:1])
	for i, item := range items {
		switch {
		case i > 0 && w.indent == nil:
			w.write(&w.out, ", ")
		case i > 0:
			w.write(&w.out, ",")
		}
		w.newLine(level + 1)
		each(item)
	}
	if len(items) > 0 {
		w.newLine(level)
	}
	w.write(&w.out, brackets[1:])
}

func (w *jsonWriter) newLine(level int) {
	if w.indent == nil {
		return
	}
	w.write(&w.out, "\n")
	for range level {
		w.write(&w.out, *w.indent)
	}
}

func (w *jsonWriter) text(s string) {
	w.write(&w.out, `"`)
	for _, char := range s {
		switch known := strings.IndexRune("\"\\\n\r\t\b\f", char); {
		case known >= 0:
			w.write(&w.out, `\`+`"\nrtbf`[known:known+1])
		case char < ' ' || char > '~' && w.onlyASCII:
			for _, unit := range utf16.AppendRune(nil, char) {
				w.write(&w.out, fmt.Sprintf(`\u%04x`, unit))
			}
		default:
			w.write(&w.out, string(char))
		}
	}
	w.write(&w.out, `"`)
}
