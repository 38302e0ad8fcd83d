package spec

import (
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"nodectl/internal/node/pki"
)

// butaneResource is a file's contents, or a fragment to append to them.
type butaneResource struct {
	At           Position
	Inline       *string        `yaml:"inline"`
	Local        string         `yaml:"local" spec:"line,notEmpty"`
	Source       string         `yaml:"source"`
	Compression  string         `yaml:"compression" enum:"gzip"`
	HTTPHeaders  []butaneHeader `yaml:"http_headers"`
	Verification struct {
		Hash string `yaml:"hash"`
	} `yaml:"verification"`
}

type butaneHeader struct {
	Name  string `yaml:"name" spec:"required"`
	Value string `yaml:"value" spec:"line,secret"`
}

func (r *butaneResource) Check() error {
	c := checklist{at: r.At}
	if given := c.given("inline", "local", "source"); len(given) > 1 {
		c.refuse(true, given[1], strings.Join(given, " and ")+" are given together; keep one")
	}
	c.refuse(len(r.HTTPHeaders) > 0 && !isWebURL(r.Source), "http_headers", "http_headers needs an https:// or http:// source; remove it")
	c.headers("http_headers", r.headers())
	return c.err()
}

// headers joins the values of a repeated name, which means the same in HTTP.
func (r *butaneResource) headers() map[string]string {
	if len(r.HTTPHeaders) == 0 {
		return nil
	}
	headers := map[string]string{}
	for _, header := range r.HTTPHeaders {
		if earlier, repeated := headers[header.Name]; repeated {
			header.Value = earlier + ", " + header.Value
		}
		headers[header.Name] = header.Value
	}
	return headers
}

func (r *butaneResource) isEmpty() bool { return r.Inline == nil && r.Local == "" && r.Source == "" }

func (r *butaneResource) isRemote() bool {
	return r.Source != "" && !strings.HasPrefix(r.Source, "data:")
}

func (r *butaneResource) hashAt() Position { return r.At.Of("verification").Of("hash") }

// butaneContents names a plain local or remote file as a source, and works out all other contents here.
func (d *decoder) butaneContents(file *File, given butaneFile) {
	contents := &given.Contents
	if contents.isEmpty() {
		if len(given.Append) > 0 {
			d.fail(given.At.Of("append"), "append without contents is not supported: it would add to the file on every run; give the whole file as contents")
		}
		return
	}
	file.Mode = cmp.Or(file.Mode, new(Mode(0o644)))
	sum, isSum := strings.CutPrefix(strings.ToLower(contents.Verification.Hash), "sha256-")
	switch {
	case contents.isRemote() && len(given.Append) == 0:
		d.butaneRemote(file, contents)
	case contents.Local != "" && len(given.Append) == 0 && contents.Compression == "" && (sum == "" || isSum && isSHA256(sum)):
		local, err := localPath(contents.At, contents.Local)
		if file.Source, file.SHA256 = []string{local}, sum; err != nil {
			d.fail(contents.At.Of("local"), "local: %w", err)
		}
	default:
		var whole strings.Builder
		for _, part := range append([]butaneResource{*contents}, given.Append...) {
			text, err := d.resourceText(&part)
			d.problems.add(part.At, err)
			whole.WriteString(text)
		}
		file.Content = new(whole.String())
	}
}

func (d *decoder) butaneRemote(file *File, r *butaneResource) {
	if _, err := resolve("", r.Source); err != nil || !isURL(r.Source) || !isFetchable(r.Source) {
		d.fail(r.At.Of("source"), "source: only http, https, s3 and data URLs are supported")
	}
	file.Source, file.Decompress, file.Headers = []string{r.Source}, r.Compression != "", r.headers()
	switch algorithm, sum, _ := strings.Cut(strings.ToLower(r.Verification.Hash), "-"); {
	case algorithm == "sha256" && isSHA256(sum):
		file.SHA256 = sum
	case algorithm == "sha512" && isSHA512(sum):
		file.SHA512 = sum
	default:
		d.fail(r.hashAt(), "a remote source needs verification.hash, as sha256-HEX or sha512-HEX, so that every node gets the same bytes")
	}
}

// butaneCAs returns the CAs that a config trusts for its downloads, as one PEM text.
func (d *decoder) butaneCAs(resources []butaneResource) string {
	var all []byte
	for _, resource := range resources {
		text, err := d.resourceText(&resource)
		if err != nil {
			d.problems.add(resource.At, err)
			continue
		}
		certs, err := pki.ParseCertificates([]byte(text))
		if err != nil {
			d.fail(resource.At, "certificate_authorities: %w", err)
		}
		all = append(all, pki.EncodeCertificates(certs...)...)
	}
	return string(all)
}

func (d *decoder) resourceText(r *butaneResource) (text string, err error) {
	switch {
	case r.isRemote():
		return "", r.At.Of("source").Errorf("a remote source is supported only as the whole contents of a file, not with append or for a CA")
	case r.Inline != nil:
		text = *r.Inline
	case r.Local != "":
		text, err = d.readLocal(r.At, r.Local)
	case r.Source != "":
		text, err = decodeDataURL(r.Source)
	}
	if err == nil && r.Compression != "" {
		text, err = d.gunzip(text)
	}
	if err != nil {
		return "", err
	}
	switch want := strings.ToLower(r.Verification.Hash); want {
	case "", fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(text))), fmt.Sprintf("sha512-%x", sha512.Sum512([]byte(text))):
		return text, nil
	}
	return "", r.hashAt().Errorf("verification.hash: is not the sha256-HEX or sha512-HEX of the contents")
}

// decodeDataURL reads data:[TYPE][;base64],DATA.
func decodeDataURL(location string) (string, error) {
	header, escaped, found := strings.Cut(location, ",")
	text, err := url.PathUnescape(escaped)
	if err == nil && strings.HasSuffix(header, ";base64") {
		text, err = decodeBase64(text)
	}
	if !found || err != nil {
		return "", errors.New("source: is not a valid data URL")
	}
	return text, nil
}

var errContentTooLarge = errors.New("the contents that this config unpacks or includes pass 64 MiB, which is the limit")

func (d *decoder) gunzip(packed string) (string, error) {
	var text strings.Builder
	reader, err := gzip.NewReader(strings.NewReader(packed))
	if err == nil {
		_, err = io.Copy(&text, io.LimitReader(reader, MaxSize-d.included+1))
	}
	if d.included += int64(text.Len()); d.included > MaxSize {
		return "", errContentTooLarge
	}
	if err != nil {
		return "", fmt.Errorf("cannot decompress the contents: %w", err)
	}
	return text.String(), nil
}

// localPath resolves a name in the config's folder, which stands for Butane's --files-dir.
func localPath(at Position, name string) (string, error) {
	base := at.base()
	switch {
	case base == "" || isURL(base):
		return "", errors.New("local files need a config that comes from a folder")
	case !filepath.IsLocal("./" + name):
		return "", errors.New("the path leads out of the config's folder")
	}
	return filepath.Join(base, name), nil
}

func (d *decoder) readLocal(at Position, name string) (string, error) {
	local, err := localPath(at, name)
	if err != nil {
		return "", err
	}
	d.readFiles = true
	switch info, err := os.Stat(local); {
	case err != nil:
		return "", unreadable(local, err)
	case !info.Mode().IsRegular():
		return "", unreadable(local, errNotRegular)
	case d.included+info.Size() > MaxSize:
		return "", errContentTooLarge
	}
	data, err := readAtMost(local, MaxSize)
	if d.included += int64(len(data)); err != nil {
		return "", unreadable(local, err)
	}
	return string(data), nil
}
