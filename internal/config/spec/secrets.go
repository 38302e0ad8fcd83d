package spec

import (
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/node/sniff"
)

// secretive is an entry that may say that its text is secret.
type secretive interface {
	holdsSecret() bool
	// conceal makes the text secret, whatever the entry says.
	conceal()
}

func (f *File) conceal()    { f.Secret = new(true) }
func (e *Edit) conceal()    { e.Secret = new(true) }
func (s *Service) conceal() { s.Secret = true }

func (f *File) holdsSecret() bool {
	if f.Secret != nil {
		return *f.Secret
	}
	return f.Mode != nil && *f.Mode&0o004 == 0 || f.Content != nil && sniff.Credentials([]byte(*f.Content))
}

func (s *Service) holdsSecret() bool { return s.Secret }

func isSecret(text string, f *field) bool {
	switch {
	case f.is(secret):
		return true
	case f.key == "content":
		// The file has decided, and may have said `secret: false`.
		return false
	case f.is(manifest) && holdsSecretObject(text):
		return true
	}
	return sniff.Credentials([]byte(text)) || hasCredentials(text)
}

// hasCredentials recognises a URL with a password, a token or a signature.
func hasCredentials(text string) bool {
	if !isURL(text) {
		return false
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return false
	}
	query := strings.ToLower(parsed.RawQuery)
	return parsed.User != nil || slices.ContainsFunc([]string{"token=", "signature=", "sig=", "key=", "password=", "secret="},
		func(name string) bool { return strings.Contains(query, name) })
}

// holdsSecretObject looks for a Kubernetes Secret. A manifest that cannot be parsed may hold one.
func holdsSecretObject(manifest string) bool {
	decoder := yaml.NewDecoder(strings.NewReader(manifest))
	for {
		var object yaml.Node
		if err := decoder.Decode(&object); err != nil {
			return !errors.Is(err, io.EOF)
		}
		if namesSecretKind(&object) {
			return true
		}
	}
}

func namesSecretKind(n *yaml.Node) bool {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if kind := n.Content[i+1]; n.Content[i].Value == "kind" && (kind.Alias != nil || kind.Value == "Secret" || kind.Value == "SecretList") {
			return true
		}
	}
	return slices.ContainsFunc(n.Content, namesSecretKind)
}
