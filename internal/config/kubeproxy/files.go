package kubeproxy

import (
	_ "embed"
	"errors"
)

var (
	//go:embed scripts/cleanup.sh
	cleanupScript string
	//go:embed scripts/conntrack_fix.sh
	conntrackScript string
)

// Where the pod finds its files.
const (
	configDir     = "/var/lib/kube-proxy-config"
	kubeconfigDir = "/var/lib/kube-proxy-kubeconfig"
	accountDir    = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// files are the Secret and the ConfigMaps that every pool mounts.
type files struct{ kubeconfig, config, conntrack, cleanup object }

func (m *model) mountedFiles() (files, error) {
	config, err := manifest([]proxyConfig{m.config()})
	access := m.Kubeconfig
	if m.APIServer != "" {
		own, ownErr := manifest([]kubeconfig{tokenKubeconfig(m.APIServer)})
		access, err = own, errors.Join(err, ownErr)
	}
	scriptLabels := merge(baseLabels(), systemLabels())
	return files{
		kubeconfig: unique("Secret", name, "kubeconfig", access, nil),
		config:     unique("ConfigMap", name+"-config", "config.yaml", config, nil),
		conntrack:  unique("ConfigMap", name+"-conntrack-fix-script", "conntrack_fix.sh", conntrackScript, scriptLabels),
		cleanup:    unique("ConfigMap", name+"-cleanup-script", "cleanup.sh", cleanupScript, scriptLabels),
	}, err
}

// proxyConfig has only the fields that the model sets, so that each version applies its own defaults.
type proxyConfig struct {
	APIVersion       string `yaml:"apiVersion"`
	Kind             string `yaml:"kind"`
	ClientConnection struct {
		Kubeconfig string `yaml:"kubeconfig"`
	} `yaml:"clientConnection"`
	ClusterCIDR string `yaml:"clusterCIDR,omitempty"`
	Conntrack   struct {
		MaxPerCore int `yaml:"maxPerCore"`
	} `yaml:"conntrack"`
	FeatureGates       map[string]bool `yaml:"featureGates,omitempty"`
	MetricsBindAddress string          `yaml:"metricsBindAddress"`
	Mode               string          `yaml:"mode"`
}

func (m *model) config() proxyConfig {
	config := proxyConfig{
		APIVersion: "kubeproxy.config.k8s.io/v1alpha1", Kind: "KubeProxyConfiguration",
		FeatureGates: m.FeatureGates, MetricsBindAddress: "0.0.0.0:10249", Mode: m.Mode,
	}
	config.ClientConnection.Kubeconfig, config.Conntrack.MaxPerCore = kubeconfigDir+"/kubeconfig", 524288
	if m.Mode != "ipvs" {
		config.ClusterCIDR = m.PodNetworkCIDR
	}
	return config
}

type kubeconfig struct {
	APIVersion     string            `yaml:"apiVersion"`
	Kind           string            `yaml:"kind"`
	CurrentContext string            `yaml:"current-context"`
	Clusters       []kubeconfigEntry `yaml:"clusters"`
	Users          []kubeconfigEntry `yaml:"users"`
	Contexts       []kubeconfigEntry `yaml:"contexts"`
}

type kubeconfigEntry struct {
	Name    string `yaml:"name"`
	Cluster struct {
		Server string `yaml:"server"`
		CA     string `yaml:"certificate-authority"`
	} `yaml:"cluster,omitempty"`
	User struct {
		TokenFile string `yaml:"tokenFile"`
	} `yaml:"user,omitempty"`
	Context struct {
		Cluster string `yaml:"cluster"`
		User    string `yaml:"user"`
	} `yaml:"context,omitempty"`
}

func tokenKubeconfig(server string) kubeconfig {
	cluster, user, context := kubeconfigEntry{Name: name}, kubeconfigEntry{Name: name}, kubeconfigEntry{Name: name}
	cluster.Cluster.Server, cluster.Cluster.CA = server, accountDir+"/ca.crt"
	user.User.TokenFile = accountDir + "/token"
	context.Context.Cluster, context.Context.User = name, name
	return kubeconfig{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []kubeconfigEntry{cluster}, Users: []kubeconfigEntry{user}, Contexts: []kubeconfigEntry{context},
	}
}
