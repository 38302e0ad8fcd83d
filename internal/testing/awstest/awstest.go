// Package awstest keeps tests' AWS calls on loopback, and stands in for instance metadata.
package awstest

import (
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Region is where the instance is.
const Region = "eu-west-1"

// AccessKey is that of the instance's role.
const AccessKey = "ASIAINSTANCEROLE"

// Aim points this process's AWS clients at two URLs, and hides the machine's own configuration from them.
func Aim(t *testing.T, metadata, api string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // Only so that it is restored.
			_ = os.Unsetenv(name)
		}
	}
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata)
	t.Setenv("AWS_ENDPOINT_URL", api)
}

// Metadata serves an instance with a role and the named security groups. It
// speaks only IMDSv2, and fails the test on a request that breaks the protocol.
func Metadata(t testing.TB, groups ...string) http.Handler {
	const ttlHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	token := rand.Text()
	items := map[string]string{
		"placement/region":          Region,
		"security-groups":           strings.Join(groups, "\n"),
		"iam/security-credentials/": "nodes",
		"iam/security-credentials/nodes": `{"Code": "Success", "AccessKeyId": "` + AccessKey +
			`", "SecretAccessKey": "secret", "Token": "session", "Expiration": "2100-01-01T00:00:00Z"}`,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ttl, _ := strconv.Atoi(r.Header.Get(ttlHeader))
		item, known := items[strings.TrimPrefix(r.URL.Path, "/latest/meta-data/")]
		switch {
		case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token" && ttl >= 1 && ttl <= 21600:
			w.Header().Set(ttlHeader, strconv.Itoa(ttl))
			_, _ = io.WriteString(w, token)
		case r.Method != http.MethodGet || r.Header.Get("X-Aws-Ec2-Metadata-Token") != token:
			t.Errorf("instance metadata got %s %s, which is not IMDSv2", r.Method, r.URL)
			w.WriteHeader(http.StatusUnauthorized)
		case !known:
			http.NotFound(w, r)
		default:
			_, _ = io.WriteString(w, item)
		}
	})
}
