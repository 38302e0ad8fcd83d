//go:build bench

package bench

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"nodectl/e2e/rig"
)

// strainedServer stands before an API server. It answers every third request with 429, and forgets every continue token.
type strainedServer struct {
	kubeconfig string
	expired    atomic.Int64

	mu    sync.Mutex
	count int
	// byRun counts the requests on each connection, of which a run has one.
	byRun map[net.Addr]int
}

func newStrainedServer(t *testing.T, kube *rig.Kube, user string, groups ...string) *strainedServer {
	config, err := clientcmd.BuildConfigFromFlags("", kube.User(user, groups...).File())
	require.NoError(t, err)
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)

	const address = "127.0.0.1:6444"
	s := &strainedServer{
		kubeconfig: "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'http://" + address + "'}}]}",
		byRun:      map[net.Addr]int{},
	}
	refuse := func(w http.ResponseWriter, code int, reason string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": %q, "code": %d}`, reason, code)
	}
	kube.Network.Serve(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case s.turnsAway(r):
			// A real server asks for a second or more, which would only make the benchmark slow.
			w.Header().Set("Retry-After", "0")
			refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		case r.URL.Query().Get("continue") != "":
			s.expired.Add(1)
			refuse(w, http.StatusGone, "Expired")
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	return s
}

func (s *strainedServer) turnsAway(r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	// This value is a connection's own, while two of a thousand runs may well share a port.
	s.byRun[r.Context().Value(http.LocalAddrContextKey).(net.Addr)]++
	return s.count%3 == 0
}

// mostOfOneRun also starts the count afresh.
func (s *strainedServer) mostOfOneRun() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.byRun)
	return slices.Max(slices.Collect(maps.Values(s.byRun)))
}
