package bootstrap

import (
	"context"
	"crypto/x509"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
	"nodectl/internal/testing/bootstraptest"
)

func identity(secret string) aws.Config {
	return aws.Config{Region: bootstraptest.Region, Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: bootstraptest.AccessKey, SecretAccessKey: secret, SessionToken: bootstraptest.SessionToken}, nil
	})}
}

func TestCertificate(t *testing.T) {
	key, err := pki.GenerateKey(pki.RSA2048)
	require.NoError(t, err)
	type exchange struct {
		Client
		server *bootstraptest.Controller
		name   string
	}
	for name, c := range map[string]struct {
		change   func(*exchange)
		failure  string
		requests int64
	}{
		"is issued":           {change: func(*exchange) {}, requests: 1},
		"a URL with its path": {change: func(e *exchange) { e.URL += "/bootstrap" }, requests: 1},
		"an unknown name":     {change: func(e *exchange) { e.name = "other" }, failure: "400 Bad Request", requests: 1},
		"a wrong secret":      {change: func(e *exchange) { e.AWS = identity("wrong") }, failure: "the signature does not match", requests: 1},
		"another region":      {change: func(e *exchange) { e.AWS.Region = "us-east-1" }, failure: "403 Forbidden", requests: 1},
		"a registered node":   {change: func(e *exchange) { e.server.Refusal.Store(http.StatusConflict) }, failure: `409 Conflict: "node already registered"`, requests: 1},
		"a redirect":          {change: func(e *exchange) { e.server.Refusal.Store(http.StatusTemporaryRedirect) }, failure: "307", requests: 1},
		"an answer of no use": {change: func(e *exchange) { e.server.Refusal.Store(http.StatusOK) }, failure: "its answer is not valid", requests: 1},
		"an untrusted server": {change: func(e *exchange) { e.Trusted[0] = e.server.EtcdCA.Cert }, failure: "unknown authority"},
		"no credentials":      {change: func(e *exchange) { e.AWS.Credentials = nil }, failure: "no AWS credentials"},
	} {
		t.Run(name, func(t *testing.T) {
			server := bootstraptest.Start(t, nil)
			client := Client{URL: server.URL, Trusted: []*x509.Certificate{server.ClusterCA.Cert}, AWS: identity(bootstraptest.SecretKey), Now: time.Now}
			e := exchange{Client: client, server: server, name: "etcd-client-cilium"}
			c.change(&e)

			cert, err := e.Certificate(t.Context(), e.name, key.Public())
			assert.Equal(t, c.requests, server.Requests.Load())
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				return
			}
			require.NoError(t, err)
			assert.True(t, pki.Matches(cert, key) && pki.SignedBy(cert, server.EtcdCA.Cert))
		})
	}
}

func TestPlaceholderIsNotDialled(t *testing.T) {
	for _, address := range []string{"203.0.113.123:3988", "[fd00:dead:add::]:3988", "[::ffff:203.0.113.123]:3988"} {
		require.ErrorContains(t, refusePlaceholder("tcp", address, nil), "once the control plane is up")
	}
	assert.NoError(t, refusePlaceholder("tcp4", "127.0.0.1:3988", nil))
}
