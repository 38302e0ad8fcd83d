// Package nocopy converts between text and bytes without a copy, for the few places where a
// spec's whole content would otherwise be in memory twice. Nothing may change the bytes afterwards.
package nocopy

import "unsafe"

// String returns text that shares the memory of data.
func String(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Bytes returns bytes that share the memory of text.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }
