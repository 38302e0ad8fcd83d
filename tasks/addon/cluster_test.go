package addon

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// cluster takes the addon "app" through runs against a fake server.
type cluster struct {
	*server
	host *tasks.Host
	past tasktest.Past
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{host: tasktest.NewHost(t)}
	c.server, c.host.Kubeconfig = newServer(t)
	c.host.Offline = false
	return c
}

// object returns the manifest of an object in kube-system. metadata and body are more YAML fields.
func object(kind, name, metadata, body string) string {
	version, namespace := "v1", "kube-system"
	if kind == "DaemonSet" || kind == "StatefulSet" {
		version = "apps/v1"
	}
	if other, bare, found := strings.Cut(name, "/"); found {
		namespace, name = other, bare
	}
	if kind != "Namespace" && kind != "Node" {
		metadata = "namespace: " + namespace + ", " + metadata
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", version, kind, name, metadata, body)
}

func configMap(name, value string) string {
	return object("ConfigMap", name, "", "data: {v: "+value+"}")
}

func (c *cluster) version(id string, objects ...string) *Addon {
	return &Addon{Entries: []channel.Entry{{ID: id, Manifest: c.host.Content.Add([]byte(strings.Join(objects, "\n---\n")))}}}
}

// plan diffs the addon. The others are declared before it.
func (c *cluster) plan(want *Addon, others ...*Addon) (tasks.State, tasks.Change, error) {
	var subjects []tasks.Subject
	for _, other := range others {
		subjects = append(subjects, tasks.Subject{ID: ID("other"), Want: other, Past: tasktest.Past{}})
	}
	subjects = append(subjects, tasks.Subject{ID: ID("app"), Want: want, Past: c.past})
	var writes int
	c.edit(func() { writes = len(c.writes) })
	seen := New(c.host).Observe(c.t.Context(), subjects)[len(others)]
	require.NoError(c.t, seen.Err)
	c.edit(func() { assert.Len(c.t, c.writes, writes, "observing wrote to the cluster") })
	change, err := want.Diff(tasks.Situation{ID: ID("app"), Observed: seen.State, Past: c.past})
	return seen.State, change, err
}

// carryOut applies a change from its JSON, as a resumed run would.
func (c *cluster) carryOut(seen tasks.State, change tasks.Change) error {
	if change.Action == "" {
		return nil
	}
	stored, err := json.Marshal(change.To)
	require.NoError(c.t, err)
	to, err := New(c.host).DecodeState(stored)
	require.NoError(c.t, err)
	if c.past.AsFound == nil {
		c.past.AsFound = seen
	}
	if err = New(c.host).Apply(c.t.Context(), []tasks.Op{{ID: ID("app"), From: seen, To: to}})[0]; err == nil {
		c.past.AsLeft = to
	}
	return err
}

func (c *cluster) apply(want *Addon, others ...*Addon) tasks.Change {
	seen, change, err := c.plan(want, others...)
	require.NoError(c.t, err)
	require.NoError(c.t, c.carryOut(seen, change))
	return change
}

func (c *cluster) installedID() string {
	if record := channel.ParseRecord(c.get("Namespace kube-system").GetAnnotations()[channel.RecordKey("app")]); record != nil {
		return record.ID
	}
	return ""
}

func TestDiff(t *testing.T) {
	a, b := configMap("a", "x"), configMap("b", "x")
	for name, c := range map[string]struct {
		meanwhile func(*cluster)
		id        string
		objects   []string
		// reason is empty for no change. drift says that the cluster differs from what nodectl left.
		reason, warning string
		drift           bool
	}{
		"nothing changed":  {},
		"an edited object": {meanwhile: func(c *cluster) { c.put(configMap("a", "edited")) }, reason: "ConfigMap kube-system/a is different", drift: true},
		"two deleted objects": {
			meanwhile: func(c *cluster) { c.remove("ConfigMap kube-system/a"); c.remove("ConfigMap kube-system/b") },
			reason:    "ConfigMap kube-system/a and 1 more are missing", drift: true,
		},
		"a deleted inventory": {meanwhile: func(c *cluster) { c.remove("ConfigMap kube-system/nodectl-addon-app") }, reason: "its inventory is missing", drift: true},
		"a deleted version record": {
			meanwhile: func(c *cluster) { c.edit(func() { c.objects["Namespace kube-system"].SetAnnotations(nil) }) },
			reason:    "no version is recorded", drift: true,
		},
		"a new version of the same objects": {id: "v2", objects: []string{a, b}, reason: "another version is installed"},
		"a new manifest":                    {id: "v1", objects: []string{configMap("a", "new"), b}, reason: "ConfigMap kube-system/a is different"},
		"a new manifest over an edit": {
			meanwhile: func(c *cluster) { c.put(configMap("b", "edited")) }, id: "v1", objects: []string{configMap("a", "new"), b},
			reason: "ConfigMap kube-system/a and 1 more are different", drift: true,
		},
		"an object that left": {id: "v2", objects: []string{a}, reason: "another version is installed; ConfigMap kube-system/b is to be pruned"},
		"an empty manifest":   {id: "v2", objects: []string{"# nothing"}, warning: "its manifest is empty, so it is left as it is and nothing is pruned"},
	} {
		t.Run(name, func(t *testing.T) {
			cl := newCluster(t)
			want := cl.version("v1", a, b)
			first := cl.apply(want)
			require.Equal(t, tasks.Create, first.Action)
			require.Equal(t, "not installed", first.Reason)
			if c.meanwhile != nil {
				c.meanwhile(cl)
			}
			if c.objects != nil {
				want = cl.version(c.id, c.objects...)
			}

			seen, change, err := cl.plan(want)

			require.NoError(t, err)
			assert.Equal(t, c.reason, change.Reason)
			assert.Equal(t, c.warning, strings.Join(change.Warnings, "\n"))
			assert.Equal(t, c.drift, !seen.Same(cl.past.AsLeft), "drift")
			require.NoError(t, cl.carryOut(seen, change))
			assert.Empty(t, cl.apply(want).Reason, "the second run has work")
		})
	}
}

func TestPrune(t *testing.T) {
	const label, old = "labels: {addon: app}", "ConfigMap kube-system/old"
	stays, claim := configMap("stays", "x"), object("PersistentVolumeClaim", "data", "", "")
	byLabel := func(a *Addon) {
		a.Entries[0].Prune.Kinds = []channel.PruneKind{{Kind: "ConfigMap", LabelSelector: "addon=app"}}
	}
	keepWhileUsed := func(a *Addon) { a.KeepWhileUsed = true }
	user := func(phase string) func(*cluster) {
		return func(c *cluster) {
			c.put(object("Pod", "user", "", "spec: {volumes: [{configMap: {name: old}}]}, status: {phase: "+phase+"}"))
		}
	}
	for name, c := range map[string]struct {
		// first and second are the objects of two versions, besides one that both have.
		first, second []string
		meanwhile     func(*cluster)
		adjust        func(*Addon)
		// other is an object that another addon declares.
		other   string
		left    []string
		warning string
	}{
		"what left the manifest goes": {first: []string{configMap("old", "x")}},
		"what nodectl never applied stays": {
			meanwhile: func(c *cluster) { c.put(configMap("old", "x")) }, left: []string{old},
		},
		"someone's new object of the same name stays": {
			first: []string{configMap("old", "x")}, meanwhile: func(c *cluster) { c.remove(old); c.put(configMap("old", "x")) }, left: []string{old},
		},
		"what moved to another addon stays": {first: []string{configMap("old", "x")}, other: configMap("old", "x"), left: []string{old}},
		"a claim stays": {
			first: []string{claim}, left: []string{"PersistentVolumeClaim kube-system/data"}, warning: "list PersistentVolumeClaim in addons.allowDelete",
		},
		"a claim goes with consent": {first: []string{claim}, adjust: func(a *Addon) { a.Settings.AllowDelete = []string{"PersistentVolumeClaim"} }},
		"a StatefulSet goes":        {first: []string{object("StatefulSet", "db", "", "")}},
		"a StatefulSet that would take its claims along stays": {
			first: []string{object("StatefulSet", "db", "", "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}")},
			left:  []string{"StatefulSet kube-system/db"}, warning: "list PersistentVolumeClaim in addons.allowDelete",
		},
		"the Namespace of a declared object stays despite consent": {
			first: []string{object("Namespace", "ns", "", ""), configMap("ns/a", "x")}, second: []string{configMap("ns/a", "x")},
			adjust: func(a *Addon) { a.Settings.AllowDelete = []string{"Namespace"} },
			left:   []string{"ConfigMap ns/a", "Namespace ns"}, warning: "declared objects would go with it",
		},
		"the cluster's own Namespace stays despite consent": {
			first: []string{object("Namespace", "default", "", "")}, adjust: func(a *Addon) { a.Settings.AllowDelete = []string{"Namespace"} },
			left: []string{"Namespace default"},
		},
		"a prune spec removes what it selects": {
			meanwhile: func(c *cluster) { c.put(object("ConfigMap", "selected", label, ""), configMap("old", "x")) }, adjust: byLabel, left: []string{old},
		},
		"a prune spec spares what a controller owns": {
			meanwhile: func(c *cluster) {
				c.put(object("ConfigMap", "old", label+", ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u, controller: true}]", ""))
			},
			adjust: byLabel, left: []string{old},
		},
		"what a running pod uses stays": {
			first: []string{configMap("old", "x")}, meanwhile: user("Running"), adjust: keepWhileUsed, left: []string{old, "Pod kube-system/user"},
		},
		"what only a finished pod uses goes": {
			first: []string{configMap("old", "x")}, meanwhile: user("Succeeded"), adjust: keepWhileUsed, left: []string{"Pod kube-system/user"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cl := newCluster(t)
			cl.apply(cl.version("v1", append(c.first, stays)...))
			if c.meanwhile != nil {
				c.meanwhile(cl)
			}
			want := cl.version("v2", append(c.second, stays)...)
			if c.adjust != nil {
				c.adjust(want)
			}
			var others []*Addon
			if c.other != "" {
				others = append(others, cl.version("v1", c.other))
			}

			warnings := strings.Join(cl.apply(want, others...).Warnings, "\n")

			assert.ElementsMatch(t, append(c.left, "ConfigMap kube-system/stays"), cl.names())
			assert.Contains(t, warnings, c.warning)
			assert.Equal(t, c.warning == "", warnings == "", warnings)
			assert.Equal(t, "v2", cl.installedID())
			assert.Empty(t, cl.apply(want, others...).Reason, "the second run has work")
		})
	}
}

func TestAnObjectReplacedAfterThePlanIsNotPruned(t *testing.T) {
	c := newCluster(t)
	c.apply(c.version("v1", configMap("a", "x"), configMap("b", "x")))
	seen, change, err := c.plan(c.version("v2", configMap("a", "x")))
	require.NoError(t, err)
	require.Contains(t, change.Reason, "b is to be pruned")
	c.remove("ConfigMap kube-system/b")
	c.put(configMap("b", "theirs"))

	require.NoError(t, c.carryOut(seen, change))

	assert.Contains(t, c.names(), "ConfigMap kube-system/b")
}

func TestNothingIsPrunedOrRecordedWhileAnObjectIsMalformed(t *testing.T) {
	c := newCluster(t)
	c.apply(c.version("v1", configMap("old", "x")))
	c.edit(func() {
		c.refuse = func(o *kube.Object) *apierrors.StatusError {
			if o.GetName() != "new" {
				return nil
			}
			return apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "new", field.ErrorList{field.Required(field.NewPath("data"), "")})
		}
	})
	seen, change, err := c.plan(c.version("v2", configMap("new", "x")))
	require.NoError(t, err)

	err = c.carryOut(seen, change)

	require.ErrorContains(t, err, "cannot apply ConfigMap kube-system/new")
	assert.Equal(t, []string{"ConfigMap kube-system/old"}, c.names())
	assert.Equal(t, "v1", c.installedID())
}

