package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodectl/internal/control/outcome"
	"nodectl/internal/remote/kube"
)

func TestSourcesNameAFleet(t *testing.T) {
	none, err := NameOf([]string{"/etc/nodectl"})
	require.NoError(t, err)
	assert.Nil(t, none)
	for _, bad := range []string{"k8s://", "k8s://spec", "k8s://ns/", "k8s://ns/a/b", "k8s://NS/spec", "k8s://ns/../x", "k8s://ns/a?b"} {
		_, err := NameOf([]string{bad})
		require.ErrorContains(t, err, "k8s://NAMESPACE/SECRET", bad)
	}

	long, keys := "k8s://ns/"+strings.Repeat("a", 49)+"."+strings.Repeat("b", 150), map[string]bool{}
	for _, name := range []string{"k8s://ns/spec", "k8s://ns/spec k8s://ns/more", long, long + "c"} {
		f, err := ParseName(name)
		require.NoError(t, err)
		assert.Equal(t, name, f.String())
		assert.Empty(t, validation.IsValidLabelValue(f.key()))
		assert.Empty(t, validation.IsDNS1123Subdomain(newCoordinator(nil, f).turnName(4999)))
		keys[f.key()] = true
	}
	assert.Len(t, keys, 4)
}

func TestKeysAreChosenAsInAFolder(t *testing.T) {
	documents, others := documentKeys(map[string][]byte{"b.yaml": nil, "a.json": nil, "README": nil})
	assert.Equal(t, [][]string{{"a.json", "b.yaml"}, {"README"}}, [][]string{documents, others})
	documents, others = documentKeys(map[string][]byte{"spec": nil})
	assert.Equal(t, [][]string{{"spec"}, nil}, [][]string{documents, others})
}

func TestWhoMayStart(t *testing.T) {
	turn := func(revision string, age time.Duration) *kube.Lease {
		lease := kube.NewLease("ns", "turn")
		lease.Annotations = map[string]string{revisionAnnotation: revision}
		lease.Spec = kube.LeaseSpec{Holder: "other", Renewed: new(metav1.NewMicroTime(time.Now().Add(-age)))}
		return lease
	}
	live, proven := turn("new", 0), verdict{Revision: "new", Nodes: 25}
	for name, row := range map[string]struct {
		verdict verdict
		limit   string
		turns   []*kube.Lease
		want    string
	}{
		"the first":                         {limit: "9"},
		"not beside the first":              {limit: "9", turns: []*kube.Lease{live}, want: "one node first"},
		"an older spec proves nothing":      {verdict: verdict{Revision: "old"}, limit: "9", turns: []*kube.Lease{live}, want: "one node first"},
		"one at a time by default":          {verdict: proven, turns: []*kube.Lease{live}, want: "lets 1 change"},
		"the second of two":                 {verdict: proven, limit: "2", turns: []*kube.Lease{live}},
		"a percentage rounds down":          {verdict: proven, limit: "10%", turns: []*kube.Lease{live, live}, want: "lets 2 change"},
		"but not to none":                   {verdict: proven, limit: "1%"},
		"an older spec's holder counts":     {verdict: proven, limit: "1", turns: []*kube.Lease{turn("old", 0)}, want: "no turn is free"},
		"unless it is dead":                 {verdict: proven, limit: "1", turns: []*kube.Lease{turn("old", time.Hour)}},
		"not beside one dead of this spec":  {verdict: proven, limit: "9", turns: []*kube.Lease{turn("new", time.Hour)}, want: "stopped answering"},
		"nor one whose clock is far ahead":  {verdict: proven, limit: "9", turns: []*kube.Lease{turn("new", -time.Hour)}, want: "stopped answering"},
		"not after a failure":               {verdict: verdict{Revision: "new", Failure: &Failure{Node: "a"}}, want: "failed on a"},
		"unless it was that of an old spec": {verdict: verdict{Revision: "old", Failure: &Failure{Node: "a"}}},
	} {
		refusal := (&board{verdict: row.verdict}).refusal(Rollout{Revision: "new", MaxUnavailable: row.limit}, row.turns, looksStalled)
		if row.want == "" {
			assert.Nil(t, refusal, name)
		} else if assert.NotNil(t, refusal, name) {
			assert.Contains(t, refusal.Why, row.want, name)
		}
	}
}

func TestNoSuccessOverrulesAFailure(t *testing.T) {
	r, failure := Rollout{Revision: "new"}, &Failure{Node: "a"}
	assert.False(t, verdict{Revision: "new", Failure: failure}.isChangedBy(r, Outcome{Proven: true}))
	assert.True(t, verdict{Revision: "old", Failure: failure}.isChangedBy(r, Outcome{Proven: true}))
	assert.True(t, verdict{Revision: "new"}.isChangedBy(r, Outcome{Failure: failure}))
	assert.False(t, verdict{Revision: "new"}.isChangedBy(r, Outcome{Proven: true}))
	assert.False(t, verdict{}.isChangedBy(r, Outcome{}))
}

func TestANodeReportsOnChangeAndAtTheHeartbeat(t *testing.T) {
	began := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	summary := Summary{Revision: "r", Seen: "r", Result: outcome.Applied}
	last, due := Report{}.Next(summary, began)
	require.True(t, due)

	summary.Result = outcome.Unchanged
	for after, want := range map[time.Duration]bool{time.Minute: false, Heartbeat: true, -time.Hour: true} {
		next, due := last.Next(summary, began.Add(after))
		assert.Equal(t, want, due, after)
		assert.Equal(t, began, next.Since)
	}

	summary.Seen, summary.Result = "newer", outcome.Waiting
	next, due := last.Next(summary, began.Add(time.Minute))
	assert.True(t, due)
	assert.Equal(t, began.Add(time.Minute), next.Since)
	assert.Equal(t, metav1.ConditionFalse, next.condition().Status)
}
