//go:build e2e

package e2e

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/node/pki"
	"nodectl/internal/testing/tartest"
)

func TestSourceOnAPrivateServerLeavesItsTokenNowhere(t *testing.T) {
	t.Parallel()
	packed := tartest.Gzip(t, []byte("tool"))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer MARKER-right" {
			http.Error(w, "unknown token "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		_, _ = w.Write(packed)
	}))
	defer server.Close()
	ca, sum := pki.EncodeCertificates(server.Certificate()), sha512.Sum512([]byte("tool"))
	for format, text := range map[string]string{
		"nodectl": fmt.Sprintf(`{apiVersion: nodectl/v1, files: [{path: /ca.crt, content: %q},
			{path: /tool, source: %q, sha512: %x, decompress: true, ca: /ca.crt, headers: {Authorization: Bearer TOKEN}}]}`, ca, server.URL, sum),
		"Butane": fmt.Sprintf(`{variant: fcos, version: 1.6.0, ignition: {security: {tls: {certificate_authorities: [{inline: %q}]}}},
			storage: {files: [{path: /tool, contents: {source: %q, compression: gzip, verification: {hash: sha512-%x},
			http_headers: [{name: Authorization, value: Bearer TOKEN}]}}]}}`, ca, server.URL, sum),
	} {
		root, spec := t.TempDir(), filepath.Join(t.TempDir(), "spec.yaml")
		nodectl := func(wantCode int, args ...string) string {
			result := rig.Run(t, exec.Command(rig.Binary(t), append(args, "--root", root, "--verbose")...))
			require.Equal(t, wantCode, result.Code, "%s: %s", format, result)
			require.NotContains(t, result.Stdout+result.Stderr, "MARKER", "%s: %s", format, args)
			return result.Stdout + result.Stderr
		}
		withToken := func(token string) {
			require.NoError(t, os.WriteFile(spec, []byte(strings.Replace(text, "Bearer TOKEN", token, 1)), 0o600))
		}

		withToken(`"Bearer MARKER\n"`)
		nodectl(1, "apply", "-f", spec)
		withToken("Bearer MARKER-wrong")
		assert.Contains(t, nodectl(1, "apply", "-f", spec), "401 Unauthorized")
		withToken("Bearer MARKER-right")
		nodectl(0, "render", "-f", spec)
		nodectl(0, "apply", "-f", spec)
		nodectl(0, "history", "-p", "-o", "json")
		nodectl(0, "status")
		assert.Equal(t, "tool", rig.Run(t, exec.Command("cat", root+"/tool")).Stdout)
		assert.Empty(t, rig.Run(t, exec.Command("grep", "-rl", "MARKER", root)).Stdout)
	}
}

func TestSignerKeysEncryptedByOpenSSL(t *testing.T) {
	t.Parallel()
	rig.Tool(t, "openssl")
	root := t.TempDir()
	shellIn(t, root, "", `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=rsa -keyout rsa.key -out rsa.crt
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ec -keyout ec.key -out ec.crt
		openssl req -x509 -newkey ed25519 -nodes -subj /CN=ed -keyout ed.key -out ed.crt
		printf 'pass wörd \nsecond line\n' >pass; printf '\xef\xbb\xbfpass wörd \r\n' >notepad; echo MARKER >wrong`)
	// Each use has a leaf of its own, so that each has to sign.
	leaves := 0
	sign := func(ca, signer string) rig.Result {
		leaves++
		return applyUnder(t, root, fmt.Sprintf(`settings: {allowRelease: true}
certificates: [{name: leaf%d, type: client, cert: /%[1]d.pem, key: /%[1]d.pem, onRemove: keep,
			altNames: ["spiffe://example.org/App", ops@example.org], signer: {cert: /%s.crt, key: /encrypted.key%s}}]`, leaves, ca, signer))
	}
	encrypt := func(ca, how string) {
		shellIn(t, root, "", "openssl "+how+" -in "+ca+".key -passout file:pass -out encrypted.key")
	}
	for _, c := range [][2]string{
		{"rsa", "pkcs8 -topk8"}, {"ec", "pkcs8 -topk8 -v2 aes128"}, {"ed", "pkcs8 -topk8 -v2 aes192 -v2prf hmacWithSHA1"},
		{"ec", "pkcs8 -topk8 -v2 aes256 -v2prf hmacWithSHA512"}, {"rsa", "pkcs8 -topk8 -v2 des3"}, {"ec", "pkcs8 -topk8 -scrypt"},
		{"rsa", "rsa -traditional -aes256"}, {"rsa", "rsa -traditional -des3"}, {"ec", "ec -aes128"},
	} {
		ca := c[0]
		encrypt(ca, c[1])
		assert.Contains(t, sign(ca, "").Stdout, "give the signer a `passphraseFile`", c)
		refused := sign(ca, ", passphraseFile: /wrong")
		assert.Contains(t, refused.Stdout, "the passphrase is wrong", c)
		assert.NotContains(t, refused.String(), "MARKER")
		for _, file := range []string{"/pass", "/notepad"} {
			require.NoError(t, sign(ca, ", passphraseFile: "+file).Err(), c)
			shellIn(t, root, "", fmt.Sprintf(`openssl verify -CAfile %s.crt -purpose sslclient -verify_email ops@example.org %d.pem
				openssl x509 -in %[2]d.pem -noout -ext subjectAltName | grep -F URI:spiffe://example.org/App
				[ "$(openssl pkey -in %[2]d.pem -pubout)" = "$(openssl x509 -in %[2]d.pem -noout -pubkey)" ]`, ca, leaves))
		}
	}
	for _, how := range []string{"pkcs8 -topk8 -v1 PBE-SHA1-3DES", "pkcs8 -topk8 -v2 camellia256", "rsa -traditional -camellia256"} {
		encrypt("rsa", how)
		assert.Contains(t, sign("rsa", ", passphraseFile: /pass").Stdout, "convert it with `openssl pkcs8", how)
	}
	assert.Empty(t, rig.Run(t, exec.Command("grep", "-rl", "wörd", root+"/var")).Stdout, "the passphrase is not stored")
}

func TestAKilledRunsCommandNeverRunsBesideItsSuccessor(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	// The first copy holds a lock in a grandchild. The second fails if that is still held.
	const script = `[sh, -c, "if [ -e /run/began ]; then flock -n /run/held true; else timeout 600 flock /run/held sh -c 'touch /run/began; sleep 600'; fi"]`
	for _, key := range []string{"onChange", "validate"} {
		node.Sh("rm -f /run/began /run/held")
		node.Write(rig.SpecPath, fmt.Sprintf("apiVersion: nodectl/v1\nfiles: [{path: /etc/a, content: %s, %[1]s: %s}]", key, script))
		killed := node.Start("nodectl", "apply")
		node.Eventually(time.Minute, "test -e /run/began")
		require.True(t, killed.Signal(syscall.SIGKILL))
		killed.Wait()
		node.Sh("nodectl apply")
		assert.Equal(t, key, node.Read("/etc/a"))
	}
}
