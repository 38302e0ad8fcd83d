package cert_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/testing/pkitest"
	"nodectl/tasks"
	"nodectl/tasks/cert"
	"nodectl/tasks/tasktest"
)

func TestConformance(t *testing.T) {
	signer := cert.Signer{Cert: "/signer.crt", Key: "/signer.key"}
	certAt, keyAt := cert.Place{Path: "/tls.crt", Mode: 0o644}, cert.Place{Path: "/tls.key", Mode: 0o600}
	leaf := cert.Desired{Profile: pki.Profile{Type: pki.Server, CommonName: "app"}, Signer: signer, Chain: true, Cert: certAt, Key: keyAt}
	foreign := pkitest.NewCA(t, "foreign")
	for name, c := range map[string]struct {
		want  cert.Desired
		found map[string][]byte
	}{
		"a new CA":             {want: cert.Desired{Profile: pki.Profile{Type: pki.CA, CommonName: "ca"}, Cert: certAt, Key: keyAt}},
		"a new leaf":           {want: leaf},
		"a leaf over another":  {want: leaf, found: map[string][]byte{"tls.crt": foreign.CertPEM, "tls.key": foreign.KeyPEM}},
		"a leaf over rubbish":  {want: leaf, found: map[string][]byte{"tls.crt": []byte("x"), "tls.key": {}}},
		"a copy of the signer": {want: cert.Desired{Signer: signer, Cert: certAt}},
	} {
		t.Run(name, func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h, ca := tasktest.NewHost(t), pkitest.NewCA(t, "signer")
				for _, files := range []map[string][]byte{c.found, {"signer.crt": ca.CertPEM, "signer.key": ca.KeyPEM}} {
					for name, data := range files {
						require.NoError(t, os.WriteFile(filepath.Join(h.Root, name), data, 0o600))
					}
				}
				kind := cert.New(h, rootfs.New(h), nil)
				// A crash between the renames leaves the new key with the old certificate.
				interrupt := func(t *testing.T, op tasks.Op) {
					require.NoError(t, kind.Apply(t.Context(), []tasks.Op{op})[0])
					path := filepath.Join(h.Root, "tls.crt")
					require.NoError(t, os.Remove(path))
					if old, ok := c.found["tls.crt"]; ok {
						require.NoError(t, os.WriteFile(path, old, 0o600))
					}
				}
				if name == "a leaf over another" || name == "a copy of the signer" {
					// These write one file, since the key stays or there is none.
					interrupt = nil
				}
				newKind := func() tasks.Kind { return cert.New(h, rootfs.New(h), nil) }
				return tasktest.Case{Kind: kind, NewKind: newKind, Host: h, ID: "cert:app", Want: &c.want, Interrupt: interrupt, Snapshot: tasktest.Tree(h.Root)}
			})
		})
	}
}