func TestCompare(t *testing.T) {
	const key = "DaemonSet kube-system/d"
	withSelector := func(kind, app, metadata string) string {
		return object(kind, "d", metadata, "spec: {selector: {app: "+app+"}}")
	}
	first := withSelector("DaemonSet", "a", "")
	for name, c := range map[string]struct {
		first, second string
		meanwhile     func(*kube.Object)
		settings      Settings
		// With neither a reason nor a refusal, there is no change.
		reason, refusal, warning string
		dryRuns                  int
		recreated                bool
	}{
		"an untouched object needs no dry run": {},
		"a status is no difference": {
			meanwhile: func(o *kube.Object) { o.Object["status"] = map[string]any{"ready": "1"}; o.SetResourceVersion("99") }, dryRuns: 1,
		},
		"another's annotation is no difference": {
			meanwhile: func(o *kube.Object) { o.SetAnnotations(map[string]string{"a": "b"}); o.SetResourceVersion("99") }, dryRuns: 1,
		},
		"a Secret always gets a dry run": {first: object("Secret", "d", "", "data: {k: dg==}"), dryRuns: 1},
		"an immutable field is refused":  {second: withSelector("DaemonSet", "b", ""), refusal: "spec.selector is immutable; delete the object, or list DaemonSet in addons.allowRecreate"},
		"the spec may allow recreating": {
			second: withSelector("DaemonSet", "b", ""), settings: Settings{AllowRecreate: []string{"DaemonSet"}},
			reason: "DaemonSet.apps kube-system/d is different", warning: "deleted and created anew", recreated: true,
		},
		"the object may allow recreating": {
			second: withSelector("DaemonSet", "b", "annotations: {"+recreateAnnotation+`: "true"}`),
			reason: "DaemonSet.apps kube-system/d is different", warning: "deleted and created anew", recreated: true,
		},
		"recreating a claim needs consent to delete it too": {
			first: withSelector("PersistentVolumeClaim", "a", ""), second: withSelector("PersistentVolumeClaim", "b", ""),
			settings: Settings{AllowRecreate: []string{"PersistentVolumeClaim"}}, refusal: "creating it anew loses data",
		},
		"no namespace means default":     {second: first + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", reason: "ConfigMap default/a is missing", warning: "waits for the Namespace default"},
		"a cluster-wide object has none": {second: first + "\n---\n" + object("Namespace", "ns", "namespace: x", ""), reason: "Namespace ns is missing"},
		"an unknown kind is tried, with a warning": {
			second: first + "\n---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}", reason: "Widget.example.com w is missing", warning: "waits for a CRD that no addon declares",
		},
		"an undeclared Namespace gives a warning": {second: first + "\n---\n" + configMap("ns/a", "x"), reason: "ConfigMap ns/a is missing", warning: "waits for the Namespace ns"},
		"a declared Namespace gives none": {
			second: strings.Join([]string{first, configMap("ns/a", "x"), object("Namespace", "ns", "", "")}, "\n---\n"), reason: "ConfigMap ns/a and 1 more are missing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cl := newCluster(t)
			want := cl.version("v1", cmp.Or(c.first, first))
			cl.apply(want)
			cl.edit(func() {
				if cl.dryRuns = 0; c.meanwhile != nil {
					c.meanwhile(cl.objects[key])
				}
			})
			if c.second != "" {
				want = cl.version("v1", c.second)
			}
			want.Settings = c.settings

			seen, change, err := cl.plan(want)

			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			warnings := strings.Join(change.Warnings, "\n")
			assert.Equal(t, c.reason, change.Reason)
			assert.Contains(t, warnings, c.warning)
			assert.Equal(t, c.warning == "", warnings == "", warnings)
			if c.reason == "" {
				cl.edit(func() { assert.Equal(t, c.dryRuns, cl.dryRuns) })
			}
			if c.recreated {
				before := cl.get(key).GetUID()
				require.NoError(t, cl.carryOut(seen, change))
				assert.NotEqual(t, before, cl.get(key).GetUID())
				assert.Empty(t, cl.apply(want).Reason, "the second run has work")
			}
		})
	}
}

