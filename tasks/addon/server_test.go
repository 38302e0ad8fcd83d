package addon

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
)

var served = []kube.Resource{
	kube.ConfigMaps, kube.Secrets, kube.Namespaces, kube.Nodes, kube.Leases,
	{Version: "v1", Name: "pods", Kind: "Pod", Namespaced: true},
	{Version: "v1", Name: "persistentvolumeclaims", Kind: "PersistentVolumeClaim", Namespaced: true},
	{Group: "apps", Version: "v1", Name: "daemonsets", Kind: "DaemonSet", Namespaced: true},
	{Group: "apps", Version: "v1", Name: "deployments", Kind: "Deployment", Namespaced: true},
	{Group: "apps", Version: "v1", Name: "statefulsets", Kind: "StatefulSet", Namespaced: true},
	{Group: "batch", Version: "v1", Name: "jobs", Kind: "Job", Namespaced: true},
	{Group: "batch", Version: "v1", Name: "cronjobs", Kind: "CronJob", Namespaced: true},
}

// server is an API server that keeps objects in memory. It has no field ownership: an
// apply replaces every top-level field but metadata and status. The e2e tests use a real server.
type server struct {
	t  *testing.T
	mu sync.Mutex
	// objects are keyed as in "ConfigMap kube-system/a".
	objects map[string]*kube.Object
	version int
	// dryRuns counts them, and writes lists every real write but those of the Lease.
	dryRuns int
	writes  []string
	// refuse, if set, may fail a write or a dry run.
	refuse func(*kube.Object) *apierrors.StatusError
}

// newServer returns a server with the Namespace kube-system, and a kubeconfig for it.
func newServer(t *testing.T) (s *server, kubeconfig string) {
	s = &server{t: t, objects: map[string]*kube.Object{}}
	s.put("{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}")
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", listener.URL), 0o600))
	return s, kubeconfig
}

func keyOf(kind, namespace, name string) string {
	return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

// put creates or changes objects, as someone other than nodectl would.
func (s *server) put(manifests ...string) {
	objects, problems := channel.ParseManifest([]byte(strings.Join(manifests, "\n---\n")))
	require.Empty(s.t, problems)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		key := keyOf(object.GetKind(), object.GetNamespace(), object.GetName())
		s.store(key, applied(s.objects[key], object))
	}
}

// edit runs change with the server's lock held.
func (s *server) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) remove(key string) { s.edit(func() { delete(s.objects, key) }) }

func (s *server) get(key string) (object *kube.Object) {
	s.edit(func() { object = s.objects[key].DeepCopy() })
	return object
}

// names lists the objects but for kube-system, the Lease and the inventories.
func (s *server) names() (names []string) {
	s.edit(func() { names = slices.Sorted(maps.Keys(s.objects)) })
	return slices.DeleteFunc(names, func(key string) bool {
		return key == "Namespace kube-system" || strings.Contains(key, "/nodectl-addon")
	})
}

func (s *server) store(key string, object *kube.Object) {
	if reflect.DeepEqual(s.objects[key], object) {
		return
	}
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprint("uid-", s.version)))
	}
	s.objects[key] = object
}

