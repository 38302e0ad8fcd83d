package spec

// KubeProxy expands into addons. The model checks what its fields mean together.
type KubeProxy struct {
	At             Position        `yaml:"-"`
	Mode           string          `yaml:"mode" enum:"iptables,ipvs,nftables" alias:"proxyMode" doc:"Default iptables."`
	PodNetworkCIDR string          `yaml:"podNetworkCIDR" spec:"expand" alias:"clusterCIDR" doc:"The pods' addresses: one range, or one of each family with a comma between."`
	FeatureGates   map[string]bool `yaml:"featureGates" doc:"kube-proxy's feature gates."`
	Kubeconfig     string          `yaml:"kubeconfig" spec:"secret" doc:"The text of kube-proxy's kubeconfig."`
	APIServer      string          `yaml:"apiServer" spec:"expand" doc:"In place of kubeconfig: the API server's URL, to be used with the pod's own token."`
	SidecarImage   string          `yaml:"sidecarImage" spec:"expand,line" doc:"An image with a shell, and conntrack or apk. Default alpine:3.22."`
	VPA            bool            `yaml:"vpa" doc:"Add a VerticalPodAutoscaler for each pool."`
	WorkerPools    []WorkerPool    `yaml:"workerPools" doc:"Each gets a DaemonSet. A name may repeat with another version."`
}

// WorkerPool is nodes that run one version of kube-proxy.
type WorkerPool struct {
	At                Position `yaml:"-"`
	Name              string   `yaml:"name" spec:"required,expand" doc:"The pool's name."`
	KubernetesVersion string   `yaml:"kubernetesVersion" spec:"expand" doc:"Such as 1.34.3. Default cluster.kubernetesVersion."`
	Image             string   `yaml:"image" spec:"required,expand,line" doc:"The kube-proxy image."`
	// NodeSelector is nil where it was left out.
	NodeSelector map[string]string `yaml:"nodeSelector" doc:"The labels of its nodes. Default Gardener's for the pool and version; {} means every node."`
}
