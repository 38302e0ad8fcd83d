package channel

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/remote/kube"
)

func parseOne(t *testing.T, text string) *kube.Object {
	t.Helper()
	objects, problems := ParseManifest([]byte(text))
	require.Empty(t, problems)
	require.Len(t, objects, 1)
	return objects[0]
}

const secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"

func TestParseManifestReadsAsKubectlDoes(t *testing.T) {
	objects, problems := ParseManifest([]byte("# a comment\r\n---\r\n" + `--- {apiVersion: v1, kind: Pod, metadata: {name: twice}}
--- # more
apiVersion: v1
kind: List
items:
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: ns, resourceVersion: "7"}}
---
apiVersion: v1
kind: Pod
metadata: {name: twice}
spec:
  mode: 0644
  flag: yes
  text: |
    ---
`))
	require.Empty(t, problems)
	require.Len(t, objects, 2)
	assert.Equal(t, map[string]any{"mode": int64(420), "flag": true, "text": "---\n"}, objects[0].Object["spec"])
	assert.Equal(t, "Deployment.apps ns/d", RefOf(objects[1]).String())
	assert.Empty(t, objects[1].GetResourceVersion())
}

func TestParseManifestQuotesNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"hunter2":                                      "is not a Kubernetes object",
		"kind: Pod":                                    "needs apiVersion, kind and metadata.name",
		"a: b\nc: [hunter2":                            "is not YAML: its line 2",
		"a: *hunter2":                                  "is not YAML",
		"a: !!int hunter2":                             "is not YAML",
		"{kind: List, items: [hunter2]}":               "has items that are not",
		secretHead + "data: hunter2":                   "data is not a map",
		secretHead + "data: {k: hunter2}":              "data.k is not base64",
		secretHead + "stringData: {k: [hunter2]}":      "stringData.k is not a string",
		secretHead + "stringData: {k: !masked hidden}": "holds masked values",
	} {
		_, problems := ParseManifest([]byte("# first\n---\n" + text))
		require.Len(t, problems, 1, text)
		require.ErrorContains(t, problems[0], "the document at line 3 ")
		require.ErrorContains(t, problems[0], want)
		assert.NotContains(t, problems[0].Error(), "hunter2")
	}
}

func TestSecretsAreMasked(t *testing.T) {
	old := parseOne(t, secretHead+"data: {same: c2FtZQ==, other: b2xk}")
	now := parseOne(t, secretHead+"data: {same: c2FtZQ==, other: aHVudGVyMg==}\nstringData: {plain: swordfish}")
	assert.Equal(t, Revision([]*kube.Object{old}), Revision([]*kube.Object{now}))
	now.SetAnnotations(map[string]string{lastApplied: "hunter2"})

	text, err := Text(now, old)
	require.NoError(t, err)
	assert.Equal(t, `apiVersion: v1
data:
  other: !masked (hidden, changed)
  same: !masked (hidden)
kind: Secret
metadata:
  name: s
stringData:
  plain: !masked (hidden)
`, string(text))

	denied := errors.New("denied: hunter2 aHVudGVyMg== swordfish c3dvcmRmaXNo")
	require.EqualError(t, Scrub(denied, now), "denied: *** *** *** ***")
	require.ErrorIs(t, Scrub(denied, now), denied)
}

func TestNormalize(t *testing.T) {
	const (
		role     = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: r}\n"
		hook     = "apiVersion: a/v1\nkind: Hook\nmetadata: {name: h}\n"
		injected = "apiVersion: a/v1\nkind: Hook\nmetadata: {name: h, annotations: {cert-manager.io/inject-ca-from: a/b}}\n"
	)
	for given, want := range map[string]string{
		secretHead + "data: {a: eA==, b: eA==}\nstringData: {b: z}": secretHead + "data: {a: eA==, b: eg==}",
		secretHead:                              secretHead,
		role + "aggregationRule: {}\nrules: []": role + "aggregationRule: {}",
		role + "rules: []":                      role + "rules: []",
		injected + "webhooks: [{clientConfig: {caBundle: Cg==}}]": injected + "webhooks: [{clientConfig: {}}]",
		hook + "webhooks: [{clientConfig: {caBundle: Cg==}}]":     hook + "webhooks: [{clientConfig: {caBundle: Cg==}}]",
	} {
		object := parseOne(t, given)
		Normalize(object)
		assert.Equal(t, parseOne(t, want), object)
	}
}
