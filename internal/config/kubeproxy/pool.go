package kubeproxy

import "slices"

// What the pod uses of its node.
const (
	hostCertificates = "/usr/share/ca-certificates"
	hostModules      = "/lib/modules"
	hostState        = "/var/lib/kube-proxy"
	hostMode         = hostState + "/mode"
	hostLock         = "/run/xtables.lock"
)

// The volumes, by name.
const (
	kubeconfigVolume   = "kubeconfig"
	configVolume       = "kube-proxy-config"
	certificatesVolume = "ssl-certs-hosts"
	modulesVolume      = "kernel-modules"
	lockVolume         = "xtables-lock"
	cleanupVolume      = "kube-proxy-cleanup-script"
	stateVolume        = "kube-proxy-dir"
	modeVolume         = "kube-proxy-mode"
	conntrackVolume    = "conntrack-fix-script"
	accountVolume      = "kube-api-access-kube-proxy"
)

func (m *model) daemonSet(p pool, f files) object {
	pod := podSpec{
		NodeSelector: p.NodeSelector, HostNetwork: true, PriorityClassName: "system-node-critical", ServiceAccountName: name,
		Tolerations: []toleration{
			{Operator: "Exists", Effect: "NoSchedule"}, {Operator: "Exists", Key: "CriticalAddonsOnly"}, {Operator: "Exists", Effect: "NoExecute"},
		},
		InitContainers: []container{m.cleanup(p)},
		Containers:     []container{m.proxy(p), m.sidecar()},
		Volumes:        volumes(f),
	}
	if p.version.Minor >= unprivilegedSince {
		m.dropPrivileges(&pod)
	}
	own := merge(baseLabels(), labels{"pool": p.Name, "version": p.KubernetesVersion})
	spec := daemonSetSpec{RevisionHistoryLimit: 2, UpdateStrategy: typed{Type: "RollingUpdate"}}
	spec.Selector.MatchLabels, spec.Template.Spec = own, pod
	if p.upgradesInPlace() {
		// A selector cannot change.
		spec.Selector.MatchLabels = merge(baseLabels(), labels{"pool": p.Name})
	}
	spec.Template.Metadata = metadata{Labels: merge(own, systemLabels()), Annotations: references(pod.Volumes)}
	daemonSet := newObject("apps/v1", "DaemonSet", p.daemonSetName(), systemLabels())
	daemonSet.Metadata.Annotations, daemonSet.Spec = references(pod.Volumes), spec
	return daemonSet
}

func volumes(f files) []volume {
	return []volume{
		{Name: kubeconfigVolume, Secret: secretSource{SecretName: f.kubeconfig.Metadata.Name}},
		{Name: configVolume, ConfigMap: configMapSource{Name: f.config.Metadata.Name}},
		{Name: certificatesVolume, HostPath: hostPath{Path: hostCertificates}},
		{Name: modulesVolume, HostPath: hostPath{Path: hostModules}},
		{Name: lockVolume, HostPath: hostPath{Path: hostLock, Type: "FileOrCreate"}},
		{Name: cleanupVolume, ConfigMap: configMapSource{Name: f.cleanup.Metadata.Name, DefaultMode: 0o777}},
		{Name: stateVolume, HostPath: hostPath{Path: hostState, Type: "DirectoryOrCreate"}},
		{Name: modeVolume, HostPath: hostPath{Path: hostMode, Type: "FileOrCreate"}},
		{Name: conntrackVolume, ConfigMap: configMapSource{Name: f.conntrack.Metadata.Name}},
		// Unlike automounting, this keeps the token from the sidecar.
		{Name: accountVolume, Projected: projected{Sources: []projection{
			{ServiceAccountToken: tokenSource{Path: "token", ExpirationSeconds: 3600}},
			{ConfigMap: configMapSource{Name: "kube-root-ca.crt", Optional: true}},
		}}},
	}
}

// privileged returns a container that can run the kube-proxy binary.
func (p pool) privileged(name string, command []string, mounts ...mount) container {
	return container{
		Name: name, Image: p.Image, ImagePullPolicy: "IfNotPresent", Command: command, SecurityContext: securityContext{Privileged: true},
		VolumeMounts: append([]mount{
			{Name: kubeconfigVolume, MountPath: kubeconfigDir},
			{Name: configVolume, MountPath: configDir},
			{Name: modulesVolume, MountPath: hostModules},
			{Name: lockVolume, MountPath: hostLock},
			{Name: accountVolume, MountPath: accountDir, ReadOnly: true},
		}, mounts...),
	}
}

