package join

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nodectl/internal/node/pki"
	"nodectl/internal/storage/durable"
)

// signerBackdate is how long before its issue the cluster's signer makes a certificate valid.
const signerBackdate = 5 * time.Minute

// identity is the kubeconfig of a node that has joined.
type identity struct {
	*credentials
	cert *x509.Certificate
}

// readIdentity returns nil if there is nothing at the path. It fails on a file that join must not replace.
func readIdentity(path string) (*identity, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0:
		return nil, nil
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		if c, err := readCredentials(path); err == nil {
			if certs, err := pki.ParseCertificates(c.user.ClientCertificateData); err == nil && nodeOf(certs[0].Subject) != "" {
				return &identity{c, certs[0]}, nil
			}
		}
	}
	return nil, fmt.Errorf("%s is not a kubeconfig with a certificate for %sNAME, so nodectl does not replace it: "+
		"move it away, or give `nodectl fleet join` another path with --out", path, userPrefix)
}

// writeIdentity replaces the kubeconfig, or what it links to. Certificate and key are in the one file, so they always fit.
func writeIdentity(path string, cluster *clientcmdapi.Cluster, certs []*x509.Certificate, keyPEM string) (*identity, error) {
	user := &clientcmdapi.AuthInfo{ClientCertificateData: pki.EncodeCertificates(certs...), ClientKeyData: []byte(keyPEM)}
	own := &identity{&credentials{cluster, user}, certs[0]}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	text, err := clientcmd.Write(own.config())
	if err == nil {
		err = durable.MkdirAllPublic(filepath.Dir(path))
	}
	if err == nil {
		err = durable.WriteFile(path, text, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return own, nil
}

// lifetime is what the signer gave, which may be less than was asked for.
func lifetime(cert *x509.Certificate) time.Duration {
	valid := cert.NotAfter.Sub(cert.NotBefore)
	if valid > signerBackdate {
		return valid - signerBackdate
	}
	return valid
}

// renewal is when a certificate is due. Half of its life leaves time for a person to approve.
func renewal(cert *x509.Certificate) time.Time { return cert.NotAfter.Add(-lifetime(cert) / 2) }
