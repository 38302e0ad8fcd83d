package join

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/node/pki"
	"nodectl/internal/remote/kube"
)

const (
	signer     = "kubernetes.io/kube-apiserver-client"
	namePrefix = "nodectl-"
	pemLabel   = "CERTIFICATE REQUEST"
)

// The types of a request's conditions.
const (
	approved = "Approved"
	denied   = "Denied"
	failed   = "Failed"
)

var (
	requests = kube.Resource{Group: "certificates.k8s.io", Version: "v1", Name: "certificatesigningrequests", Kind: "CertificateSigningRequest"}
	// usages is sorted.
	usages = []string{"client auth", "digital signature"}
)

// request is a CertificateSigningRequest.
type request struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              requestSpec   `json:"spec,omitzero"`
	Status            requestStatus `json:"status,omitzero"`
}

type requestSpec struct {
	Request           []byte   `json:"request"`
	SignerName        string   `json:"signerName"`
	Usages            []string `json:"usages"`
	ExpirationSeconds int64    `json:"expirationSeconds,omitempty"`
	// The API server fills in Username and Groups, so a requester cannot choose them.
	Username string   `json:"username,omitempty"`
	Groups   []string `json:"groups,omitempty"`
}

type requestStatus struct {
	Conditions  []condition `json:"conditions,omitempty"`
	Certificate []byte      `json:"certificate,omitempty"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

func (c *condition) String() string { return cmp.Or(c.Message, c.Reason, "no reason was given") }

func requestName(node string, key crypto.Signer) string {
	return namePrefix + node + "-" + pki.KeyID(key.Public())
}

// newRequest asks for a node's identity. A lifetime of 0 leaves that to the signer.
func newRequest(node string, key crypto.Signer, lifetime time.Duration) (*request, error) {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subjectOf(node)}, key)
	if err != nil {
		return nil, err
	}
	return &request{
		TypeMeta:   metav1.TypeMeta{APIVersion: requests.APIVersion(), Kind: requests.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: requestName(node, key)},
		Spec: requestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: pemLabel, Bytes: der}),
			SignerName: signer, Usages: usages, ExpirationSeconds: int64(lifetime / time.Second),
		},
	}, nil
}

func (r *request) object() (*kube.Object, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	object := &kube.Object{}
	return object, object.UnmarshalJSON(data)
}

// condition returns nil if the request has none of that type.
func (r *request) condition(kind string) *condition {
	for i := range r.Status.Conditions {
		if r.Status.Conditions[i].Type == kind {
			return &r.Status.Conditions[i]
		}
	}
	return nil
}

func (r *request) isPending() bool {
	return r.condition(approved) == nil && r.condition(denied) == nil && r.condition(failed) == nil
}

// parse reads what is to be signed. It refuses a second block, which a signer might read instead of the first.
func (r *request) parse() (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(r.Spec.Request)
	if block == nil || block.Type != pemLabel || bytes.Count(r.Spec.Request, []byte("-----BEGIN")) != 1 {
		return nil, errors.New("it does not hold exactly one PEM certificate request")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = parsed.CheckSignature()
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a valid certificate request: %w", err)
	}
	return parsed, nil
}
