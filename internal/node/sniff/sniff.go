// Package sniff tells from content what it is.
package sniff

import "bytes"

// Head is how much of a file is worth looking at for a key.
const Head = 64 << 10

// PrivateKey reports whether text holds a key: in PEM or its like, or as a kubeconfig embeds one.
// A program that merely knows those words does not.
func PrivateKey(data []byte) bool {
	for _, mark := range [...]string{"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "client-key-data"} {
		if bytes.Contains(data, []byte(mark)) {
			return bytes.IndexByte(data, 0) < 0
		}
	}
	return false
}

// Credentials is PrivateKey, and true too of what may be a kubeconfig with a token or a password.
func Credentials(data []byte) bool {
	has := func(word string) bool { return bytes.Contains(data, []byte(word)) }
	return PrivateKey(data) || has("clusters") && has("users") && (has("token") || has("password"))
}