func (m *model) cleanup(p pool) container {
	c := p.privileged("cleanup", []string{"sh", "-c", "/script/cleanup.sh " + hostMode},
		mount{Name: cleanupVolume, MountPath: "/script"}, mount{Name: stateVolume, MountPath: hostState}, mount{Name: modeVolume, MountPath: hostMode})
	c.Env = []variable{{Name: "KUBE_PROXY_MODE", Value: m.Mode}}
	return c
}

func (m *model) proxy(p pool) container {
	// kube-proxy looks for a Node of its host's name, which is not always the Node's.
	nodeName := variable{Name: "NODE_NAME"}
	nodeName.ValueFrom.FieldRef.APIVersion, nodeName.ValueFrom.FieldRef.FieldPath = "v1", "spec.nodeName"
	command := []string{"/usr/local/bin/kube-proxy", "--config=" + configDir + "/config.yaml", p.verbosity(), "--hostname-override=$(NODE_NAME)"}
	c := p.privileged(name, command, mount{Name: certificatesVolume, MountPath: "/etc/ssl/certs", ReadOnly: true})
	c.Env, c.Resources = []variable{nodeName}, m.resources("2048Mi")
	c.Ports = []port{{Name: "metrics", Protocol: "TCP", ContainerPort: metricsPort, HostPort: metricsPort}}
	return c
}

// verbosity is lower for the releases that flood the log at level 2, as it is in Gardener.
func (p pool) verbosity() string {
	if p.version.Major == 1 && p.version.Minor == 33 && p.version.Patch < 6 {
		return "--v=1"
	}
	return "--v=2"
}

func (m *model) resources(limitWithVPA string) resources {
	r := resources{Requests: quantities{CPU: "20m", Memory: "64Mi"}}
	if m.VPA {
		r.Limits.Memory = limitWithVPA
	}
	return r
}

func (m *model) sidecar() container {
	return container{
		Name: "conntrack-fix", Image: m.SidecarImage, ImagePullPolicy: "IfNotPresent", Command: []string{"/bin/sh", "/script/conntrack_fix.sh"},
		SecurityContext: securityContext{Capabilities: capabilities{Add: []string{"NET_ADMIN"}}},
		VolumeMounts:    []mount{{Name: conntrackVolume, MountPath: "/script"}},
	}
}

// dropPrivileges lets an init container set the sysctls, so that kube-proxy itself need not be privileged.
func (m *model) dropPrivileges(pod *podSpec) {
	proxy, sidecar := &pod.Containers[0], &pod.Containers[1]
	setUp := *proxy
	setUp.Name, setUp.Ports, setUp.Resources = name+"-init", nil, m.resources("256Mi")
	setUp.Command = append(slices.Clone(proxy.Command), "--init-only")
	pod.InitContainers = append(pod.InitContainers, setUp)

	pod.SecurityContext.SeccompProfile.Type = "RuntimeDefault"
	sidecar.SecurityContext.AllowPrivilegeEscalation = new(false)
	proxy.SecurityContext = securityContext{AllowPrivilegeEscalation: new(false), Capabilities: capabilities{Add: []string{"NET_ADMIN", "SYS_RESOURCE"}}}
	proxy.ReadinessProbe = probe{InitialDelaySeconds: 15, TimeoutSeconds: 15, SuccessThreshold: 1, FailureThreshold: 2}
	proxy.ReadinessProbe.HTTPGet.Path, proxy.ReadinessProbe.HTTPGet.Port = "/livez", 10256
}

type autoscalerSpec struct {
	TargetRef    reference `yaml:"targetRef"`
	UpdatePolicy struct {
		UpdateMode string `yaml:"updateMode"`
	} `yaml:"updatePolicy"`
	ResourcePolicy struct {
		ContainerPolicies []containerPolicy `yaml:"containerPolicies"`
	} `yaml:"resourcePolicy"`
}

type containerPolicy struct {
	ContainerName    string `yaml:"containerName"`
	ControlledValues string `yaml:"controlledValues"`
}

func (p pool) autoscaler() object {
	spec := autoscalerSpec{TargetRef: reference{APIVersion: "apps/v1", Kind: "DaemonSet", Name: p.daemonSetName()}}
	spec.UpdatePolicy.UpdateMode = "Auto"
	spec.ResourcePolicy.ContainerPolicies = []containerPolicy{{ContainerName: "*", ControlledValues: "RequestsOnly"}}
	autoscaler := newObject("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", p.daemonSetName(), nil)
	autoscaler.Spec = spec
	return autoscaler
}
