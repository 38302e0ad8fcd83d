// Package bytename carries file names through JSON. A name on Linux is any bytes
// but NUL, and JSON would replace those that are not UTF-8.
package bytename

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// marker begins an escaped byte. No name holds it, so a name that is UTF-8 stays as it is.
const marker = "\x00"

// Escape writes each byte that is not UTF-8 as a NUL and two hex digits.
func Escape(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	var escaped strings.Builder
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 {
			escaped.WriteString(marker + hex.EncodeToString([]byte(name[:1])))
		} else {
			escaped.WriteString(name[:size])
		}
		name = name[size:]
	}
	return escaped.String()
}

// Unescape is the reverse of Escape.
func Unescape(escaped string) string {
	if !strings.Contains(escaped, marker) {
		return escaped
	}
	parts := strings.Split(escaped, marker)
	for i := 1; i < len(parts); i++ {
		raw, err := hex.DecodeString(parts[i][:min(2, len(parts[i]))])
		if err != nil || len(raw) == 0 {
			parts[i] = marker + parts[i]
			continue
		}
		parts[i] = string(raw) + parts[i][2:]
	}
	return strings.Join(parts, "")
}

// Display writes a name, escaped or not, for people: caf\xe9.
func Display(name string) string { return strings.ReplaceAll(Escape(name), marker, `\x`) }
