// Package bootstrap asks kops-controller for a node's certificates.
package bootstrap

import (
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"nodectl/internal/node/pki"
)

const (
	apiVersion = "bootstrap.kops.k8s.io/v1alpha1"
	timeout    = 15 * time.Second
)

// placeholders are what kops puts in DNS until the control plane is up.
var placeholders = []netip.Addr{netip.MustParseAddr("203.0.113.123"), netip.MustParseAddr("fd00:dead:add::")}

// ClusterCAs are the names that the cluster's CA has had in a key store, the newer one first.
func ClusterCAs() []string { return []string{"kubernetes-ca", "ca"} }

// Signers are the names in a key store of the CA that signs a requested name.
func Signers(name string) []string {
	if name == "etcd-client-cilium" {
		return []string{"etcd-clients-ca-cilium"}
	}
	return ClusterCAs()
}

// Client talks to one kops-controller.
type Client struct {
	// URL may leave out /bootstrap.
	URL string
	// Trusted are the only CAs that may have signed the server's certificate.
	Trusted []*x509.Certificate
	AWS     aws.Config
	Now     func() time.Time
}

type request struct {
	APIVersion        string            `json:"apiVersion"`
	Certs             map[string]string `json:"certs"`
	IncludeNodeConfig bool              `json:"includeNodeConfig"`
}

type response struct {
	Certs map[string]string `json:"Certs"`
}

// Certificate asks for the certificate of one name. One bad name fails a whole
// request, so names are not asked for together.
func (c *Client) Certificate(ctx context.Context, name string, public crypto.PublicKey) (*x509.Certificate, error) {
	cert, err := c.ask(ctx, name, public)
	if err != nil {
		return nil, fmt.Errorf("cannot get %s from kops-controller: %w", name, err)
	}
	return cert, nil
}

func (c *Client) ask(ctx context.Context, name string, public crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return nil, err
	}
	// The server wants PKIX under the label of PKCS #1.
	encoded := pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: der})
	body, err := json.Marshal(request{APIVersion: apiVersion, Certs: map[string]string{name: string(encoded)}})
	if err != nil {
		return nil, err
	}
	data, err := c.post(ctx, body)
	if err != nil {
		return nil, err
	}
	var answer response
	if err := json.Unmarshal(data, &answer); err != nil {
		return nil, fmt.Errorf("its answer is not valid: %w", err)
	}
	certs, err := pki.ParseCertificates([]byte(answer.Certs[name]))
	if err != nil {
		return nil, fmt.Errorf("its answer lacks it: %w", err)
	}
	if pki.KeyID(certs[0].PublicKey) != pki.KeyID(public) {
		return nil, errors.New("it answered with a certificate for another key")
	}
	return certs[0], nil
}

func (c *Client) post(ctx context.Context, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	authorization, err := token(ctx, c.AWS, body, c.Now())
	if err != nil {
		return nil, err
	}
	url := strings.TrimSuffix(strings.TrimSuffix(c.URL, "/"), "/bootstrap") + "/bootstrap"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", authorization)
	// A bare transport follows no redirect, which would send the token to another server.
	resp, err := c.transport().RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", req.URL.Host, err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, pki.MaxPEM))
	if resp.StatusCode != http.StatusOK {
		line, _, _ := bytes.Cut(data, []byte("\n"))
		return nil, fmt.Errorf("it answered %d %s: %.200q", resp.StatusCode, http.StatusText(resp.StatusCode), line)
	}
	return data, err
}

// transport uses no proxy: the server is inside the cluster's network.
func (c *Client) transport() *http.Transport {
	roots := x509.NewCertPool()
	for _, ca := range c.Trusted {
		roots.AddCert(ca)
	}
	dialer := &net.Dialer{Control: refusePlaceholder}
	return &http.Transport{
		DialContext: dialer.DialContext, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, Time: c.Now},
	}
}

func refusePlaceholder(_, address string, _ syscall.RawConn) error {
	if dialled, err := netip.ParseAddrPort(address); err == nil && slices.Contains(placeholders, dialled.Addr().Unmap()) {
		return errors.New("its name still has kops' placeholder address; try again once the control plane is up")
	}
	return nil
}
