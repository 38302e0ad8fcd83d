package spec

// Cluster has the field names of a kops Cluster.
type Cluster struct {
	At                Position `yaml:"-"`
	Name              string   `yaml:"name"`
	KubernetesVersion string   `yaml:"kubernetesVersion"`
	// KeyStore is an absolute path or an s3:// URL.
	KeyStore     string `yaml:"keyStore"`
	BootstrapURL string `yaml:"bootstrapURL"`
}