func TestAnObjectThatIsBeingDeletedDiffers(t *testing.T) {
	c := newCluster(t)
	want := c.version("v1", configMap("a", "x"))
	c.apply(want)
	c.edit(func() { c.objects["ConfigMap kube-system/a"].SetDeletionTimestamp(new(metav1.Now())) })

	_, change, err := c.plan(want)

	require.NoError(t, err)
	assert.Equal(t, "ConfigMap kube-system/a is different", change.Reason)
}

func TestASecretsValuesAreNeverShown(t *testing.T) {
	c := newCluster(t)
	c.apply(c.version("v1", object("Secret", "s", "", "data: {k: b2xkc2VjcmV0}")))

	seen, change, err := c.plan(c.version("v2", object("Secret", "s", "", "data: {k: bmV3c2VjcmV0}")))

	require.NoError(t, err)
	var shown string
	for _, text := range append(seen.View().Texts, change.To.View().Texts...) {
		data, err := c.host.Content.Read(t.Context(), text.Digest, 1<<20)
		require.NoError(t, err)
		shown += string(data)
	}
	assert.Contains(t, shown, "(hidden, changed)")
	assert.NotContains(t, shown, "c2VjcmV0")
}

func TestAnUpdateMarksTheNodesOfItsRole(t *testing.T) {
	c := newCluster(t)
	c.put(object("Node", "worker", `labels: {node-role.kubernetes.io/node: ""}`, ""), object("Node", "master", `labels: {node-role.kubernetes.io/control-plane: ""}`, ""))
	for _, id := range []string{"v1", "v2"} {
		require.NotContains(t, c.get("Node worker").GetAnnotations(), needsUpdate, "before %s", id)
		want := c.version(id, configMap("a", id))
		want.Entries[0].NeedsRollingUpdate = "workers"
		c.apply(want)
	}
	assert.Contains(t, c.get("Node worker").GetAnnotations(), needsUpdate)
	assert.NotContains(t, c.get("Node master").GetAnnotations(), needsUpdate)
}

func TestARetiredAddonWaitsForItsNodesAndThenLeavesNothing(t *testing.T) {
	c := newCluster(t)
	want := c.version("v1", configMap("a", "x"))
	want.Retire = &Retire{AfterNodes: map[string]string{"pool": "old"}}
	c.put(object("Node", "n1", "labels: {pool: old}", ""))
	c.apply(want)
	release := func() tasks.Change {
		seen := New(c.host).Observe(t.Context(), []tasks.Subject{{ID: ID("app"), Former: want, Past: c.past}})[0]
		change, err := New(c.host).Release(tasks.Situation{ID: ID("app"), Observed: seen.State, Past: c.past, Previous: want})
		require.NoError(t, err)
		require.NoError(t, c.carryOut(seen.State, change))
		return change
	}

	assert.Equal(t, []string{"it has left the spec and stays installed for as long as nodes such as n1 need it"}, release().Warnings)
	assert.Contains(t, c.names(), "ConfigMap kube-system/a")

	c.remove("Node n1")
	assert.False(t, release().Retain)
	assert.Empty(t, c.names())
	assert.Empty(t, c.installedID())
	assert.Nil(t, c.get("ConfigMap kube-system/nodectl-addon-app"))
}
