package channel

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/blang/semver/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// kopsData returns files of kops' own test channels.
func kopsData(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob("../../../../shared/data/kops/" + pattern)
	require.NoError(t, err)
	if len(paths) == 0 {
		t.Skip("kops' channels are not beside the checkout")
	}
	return paths
}

func parseFile(t *testing.T, path string) []Listing {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	listings, warnings, err := Parse(path, data)
	require.NoError(t, err)
	require.Empty(t, warnings)
	return listings
}

func TestKopsChannelsAndManifestsAreRead(t *testing.T) {
	manifests, pruning, pki := 0, 0, 0
	for _, path := range kopsData(t, "channels/*/bootstrap-channel.yaml") {
		for _, listing := range parseFile(t, path) {
			data, err := os.ReadFile(filepath.Join(filepath.Dir(path), listing.Source))
			require.NoError(t, err)
			assert.Equal(t, listing.ManifestHash, Hash(data), listing.Name)
			objects, problems := ParseManifest(data)
			require.Empty(t, problems)

			text, err := Stream(objects, true)
			require.NoError(t, err)
			again, problems := ParseManifest(text)
			require.Empty(t, problems)
			assert.Equal(t, objects, again, "%s changes when printed", listing.Name)

			manifests, pruning = manifests+1, max(pruning, len(listing.Prune.Kinds))
			if listing.NeedsPKI {
				pki++
			}
		}
	}
	assert.Equal(t, []int{36, 13, 3}, []int{manifests, pruning, pki})
}

func TestLegacyChannelsAreChosenFrom(t *testing.T) {
	for _, c := range []struct{ addon, kubernetes, want string }{
		{"kubernetes-dashboard", "1.7.0", "v1.7.1.yaml"},
		{"kubernetes-dashboard", "1.9.3", "v1.8.3.yaml"},
		{"kubernetes-dashboard", "1.17.9", "v1.10.1.yaml"},
		{"kubernetes-dashboard", "1.34.3", "v2.0.1.yaml"},
		{"metrics-server", "1.15.12", "v1.8.x.yaml"},
		{"metrics-server", "1.16.0-eks.1+abc", "v1.16.x.yaml"},
	} {
		listings := parseFile(t, kopsData(t, "channels-legacy/"+c.addon+"/addon.yaml")[0])
		var entries []Entry
		for _, listing := range listings {
			assert.Equal(t, c.addon, listing.Name)
			listing.Namespace = listing.Source
			entries = append(entries, listing.Entry)
		}
		assert.Equal(t, c.want, Choose(entries, semver.MustParse(c.kubernetes)).Namespace, c)
	}
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct {
		entries []Entry
		want    int
	}{
		"a later id wins":                {[]Entry{{ID: "b", Version: "2.0.0"}, {ID: "a", Version: "1.0.0"}}, 1},
		"a later hash wins":              {[]Entry{{ManifestHash: "a"}, {Channel: "2", ManifestHash: "b"}}, 1},
		"an equal entry stays":           {[]Entry{{ID: "a", Version: "1.0.0"}, {Channel: "2", ID: "a", Version: "2.0.0"}}, 0},
		"the highest bare version wins":  {[]Entry{{Version: "1.9.0"}, {Version: "v1.10"}, {Channel: "2", Version: "1.2.0"}, {Channel: "2"}}, 1},
		"each file chooses first":        {[]Entry{{ID: "a"}, {Channel: "2", ID: "b"}, {Channel: "2", ID: "a"}}, 0},
		"a file with no match adds none": {[]Entry{{ID: "a"}, {Channel: "2", ID: "b", KubernetesVersion: "<1.30.0"}}, 0},
		"wildcards and alternatives":     {[]Entry{{ID: "a", KubernetesVersion: "<1.2.0 || 1.30.x"}, {ID: "b", KubernetesVersion: ">=1.0.0 !1.30.2"}}, 0},
	} {
		assert.Same(t, &c.entries[c.want], Choose(c.entries, semver.MustParse("1.30.2")), name)
	}
	assert.Nil(t, Choose([]Entry{{KubernetesVersion: ">1.30.2"}}, semver.MustParse("1.30.2")))
}

