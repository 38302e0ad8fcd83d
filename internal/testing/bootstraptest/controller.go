// Package bootstraptest stands in for kops-controller, and for the STS behind it.
// It checks every part of the protocol, and shares no code with the client.
package bootstraptest

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
	"nodectl/internal/testing/pkitest"
)

// Controller issues etcd-client-cilium, and no other name.
type Controller struct {
	// URL is where it listens, and ClusterCA what vouches for it.
	URL       string
	ClusterCA pkitest.CA
	// EtcdCA signs what it issues.
	EtcdCA pkitest.CA

	// Validity is a time.Duration. Refusal, if not 0, is the status of every answer.
	Validity, Refusal atomic.Int64
	Requests          atomic.Int64
}

// Start serves on a listener of 127.0.0.1, or on a new one if that is nil, until the test ends.
func Start(t testing.TB, listener net.Listener) *Controller {
	t.Helper()
	c := &Controller{ClusterCA: pkitest.NewCA(t, "kubernetes-ca"), EtcdCA: pkitest.NewCA(t, "etcd-clients-ca-cilium")}
	c.Validity.Store(int64(455 * 24 * time.Hour))
	key, err := pki.GenerateKey(pki.ECDSAP256)
	require.NoError(t, err)
	profile := pki.NewProfile(pki.Server, "kops-controller", nil, []string{"127.0.0.1"})
	cert, err := c.ClusterCA.Issue(pki.Request{Profile: profile, Public: key.Public(), Now: time.Now(), Validity: time.Hour})
	require.NoError(t, err)

	server := httptest.NewUnstartedServer(c)
	if listener != nil {
		require.NoError(t, server.Listener.Close())
		server.Listener = listener
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{{Certificate: [][]byte{cert.Raw}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

func (c *Controller) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.Requests.Add(1)
	body, _ := io.ReadAll(r.Body)
	if status := int(c.Refusal.Load()); status != 0 {
		w.Header().Set("Location", c.URL+"/elsewhere")
		http.Error(w, "node already registered\nsecond line", status)
		return
	}
	if r.Method != http.MethodPost || r.URL.Path != "/bootstrap" || r.Header.Get("Content-Type") != "application/json" {
		http.NotFound(w, r)
		return
	}
	if err := verifyToken(r.Header.Get("Authorization"), body); err != nil {
		http.Error(w, "failed to verify token: "+err.Error(), http.StatusForbidden)
		return
	}
	certs, err := c.issue(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]map[string]string{"Certs": certs})
}

func (c *Controller) issue(body []byte) (map[string]string, error) {
	var request struct {
		APIVersion        string            `json:"apiVersion"`
		Certs             map[string]string `json:"certs"`
		IncludeNodeConfig bool              `json:"includeNodeConfig"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil || request.APIVersion != "bootstrap.kops.k8s.io/v1alpha1" || request.IncludeNodeConfig {
		return nil, errors.New("unexpected request")
	}
	certs := map[string]string{}
	for name, text := range request.Certs {
		block, _ := pem.Decode([]byte(text))
		if name != "etcd-client-cilium" || block == nil || block.Type != "RSA PUBLIC KEY" {
			return nil, fmt.Errorf("unexpected name or key: %s", name)
		}
		public, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return nil, err
		}
		profile := pki.Profile{Type: pki.Client, CommonName: "cilium"}
		cert, err := c.EtcdCA.Issue(pki.Request{Profile: profile, Public: public, Now: time.Now(), Validity: time.Duration(c.Validity.Load())})
		if err != nil {
			return nil, err
		}
		certs[name] = string(pki.EncodeCertificates(cert))
	}
	return certs, nil
}
