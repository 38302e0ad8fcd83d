// Package kubeproxy expands a spec's kubeProxy into addons: one for the central
// objects, and one for each pool. It is pure.
package kubeproxy

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/config/spec"
)

const (
	name      = "kube-proxy"
	namespace = "kube-system"
)

// Expand replaces s.KubeProxy with inline addons.
func Expand(s *spec.Merged) error {
	if s.KubeProxy == nil {
		return nil
	}
	m, err := newModel(s.KubeProxy, s.Cluster)
	if s.KubeProxy = nil; err != nil {
		return err
	}
	addons, err := m.addons()
	if err != nil {
		return fmt.Errorf("cannot write kube-proxy's manifests: %w", err)
	}
	if s.Addons == nil {
		s.Addons = &spec.Addons{At: m.At}
	}
	if !s.Addons.Elsewhere {
		s.Addons.Inline = append(s.Addons.Inline, addons...)
	}
	return nil
}

func (m *model) addons() ([]spec.InlineAddon, error) {
	files, err := m.mountedFiles()
	if err != nil {
		return nil, err
	}
	central, err := manifest(m.central(files))
	addons := []spec.InlineAddon{{At: m.At, Name: name, Manifest: central, KeepWhileUsed: true}}
	for _, p := range m.pools {
		objects := []object{m.daemonSet(p, files)}
		if m.VPA {
			objects = append(objects, p.autoscaler())
		}
		text, poolErr := manifest(objects)
		err = errors.Join(err, poolErr)
		addons = append(addons, spec.InlineAddon{At: p.At, Name: p.addonName(), Manifest: text, Retire: &spec.Retire{AfterNodes: p.NodeSelector}})
	}
	return addons, err
}

// addonName follows the pool's nodes, not its version. An upgrade that selects
// other nodes leaves the old DaemonSet to its own nodes until they are gone.
func (p pool) addonName() string {
	const longest, hashLength = 63, 9
	if len(p.objectName()) <= longest && maps.Equal(p.NodeSelector, p.gardenerSelector()) {
		return p.objectName()
	}
	identity := p.Name
	for _, key := range slices.Sorted(maps.Keys(p.NodeSelector)) {
		identity += "," + key + "=" + p.NodeSelector[key]
	}
	readable := name + "-" + p.Name
	return readable[:min(len(readable), longest-hashLength)] + "-" + shortSum(identity)
}

// upgradesInPlace is true if the pool's nodes stay the same from one version to the next.
func (p pool) upgradesInPlace() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(p.NodeSelector)), func(value string) bool { return strings.Contains(value, p.KubernetesVersion) })
}

// daemonSetName has no version if the pool upgrades in place: only an update of the same DaemonSet is a rolling one.
func (p pool) daemonSetName() string {
	if p.upgradesInPlace() {
		return p.addonName()
	}
	return p.objectName()
}

func manifest[T object | proxyConfig | kubeconfig](documents []T) (string, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return "", err
		}
	}
	err := encoder.Close()
	return text.String(), err
}
