package kubeproxy

const (
	metricsPort = 10249
	rbacGroup   = "rbac.authorization.k8s.io"
)

func baseLabels() labels { return labels{"app": "kubernetes", "role": "proxy"} }
func systemLabels() labels {
	return labels{"origin": "gardener", "gardener.cloud/role": "system-component"}
}

// central returns the objects that all pools share.
func (m *model) central(f files) []object {
	account := newObject("v1", "ServiceAccount", name, nil)
	account.Automount = new(false)
	service := newObject("v1", "Service", name, baseLabels())
	service.Spec = serviceSpec{Type: "ClusterIP", ClusterIP: "None", Selector: baseLabels(), Ports: []port{{Name: "metrics", Protocol: "TCP", Port: metricsPort}}}
	proxier := bind(newClusterObject(rbacGroup+"/v1", "ClusterRoleBinding", "gardener.cloud:target:node-proxier"), "system:node-proxier")
	objects := []object{account, proxier, service, f.kubeconfig, f.config, f.conntrack, f.cleanup}
	if m.serverMinor < policiesRemoved {
		objects = append(objects, securityPolicy()...)
	}
	return objects
}

// bind gives a cluster role to the service account.
func bind(binding object, role string) object {
	binding.RoleRef = reference{APIGroup: rbacGroup, Kind: "ClusterRole", Name: role}
	binding.Subjects = []reference{{Kind: "ServiceAccount", Name: name, Namespace: namespace}}
	return binding
}

type policySpec struct {
	Privileged          bool         `yaml:"privileged"`
	HostNetwork         bool         `yaml:"hostNetwork"`
	HostPorts           []portRange  `yaml:"hostPorts"`
	Volumes             []string     `yaml:"volumes"`
	AllowedHostPaths    []pathPrefix `yaml:"allowedHostPaths"`
	AllowedCapabilities []string     `yaml:"allowedCapabilities"`
	RunAsUser           strategy     `yaml:"runAsUser"`
	SELinux             strategy     `yaml:"seLinux"`
	SupplementalGroups  strategy     `yaml:"supplementalGroups"`
	FSGroup             strategy     `yaml:"fsGroup"`
}

type portRange struct {
	Min int `yaml:"min"`
	Max int `yaml:"max"`
}

type pathPrefix struct {
	PathPrefix string `yaml:"pathPrefix"`
}

type strategy struct {
	Rule string `yaml:"rule"`
}

// securityPolicy lets the pods in where PodSecurityPolicy is enforced.
func securityPolicy() []object {
	anyone := strategy{Rule: "RunAsAny"}
	policy := newClusterObject("policy/v1beta1", "PodSecurityPolicy", "gardener.kube-system.kube-proxy")
	policy.Spec = policySpec{
		Privileged: true, HostNetwork: true, HostPorts: []portRange{{Min: metricsPort, Max: metricsPort}},
		Volumes:             []string{"hostPath", "secret", "configMap", "projected"},
		AllowedHostPaths:    []pathPrefix{{hostCertificates}, {hostModules}, {hostState}, {hostLock}},
		AllowedCapabilities: []string{"NET_ADMIN"},
		RunAsUser:           anyone, SELinux: anyone, SupplementalGroups: anyone, FSGroup: anyone,
	}
	role := newClusterObject(rbacGroup+"/v1", "ClusterRole", "gardener.cloud:psp:kube-system:kube-proxy")
	role.Rules = []rule{{
		APIGroups: []string{"policy", "extensions"}, Resources: []string{"podsecuritypolicies"},
		ResourceNames: []string{policy.Metadata.Name}, Verbs: []string{"use"},
	}}
	binding := bind(newObject(rbacGroup+"/v1", "RoleBinding", "gardener.cloud:psp:kube-proxy", nil), role.Metadata.Name)
	binding.Metadata.Annotations = labels{"resources.gardener.cloud/delete-on-invalid-update": "true"}
	return []object{policy, role, binding}
}
