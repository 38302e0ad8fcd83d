//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/remote/channel"
)

// addonSite is one user of a shared cluster and node: it has its own spec, state folder and credentials.
type addonSite struct {
	t    *testing.T
	kube *rig.Kube
	node *rig.Node
	// name is its user, its folder and, in manifests, what SITE stands for.
	name string
}

func addonCluster(t *testing.T) (*rig.Kube, *rig.Node) {
	kube := rig.NewKube(t, rig.Audit())
	return kube, rig.NewNode(t, rig.InNetwork(kube.Network), rig.Tags("crashpoints"))
}

func newAddonSite(t *testing.T, kube *rig.Kube, node *rig.Node, name string, groups ...string) *addonSite {
	s := &addonSite{t: t, kube: kube.For(t), node: node.For(t), name: name}
	s.write("kubeconfig", s.kube.User(name, groups...).Kubeconfig())
	return s
}

func (s *addonSite) path(file string) string { return path.Join("/srv", s.name, file) }

func (s *addonSite) expand(text string) string { return strings.ReplaceAll(text, "SITE", s.name) }

func (s *addonSite) write(file, text string) {
	s.t.Helper()
	s.node.Write(s.path(file), text)
}

func (s *addonSite) spec(text string) {
	s.t.Helper()
	s.write("spec.yaml", "apiVersion: nodectl/v1\n"+s.expand(text)+"\n")
}

// inline makes the spec one inline addon, named like the site, with any further settings.
func (s *addonSite) inline(settings string, objects ...string) {
	s.t.Helper()
	s.spec(fmt.Sprintf("addons: {inline: [%s], %s}", inlineAddon("SITE", "", objects...), settings))
}

func inlineAddon(name, fields string, objects ...string) string {
	return fmt.Sprintf("{name: %s, manifest: %q, %s}", name, manifestOf(objects...), fields)
}

// channel makes the spec a channel with one addon, named like the site, with any further fields.
func (s *addonSite) channel(fields string, objects ...string) {
	s.t.Helper()
	manifest := s.expand(manifestOf(objects...))
	s.write("manifest.yaml", manifest)
	s.write("channel.yaml", s.expand(fmt.Sprintf(
		"{kind: Addons, spec: {addons: [{name: SITE, manifest: manifest.yaml, manifestHash: %s, %s}]}}", channel.Hash([]byte(manifest)), fields)))
	s.spec("addons: {channels: [channel.yaml]}")
}

func manifestOf(objects ...string) string { return strings.Join(objects, "\n---\n") + "\n" }

func (s *addonSite) command(args ...string) string {
	if slices.Contains([]string{"apply", "plan", "render", "validate"}, args[0]) {
		args = append(args, "-f", s.path("spec.yaml"))
	}
	return "nodectl " + rig.Quote(append(args, "--state-dir", s.path("state"), "--kubeconfig", s.path("kubeconfig"))...)
}

// run runs nodectl, which must exit with the given code.
func (s *addonSite) run(code int, args ...string) rig.Report {
	s.t.Helper()
	result := s.node.Try(s.command(append(args, "-o", "json")...))
	require.Equal(s.t, code, result.Code, "%s", result)
	return rig.Decode(s.t, result)
}

func (s *addonSite) apply() rig.Report {
	s.t.Helper()
	return s.run(0, "apply")
}

// says is run for what people read: all that nodectl prints.
func (s *addonSite) says(code int, args ...string) string {
	s.t.Helper()
	result := s.node.Try(s.command(args...))
	require.Equal(s.t, code, result.Code, "%s", result)
	return result.Stdout + result.Stderr
}

// writes lists the requests of this site that could change the cluster, like "patch configmaps/a".
func (s *addonSite) writes() []string {
	var writes []string
	for _, r := range s.kube.Requests(s.name) {
		if r.Verb != "get" && r.Verb != "list" && !strings.Contains(r.URI, "dryRun=All") {
			writes = append(writes, r.Verb+" "+r.Object.Resource+"/"+r.Object.Name)
		}
	}
	return writes
}

// requireSettled checks that one more run has nothing to do, and writes nothing.
func (s *addonSite) requireSettled() {
	s.t.Helper()
	before := len(s.writes())
	report := s.apply()
	require.Equal(s.t, "unchanged", report.Result, "%s", report)
	require.Empty(s.t, s.writes()[before:])
}

// get returns a JSONPath of an object in kube-system, such as "configmap/SITE-a".
func (s *addonSite) get(object, jsonPath string) string {
	s.t.Helper()
	return s.kube.Kubectl("-n", "kube-system", "get", s.expand(object), "-o", "jsonpath={"+jsonPath+"}")
}

// present returns those of the objects that exist and are not being deleted.
func (s *addonSite) present(objects ...string) []string {
	s.t.Helper()
	args := []string{"-n", "kube-system", "get", "--ignore-not-found", "-o",
		`go-template={{define "o"}}{{if not .metadata.deletionTimestamp}}{{.kind}}/{{.metadata.name}} {{end}}{{end}}{{if .items}}{{range .items}}{{template "o" .}}{{end}}{{else if .metadata.name}}{{template "o" .}}{{end}}`}
	for _, object := range objects {
		args = append(args, s.expand(object))
	}
	found := strings.Fields(strings.ToLower(s.kube.Kubectl(args...)))
	return slices.DeleteFunc(slices.Clone(objects), func(object string) bool { return !slices.Contains(found, s.expand(object)) })
}

// record returns kops' annotation for an addon.
func (s *addonSite) record(addon string) string {
	s.t.Helper()
	return s.get("namespace/kube-system", `.metadata.annotations.addons\.k8s\.io/`+strings.ReplaceAll(s.expand(addon), ".", `\.`))
}

// create makes objects behind nodectl's back.
func (s *addonSite) create(objects ...string) {
	s.t.Helper()
	s.kube.Apply(s.expand(manifestOf(objects...)))
}

func (s *addonSite) kubectl(words string) {
	s.t.Helper()
	s.kube.Kubectl(append([]string{"-n", "kube-system"}, strings.Fields(s.expand(words))...)...)
}

// kubeObject is an object in kube-system, labelled with its site.
func kubeObject(apiVersion, kind, name, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: kube-system, labels: {site: SITE}}, %s}", apiVersion, kind, name, body)
}

func clusterObject(apiVersion, kind, name, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, body)
}

func addonConfigMap(name, data string) string {
	return kubeObject("v1", "ConfigMap", "SITE-"+name, "data: {"+data+"}")
}

func addonDaemonSet(app, pod string) string {
	return kubeObject("apps/v1", "DaemonSet", "SITE", fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: i}], %[2]s}}}", app, pod))
}

func addonNode(name, labels string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: SITE-%s, labels: {%s}}}", name, labels)
}

var (
	widgetCRD = clusterObject("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.SITE.example.com",
		`spec: {group: SITE.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`)
	widget = kubeObject("SITE.example.com/v1", "Widget", "SITE", "")
)