func TestRecordIsKops(t *testing.T) {
	entry := &Entry{Channel: "s3://b/c.yaml", ID: "k8s-1.16", ManifestHash: "abc"}
	const full = `{"channel":"s3://b/c.yaml","id":"k8s-1.16","manifestHash":"abc","systemGeneration":1}`
	assert.Equal(t, []string{full, `{"systemGeneration":1}`}, []string{entry.Record().String(), new(Entry).Record().String()})

	for installed, replaced := range map[string]bool{
		``:                                       true,
		`{broken`:                                true,
		`{"id":"k8s-1.16","manifestHash":"abc"}`: true,
		`{"id":"k8s-1.12","manifestHash":"abc","systemGeneration":1}`:                   true,
		`{"id":"k8s-1.16","manifestHash":"def","systemGeneration":2}`:                   true,
		`{"id":"k8s-1.16","manifestHash":"abc","systemGeneration":2}`:                   false,
		`{"channel":"other","id":"k8s-1.16","manifestHash":"abc","systemGeneration":1}`: false,
	} {
		assert.Equal(t, replaced, entry.Replaces(ParseRecord(installed)), installed)
	}
}

func TestParseTellsAllProblems(t *testing.T) {
	listings, warnings, err := Parse("c.yaml", []byte(`kind: Addons
spec:
  addons:
  - {name: a}
  - {name: "b/c", manifest: m}
  - {name: d, manifest: m, needsPKI: perhaps}
  - {name: e, manifest: m, prune: {kinds: [{kind: Pod, labelSelector: "a in b"}]}}
  - {name: f, manifest: m, kubernetesVersion: newest}
  - {name: g, manifest: m, needsPki: true, needsRollingUpdate: some, prune: {kinds: [{kind: Pod, labelSelector: " "}, {kind: Job, fieldSelector: a=b}]}}
`))
	for _, want := range []string{"c.yaml:4:5: a has no manifest", `c.yaml:5:5: "b/c" cannot name`, "c.yaml:6:5: cannot read the entry", "c.yaml:7:5: cannot read the selector"} {
		require.ErrorContains(t, err, want)
	}
	require.Len(t, warnings, 4)
	for i, want := range []string{"c.yaml:8:5: this entry of f is skipped", `"needsPki" is ignored`, "counts as all", "prunes Pod with an empty selector"} {
		assert.Contains(t, warnings[i], want)
	}
	require.Len(t, listings, 1)
	assert.Equal(t, []PruneKind{{Kind: "Job", FieldSelector: "a=b"}}, listings[0].Prune.Kinds)
}

func TestParseOfWhatIsNoChannel(t *testing.T) {
	for _, text := range []string{"", "# nothing", "<html>", "kind: Addons", "kind: Addons\nspec: {addon: []}", "kind: Addon", "[1]"} {
		_, _, err := Parse("c.yaml", []byte(text))
		require.ErrorContains(t, err, "c.yaml: ", "%q", text)
	}
	listings, _, err := Parse("c.yaml", []byte("kind: Addons\nspec: {addons: []}"))
	require.NoError(t, err)
	assert.Empty(t, listings)

	listings, _, err = Parse("abc", []byte("apiVersion: v1\nkind: Namespace\n---\nmore: 1"))
	require.NoError(t, err)
	require.Len(t, listings, 1)
	assert.Equal(t, "manifest-ba7816bf8f01", listings[0].Name)
}

func TestMisspeltKeyDoesNotWidenAPrune(t *testing.T) {
	listings, warnings, err := Parse("c.yaml", []byte(`{kind: Addons, spec: {addons: [{name: a, manifest: m, prune: {kinds: [
  {kind: Secret, labelSelector: app=a, namespace: staging}, {kind: Job, labelSelector: app=a, namespaces: [staging]}]}}]}}`))
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], `a prunes Secret with the unknown key "namespace"`)
	assert.Equal(t, []PruneKind{{Kind: "Job", LabelSelector: "app=a", Namespaces: []string{"staging"}}}, listings[0].Prune.Kinds)
}

func TestNoDocumentIsPassedOverButAnEmptyOne(t *testing.T) {
	const empty, channel = "---\n# Source: off.yaml\n---\n", "{kind: Addons, spec: {addons: [{name: a, manifest: m}]}}\n"
	for text, name := range map[string]string{empty + channel + empty: "a", empty + "{apiVersion: v1, kind: Namespace}\n---\n[": "manifest-ba7816bf8f01"} {
		listings, _, err := Parse("abc", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, name, listings[0].Name)
	}
	_, _, err := Parse("c.yaml", []byte(channel+"---\n"+channel))
	require.ErrorContains(t, err, "c.yaml:3:1: a channel is one document")
	_, _, err = Parse("c.yaml", []byte(channel+"---\n["))
	require.ErrorContains(t, err, "cannot read the channel")
}
