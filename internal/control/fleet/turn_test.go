package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/node/host"
	"nodectl/internal/remote/kube"
)

// stillAPI shows one moment of a fleet, for races too narrow to stage on a real server.
type stillAPI struct {
	leases []*kube.Lease
	// replaced makes every Lease another's by the time it is deleted.
	replaced bool
	written  []kube.Lease
	deleted  []string
}

func (a *stillAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch name := path.Base(r.URL.Path); {
	case name == "spec":
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Secret", "data": {"spec.yaml": "e30="}}`)
	case r.Method == http.MethodGet && name == "leases":
		items, _ := json.Marshal(a.leases)
		fmt.Fprintf(w, `{"apiVersion": "coordination.k8s.io/v1", "kind": "LeaseList", "items": %s}`, items)
	case name == "nodes":
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "NodeList", "items": []}`)
	case r.Method == http.MethodGet:
		// As under the shipped RBAC.
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodDelete && a.replaced:
		w.WriteHeader(http.StatusConflict)
	case r.Method == http.MethodDelete:
		a.deleted = append(a.deleted, name)
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Success"}`)
	default:
		var lease kube.Lease
		_ = json.NewDecoder(r.Body).Decode(&lease)
		a.written = append(a.written, lease)
		_ = json.NewEncoder(w).Encode(lease)
	}
}

func (a *stillAPI) serve(t *testing.T) *coordinator {
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	require.NoError(t, os.WriteFile(kubeconfig, []byte(text), 0o600))
	name, err := ParseName("k8s://ns/spec")
	require.NoError(t, err)
	return newCoordinator(kube.New(&host.Host{Kubeconfig: kubeconfig}), name)
}

func stalledTurn(c *coordinator, ticket Ticket) *kube.Lease {
	lease := c.newLease(c.turnName(0), map[string]string{revisionAnnotation: ticket.Revision, ticketAnnotation: ticket.ID})
	lease.Spec = kube.LeaseSpec{Holder: ticket.Node, Renewed: new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))}
	return lease
}

func TestANodeWithAnOlderSpecFreesNoTurn(t *testing.T) {
	api := &stillAPI{}
	c := api.serve(t)
	today, err := c.api.Read(t.Context())
	require.NoError(t, err)
	api.leases = []*kube.Lease{stalledTurn(c, NewTicket("dead", Rollout{Revision: today.Revision}))}

	_, err = c.Take(t.Context(), NewTicket("slow", Rollout{Revision: "older"}))
	require.ErrorContains(t, err, "the Secret has changed again")
	assert.Empty(t, api.deleted)
	assert.Empty(t, api.written)
}

func TestATurnThatAnotherHasByNowIsGivenBack(t *testing.T) {
	api, ticket := &stillAPI{replaced: true}, NewTicket("a", Rollout{Revision: "r"})
	c := api.serve(t)
	api.leases = []*kube.Lease{stalledTurn(c, ticket)}
	require.NoError(t, c.GiveBack(t.Context(), ticket, Outcome{}))
}

func TestAFailureOfAnOlderSpecReplacesOnlyItsOwnVerdict(t *testing.T) {
	for proven, want := range map[string][]string{"older": {`{"revision":"older","failure":{"node":"a","run":2}}`}, "other": nil} {
		api := &stillAPI{}
		c := api.serve(t)
		api.leases = []*kube.Lease{c.newLease(c.verdictName(), map[string]string{verdictAnnotation: fmt.Sprintf(`{"revision": %q}`, proven)})}
		failed := Outcome{Failure: &Failure{Node: "a", Run: 2}}
		require.NoError(t, c.GiveBack(t.Context(), NewTicket("a", Rollout{Revision: "older"}), failed))
		var verdicts []string
		for i := range api.written {
			verdicts = append(verdicts, api.written[i].Annotations[verdictAnnotation])
		}
		assert.Equal(t, want, verdicts, proven)
	}
}
