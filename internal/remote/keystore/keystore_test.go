package keystore

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/testing/pkitest"
	"nodectl/tasks/tasktest"
)

const (
	private = "private/ca/keyset.yaml"
	issued  = "issued/ca/keyset.yaml"
	// As text, and in their low 64 bits, these two compare the other way round.
	smallID = "9977087239278090025"
	largeID = "18446744073709551617"
)

func open(t *testing.T, location string) *Store {
	h := tasktest.NewHost(t)
	return New(h, fetch.New(h, rootfs.New(h)), location)
}

func TestLayouts(t *testing.T) {
	a, b := pkitest.NewCA(t, "a"), pkitest.NewCA(t, "b")
	whole := func(id string, ca pkitest.CA) pkitest.Item {
		return pkitest.Item{ID: id, Cert: ca.CertPEM, Key: ca.KeyPEM}
	}
	distrusted := whole(largeID, b)
	distrusted.Distrusted = true
	for name, c := range map[string]struct {
		files   map[string][]byte
		trusted []pkitest.CA
		failure string
	}{
		"the primary ID":         {files: map[string][]byte{private: pkitest.Keyset(smallID, whole(largeID, b), whole(smallID, a))}, trusted: []pkitest.CA{a, b}},
		"else the largest":       {files: map[string][]byte{private: pkitest.Keyset("7", whole(smallID, a), whole(largeID, b))}, trusted: []pkitest.CA{b, a}},
		"not the distrusted":     {files: map[string][]byte{private: pkitest.Keyset(largeID, whole(smallID, a), distrusted)}, trusted: []pkitest.CA{a}},
		"not the non-numeric":    {files: map[string][]byte{private: pkitest.Keyset("", whole("1", a), whole("x", b))}, trusted: []pkitest.CA{a}},
		"not an outdated issued": {files: map[string][]byte{private: pkitest.Keyset("", whole("2", a)), issued: pkitest.Keyset("", whole("1", b))}, trusted: []pkitest.CA{a}},
		"two bundles": {trusted: []pkitest.CA{b, a}, files: map[string][]byte{
			issued:  pkitest.Keyset("", pkitest.Item{ID: "1", Cert: a.CertPEM}, pkitest.Item{ID: "2", Cert: b.CertPEM}),
			private: pkitest.Keyset("", pkitest.Item{ID: "3", Key: a.KeyPEM}, pkitest.Item{ID: "2", Key: b.KeyPEM}),
		}},
		"PEM files":        {files: map[string][]byte{"ca.crt": slices.Concat(a.CertPEM, b.CertPEM), "ca.key": a.KeyPEM}, trusted: []pkitest.CA{a, b}},
		"nothing":          {failure: "tried private/ca/keyset.yaml, issued/ca/keyset.yaml, ca.crt"},
		"no key":           {files: map[string][]byte{"ca.crt": a.CertPEM}, failure: "cannot read the key of ca"},
		"the wrong key":    {files: map[string][]byte{"ca.crt": a.CertPEM, "ca.key": b.KeyPEM}, failure: "does not belong with the certificate"},
		"none trusted":     {files: map[string][]byte{private: pkitest.Keyset("", distrusted)}, failure: "no trusted item"},
		"a damaged bundle": {files: map[string][]byte{private: []byte("spec: MARKER"), "ca.crt": a.CertPEM}, failure: "it is not a kops Keyset: line 1 is"},
		"an empty bundle":  {files: map[string][]byte{private: nil}, failure: "it lacks `kind: Keyset`"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for path, data := range c.files {
				require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o750))
				require.NoError(t, os.WriteFile(filepath.Join(dir, path), data, 0o600))
			}
			store := open(t, dir)
			keyset, err := store.Keypair(t.Context(), "ca")
			assert.True(t, store.host.Diagnostics.TakeVolatile())
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				assert.NotContains(t, err.Error(), "MARKER")
				return
			}
			require.NoError(t, err)
			want := &Keyset{Certificate: c.trusted[0].CertPEM, Key: c.trusted[0].KeyPEM}
			for _, ca := range c.trusted {
				want.Trusted = append(want.Trusted, ca.CertPEM...)
			}
			assert.Equal(t, want, keyset)
		})
	}
}

func TestWorkerThatMayNotReadPrivateKeys(t *testing.T) {
	ca := pkitest.NewCA(t, "ca")
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/bucket/pki/"+issued {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = w.Write(pkitest.Keyset("", pkitest.Item{ID: "1", Cert: ca.CertPEM}))
	}))
	defer s3.Close()
	for _, setting := range []string{"ENDPOINT_URL=" + s3.URL, "EC2_METADATA_DISABLED=true", "REGION=eu-west-1", "ACCESS_KEY_ID=a", "SECRET_ACCESS_KEY=b"} {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("AWS_"+name, value)
	}
	store := open(t, "s3://bucket/pki/")

	keyset, err := store.Certificates(t.Context(), "ca")
	require.NoError(t, err)
	assert.Equal(t, &Keyset{Certificate: ca.CertPEM, Trusted: ca.CertPEM}, keyset)
	_, err = store.Keypair(t.Context(), "ca")
	require.ErrorIs(t, err, fs.ErrPermission)

	store.host.NoNetwork = true
	_, err = store.Certificates(t.Context(), "other")
	require.ErrorIs(t, err, fetch.ErrNoNetwork)
	_, err = store.Certificates(t.Context(), "../ca")
	require.ErrorContains(t, err, "not the name of a keyset")
}

func FuzzParseBundle(f *testing.F) {
	ca := pkitest.NewCA(f, "ca")
	f.Add(pkitest.Keyset(largeID, pkitest.Item{ID: largeID, Cert: ca.CertPEM, Key: ca.KeyPEM}, pkitest.Item{ID: "1", Distrusted: true}))
	f.Add(pkitest.Keyset("", pkitest.Item{ID: smallID, Key: ca.KeyPEM}))
	f.Add([]byte("kind: Keyset\nspec: {keys: [&a {id: 1, publicMaterial: '!'}, *a]}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		items, err := parseBundle(data)
		require.Equal(t, err != nil, len(items) == 0)
		for _, it := range items {
			if it.cert != nil {
				_, err := pki.ParseCertificates(pki.EncodeCertificates(it.cert))
				require.NoError(t, err)
			}
		}
	})
}