func applied(live, sent *kube.Object) *kube.Object {
	if live == nil {
		return sent
	}
	result := sent.DeepCopy()
	result.Object["metadata"] = live.DeepCopy().Object["metadata"]
	result.SetLabels(sent.GetLabels())
	if status, has := live.Object["status"]; has {
		result.Object["status"] = status
	}
	return result
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer, failure := s.route(r)
	w.Header().Set("Content-Type", "application/json")
	if failure != nil {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(failure.ErrStatus.Code))
		answer = failure.ErrStatus
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func notFound(resource, name string) *apierrors.StatusError {
	return apierrors.NewNotFound(schema.GroupResource{Resource: resource}, name)
}

func (s *server) route(r *http.Request) (any, *apierrors.StatusError) {
	if r.URL.Path == "/version" {
		return map[string]string{"gitVersion": "v1.34.0"}, nil
	}
	// The core group gets an empty name, so that every path is GROUP/VERSION/...
	parts := strings.Split(strings.TrimPrefix(strings.Replace(r.URL.Path, "/api/", "/apis//", 1), "/apis/"), "/")
	group := slices.DeleteFunc(slices.Clone(served), func(resource kube.Resource) bool { return resource.Group != parts[0] })
	switch {
	case len(group) == 0:
		return nil, notFound("groups", parts[0])
	case len(parts) == 1:
		return json.RawMessage(`{"versions": [{"version": "v1"}]}`), nil
	case len(parts) == 2:
		return map[string]any{"resources": group}, nil
	}
	namespace, rest := "", parts[2:]
	if len(rest) > 2 {
		namespace, rest = rest[1], rest[2:]
	}
	resource := group[slices.IndexFunc(group, func(resource kube.Resource) bool { return resource.Name == rest[0] })]
	switch {
	case r.Method == http.MethodGet && len(rest) == 1:
		return s.list(resource, namespace, r.URL.Query().Get("labelSelector")), nil
	case r.Method != http.MethodGet && r.Method != http.MethodDelete:
		return s.write(r, resource, namespace, rest[len(rest)-1])
	}
	key := keyOf(resource.Kind, namespace, rest[1])
	live := s.objects[key]
	if live == nil {
		return nil, notFound(resource.Name, rest[1])
	}
	if r.Method == http.MethodDelete {
		var options metav1.DeleteOptions
		if json.NewDecoder(r.Body).Decode(&options) != nil || options.Preconditions != nil && *options.Preconditions.UID != live.GetUID() {
			return nil, apierrors.NewConflict(schema.GroupResource{Resource: resource.Name}, rest[1], os.ErrInvalid)
		}
		delete(s.objects, key)
		s.writes = append(s.writes, "delete "+key)
	}
	return live, nil
}

func (s *server) list(resource kube.Resource, namespace, selector string) map[string]any {
	selected, _ := labels.Parse(selector)
	items := []*kube.Object{}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if o := s.objects[key]; o.GetKind() == resource.Kind && (namespace == "" || o.GetNamespace() == namespace) && selected.Matches(labels.Set(o.GetLabels())) {
			items = append(items, o)
		}
	}
	return map[string]any{"apiVersion": resource.APIVersion(), "kind": resource.Kind + "List", "items": items}
}

func (s *server) write(r *http.Request, resource kube.Resource, namespace, name string) (any, *apierrors.StatusError) {
	sent := &kube.Object{}
	if err := json.NewDecoder(r.Body).Decode(&sent.Object); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if r.Method == http.MethodPost {
		name = sent.GetName()
	}
	key := keyOf(resource.Kind, namespace, name)
	live := s.objects[key]
	result := applied(live, sent)
	if r.Header.Get("Content-Type") == string(types.MergePatchType) {
		if live == nil {
			return nil, notFound(resource.Name, name)
		}
		result = withAnnotationsOf(sent, live)
	}
	dryRun := r.URL.Query().Has("dryRun")
	if dryRun {
		s.dryRuns++
	}
	if failure := s.admit(live, result); failure != nil || dryRun {
		return result, failure
	}
	if s.store(key, result); resource != kube.Leases {
		s.writes = append(s.writes, "write "+key)
	}
	return result, nil
}

// withAnnotationsOf applies the only merge patch that addons send.
func withAnnotationsOf(patch, live *kube.Object) *kube.Object {
	result := live.DeepCopy()
	changes, _, _ := unstructured.NestedMap(patch.Object, "metadata", "annotations")
	for key, value := range changes {
		if value == nil {
			unstructured.RemoveNestedField(result.Object, "metadata", "annotations", key)
		} else {
			_ = unstructured.SetNestedField(result.Object, value, "metadata", "annotations", key)
		}
	}
	return result
}

// admit needs an object's Namespace to exist, and takes spec.selector to be immutable.
func (s *server) admit(live, object *kube.Object) *apierrors.StatusError {
	selector := func(o *kube.Object) any {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "selector")
		return value
	}
	switch namespace := object.GetNamespace(); {
	case namespace != "" && s.objects["Namespace "+namespace] == nil:
		return notFound("namespaces", namespace)
	case live != nil && !reflect.DeepEqual(selector(live), selector(object)):
		return apierrors.NewInvalid(object.GroupVersionKind().GroupKind(), object.GetName(),
			field.ErrorList{field.Invalid(field.NewPath("spec", "selector"), selector(object), "field is immutable")})
	case s.refuse != nil:
		return s.refuse(object)
	}
	return nil
}
