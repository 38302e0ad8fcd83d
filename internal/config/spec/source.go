package spec

import (
	"maps"
	"slices"
	"strings"

	"nodectl/internal/node/pki"
	"nodectl/internal/remote/fetch"
)

// SourceOptions are the keys that files and assets share, beside source and sha256.
type SourceOptions struct {
	SHA512  string            `yaml:"sha512" spec:"expand" doc:"Another checksum of the source, instead of sha256 or beside it."`
	Headers map[string]string `yaml:"headers" spec:"expand,line,secret" alias:"http_headers,httpHeaders" doc:"Headers for the request, such as Authorization. They are never shown."`
	// CA is PEM text or an absolute path.
	CA string `yaml:"ca" spec:"expand,notEmpty" alias:"cacert,ca_path" doc:"A CA to trust for the download beside the system's: a path (relative to the spec file), or PEM text."`
}

func (o SourceOptions) source(mirrors []string, sha256 string) fetch.Source {
	return fetch.Source{Mirrors: mirrors, SHA256: sha256, SHA512: o.SHA512, Headers: o.Headers, CA: o.CA}
}

// AsSource returns the file's source in the form that a fetch.Fetcher takes.
func (f *File) AsSource() fetch.Source {
	source := f.source(f.Source, f.SHA256)
	source.Decompress = f.Decompress
	return source
}

// AsSource returns the package's source in the form that a fetch.Fetcher takes.
func (p *Package) AsSource() fetch.Source { return p.source(p.Source, p.SHA256) }

// source checks mirrors and the keys that go with them. It brings checksums into lower case.
func (c *checklist) source(mirrors []string, sha256 *string, options *SourceOptions) {
	*sha256, options.SHA512 = cleanChecksum(*sha256, "sha256"), cleanChecksum(options.SHA512, "sha512")
	switch {
	case isSHA512(*sha256):
		c.refuse(true, "sha256", "sha256: this has the 128 digits of a SHA-512; give it as sha512")
	case *sha256 != "" && !isSHA256(*sha256):
		c.refuse(true, "sha256", "sha256: expected 64 hexadecimal digits, as sha256sum prints them")
	}
	c.refuse(options.SHA512 != "" && !isSHA512(options.SHA512), "sha512", "sha512: expected 128 hexadecimal digits, as sha512sum prints them")
	switch {
	case slices.ContainsFunc(mirrors, func(mirror string) bool { return !isFetchable(mirror) }):
		c.refuse(true, "source", "source: expected a path, or an https://, http:// or s3:// URL")
	case *sha256 == "" && options.SHA512 == "" && slices.ContainsFunc(mirrors, isURL):
		c.refuse(true, "source", "a remote source needs sha256 or sha512, so that every node gets the same bytes")
	}
	if !slices.ContainsFunc(mirrors, isWebURL) {
		c.forbid("needs an https:// or http:// source", "headers", "ca")
		return
	}
	c.headers("headers", options.Headers)
	c.ca(&options.CA)
}

func cleanChecksum(sum, algorithm string) string {
	sum = strings.ToLower(strings.TrimSpace(sum))
	return strings.TrimPrefix(strings.TrimPrefix(sum, algorithm+":"), algorithm+"-")
}

func isSHA256(sum string) bool { return len(sum) == 64 && isHexadecimal(sum) }
func isSHA512(sum string) bool { return len(sum) == 128 && isHexadecimal(sum) }

func isHexadecimal(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

// headers quotes no bad name, since that may be a whole line with its secret.
func (c *checklist) headers(key string, headers map[string]string) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		lower := strings.ToLower(name)
		switch {
		case !madeOf(name, "!#$%&'*+-.^_`|~"):
			c.refuse(true, key, key+": a header's name has letters, digits and dashes, as in `Authorization: Bearer TOKEN`")
		case lower == "range":
			c.refuse(true, key, key+": nodectl sets Range itself, to resume a download; remove it")
		case seen[lower]:
			c.refuse(true, key, key+": "+name+" is given twice; case does not matter in a header's name")
		}
		seen[lower] = true
	}
}

// ca checks PEM text, or makes a path absolute.
func (c *checklist) ca(ca *string) {
	if *ca == "" {
		return
	}
	var err error
	if pki.IsPEM(*ca) {
		_, err = pki.ParseCertificates([]byte(*ca))
	} else if *ca, err = resolve(c.at.base(), *ca); err == nil {
		c.refuse(isURL(*ca) || !isOneLine(*ca), "ca", "ca: expected a path on the node, or PEM text")
	}
	if err != nil {
		c.refuse(true, "ca", "ca: "+err.Error())
	}
}
