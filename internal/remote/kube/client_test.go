package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/host"
)

// The servers here stand in for faults. The calls that succeed are tested against a real one, in e2e.

func kubeconfigAt(t *testing.T, path string, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL), 0o600))
	return path
}

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	return New(&host.Host{Kubeconfig: kubeconfigAt(t, filepath.Join(t.TempDir(), "config"), handler)})
}

func TestKubeconfigIsFoundInOrder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "")
	serve := func(file, version string) string {
		return kubeconfigAt(t, filepath.Join(home, file), func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"gitVersion": %q}`, version) })
	}
	versionOf := func(h *host.Host) string {
		version, err := New(h).Version(t.Context())
		if err != nil {
			assert.True(t, NoAccess(err))
			return err.Error()
		}
		return version.String()
	}
	assert.Contains(t, versionOf(&host.Host{}), "give --kubeconfig or set KUBECONFIG")
	serve(".kube/config", "v1.1.0")
	assert.Equal(t, "1.1.0", versionOf(&host.Host{}))
	t.Setenv("KUBECONFIG", serve("env", "v1.2.0"))
	assert.Equal(t, "1.2.0", versionOf(&host.Host{}))
	assert.Equal(t, "1.3.0-eks.1", versionOf(&host.Host{Kubeconfig: serve("flag", "v1.3.0-eks.1")}))
	assert.Contains(t, versionOf(&host.Host{Kubeconfig: filepath.Join(home, "none")}), "cannot read the kubeconfig")
	assert.Contains(t, versionOf(&host.Host{Offline: true}), "cannot contact a cluster")
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	client := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	err := client.call(t.Context(), 20*time.Millisecond, func(ctx context.Context, conn *connection) error {
		return conn.rest.Get().AbsPath("/version").Do(ctx).Error()
	})
	require.ErrorContains(t, err, "no answer within 20ms")
	assert.True(t, NoAccess(err))
}

func TestRefusalsAreToldApart(t *testing.T) {
	for _, c := range []struct {
		code             int
		reason, message  string
		noAccess, denied bool
	}{
		{401, "Unauthorized", "Unauthorized", true, false},
		{403, "Forbidden", `nodes "n" is forbidden: User "u" cannot get resource "nodes"`, false, true},
		{403, "Forbidden", `pods "p" is forbidden: exceeded quota`, false, false},
	} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.code)
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q, "message": %q}`, c.code, c.reason, c.message)
		})
		_, err := client.Get(t.Context(), Nodes, "", "n")
		require.ErrorContains(t, err, c.message)
		assert.Equal(t, []bool{c.noAccess, c.denied}, []bool{NoAccess(err), Denied(err)}, c.message)
	}
}

func TestEachFollowsPages(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		page := r.URL.Query().Get("continue")
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": %q}, "items": [{"metadata": {"name": "n%s"}}]}`, map[string]string{"": "2"}[page], page)
	})
	var names []string
	require.NoError(t, client.Each(t.Context(), Nodes, Query{}, func(node *Object) bool {
		names = append(names, node.GetName())
		return true
	}))
	assert.Equal(t, []string{"n", "n2"}, names)
}

// clientWithPlugin returns a client whose credentials come from a shell script, and the file that is the script's $0.
func clientWithPlugin(t *testing.T, script string) (*Client, string) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer issued", r.Header.Get("Authorization"))
		fmt.Fprint(w, `{"gitVersion": "v1.2.3"}`)
	}))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/config", fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
		users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [-c, %q, %q]}}}]}`,
		server.URL, script, dir+"/pids"), 0o600))
	return New(&host.Host{Kubeconfig: dir + "/config"}), dir + "/pids"
}

func TestACredentialPluginIsUsed(t *testing.T) {
	client, _ := clientWithPlugin(t, `echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "issued"}}'`)
	version, err := client.Version(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1.2.3", version.String())
}

func TestAStalledCredentialPluginEndsWithTheRequest(t *testing.T) {
	client, pidFile := clientWithPlugin(t, `sleep 600 & echo $$ $! >>"$0"; wait`)
	get := func(ctx context.Context, conn *connection) error {
		return conn.rest.Get().AbsPath("/version").Do(ctx).Error()
	}
	err := client.call(t.Context(), 300*time.Millisecond, get)
	require.ErrorContains(t, err, "credential plugin sh did not answer in time")
	assert.True(t, Unreachable(err))

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(300*time.Millisecond, cancel)
	var requests sync.WaitGroup
	for range 3 {
		requests.Go(func() { assert.ErrorIs(t, client.call(ctx, time.Hour, get), context.Canceled) })
	}
	requests.Wait()

	pids, err := os.ReadFile(pidFile)
	require.NoError(t, err)
	for pid := range strings.FieldsSeq(string(pids)) {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil {
			assert.Contains(t, string(stat), ") Z ")
		}
	}
}

func TestAListOutlastsAnExpiredToken(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		const node = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q}}`
		switch query := r.URL.Query(); {
		case query.Get("continue") != "":
			w.WriteHeader(http.StatusGone)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}`)
		case query.Get("limit") != "":
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": "x"}, "items": [`+node+`]}`, "a")
		default:
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "NodeList", "items": [`+node+","+node+`]}`, "a", "b")
		}
	})
	var names []string
	require.NoError(t, client.Each(t.Context(), Nodes, Query{}, func(node *Object) bool {
		names = append(names, node.GetName())
		return true
	}))
	assert.Equal(t, []string{"a", "b"}, names)
}
