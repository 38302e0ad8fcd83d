package kubeproxy

import "maps"

// These types are the few fields of the Kubernetes API that the model sets.

type labels = map[string]string

func merge(sets ...labels) labels {
	merged := labels{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	return merged
}

// object has the top-level fields of every kind that is made.
type object struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`

	Spec      objectSpec        `yaml:"spec,omitempty"`
	Type      string            `yaml:"type,omitempty"`
	Immutable bool              `yaml:"immutable,omitempty"`
	Data      map[string]string `yaml:"data,omitempty"`
	Automount *bool             `yaml:"automountServiceAccountToken,omitempty"`
	Rules     []rule            `yaml:"rules,omitempty"`
	RoleRef   reference         `yaml:"roleRef,omitempty"`
	Subjects  []reference       `yaml:"subjects,omitempty"`
}

func newObject(apiVersion, kind, name string, own labels) object {
	return object{APIVersion: apiVersion, Kind: kind, Metadata: metadata{Name: name, Namespace: namespace, Labels: own}}
}

func newClusterObject(apiVersion, kind, name string) object {
	return object{APIVersion: apiVersion, Kind: kind, Metadata: metadata{Name: name}}
}

type objectSpec interface{ isSpec() }

func (serviceSpec) isSpec()    {}
func (policySpec) isSpec()     {}
func (daemonSetSpec) isSpec()  {}
func (autoscalerSpec) isSpec() {}

type metadata struct {
	Name        string `yaml:"name,omitempty"`
	Namespace   string `yaml:"namespace,omitempty"`
	Labels      labels `yaml:"labels,omitempty"`
	Annotations labels `yaml:"annotations,omitempty"`
}

type reference struct {
	APIVersion string `yaml:"apiVersion,omitempty"`
	APIGroup   string `yaml:"apiGroup,omitempty"`
	Kind       string `yaml:"kind"`
	Name       string `yaml:"name"`
	Namespace  string `yaml:"namespace,omitempty"`
}

type rule struct {
	APIGroups     []string `yaml:"apiGroups"`
	Resources     []string `yaml:"resources"`
	ResourceNames []string `yaml:"resourceNames"`
	Verbs         []string `yaml:"verbs"`
}

type serviceSpec struct {
	Type      string `yaml:"type"`
	ClusterIP string `yaml:"clusterIP"`
	Selector  labels `yaml:"selector"`
	Ports     []port `yaml:"ports"`
}

type port struct {
	Name          string `yaml:"name"`
	Protocol      string `yaml:"protocol"`
	Port          int    `yaml:"port,omitempty"`
	ContainerPort int    `yaml:"containerPort,omitempty"`
	HostPort      int    `yaml:"hostPort,omitempty"`
}

type typed struct {
	Type string `yaml:"type"`
}

type daemonSetSpec struct {
	RevisionHistoryLimit int   `yaml:"revisionHistoryLimit"`
	UpdateStrategy       typed `yaml:"updateStrategy"`
	Selector             struct {
		MatchLabels labels `yaml:"matchLabels"`
	} `yaml:"selector"`
	Template struct {
		Metadata metadata `yaml:"metadata"`
		Spec     podSpec  `yaml:"spec"`
	} `yaml:"template"`
}

type podSpec struct {
	NodeSelector       labels          `yaml:"nodeSelector,omitempty"`
	HostNetwork        bool            `yaml:"hostNetwork"`
	PriorityClassName  string          `yaml:"priorityClassName"`
	ServiceAccountName string          `yaml:"serviceAccountName"`
	SecurityContext    securityContext `yaml:"securityContext,omitempty"`
	Tolerations        []toleration    `yaml:"tolerations"`
	InitContainers     []container     `yaml:"initContainers"`
	Containers         []container     `yaml:"containers"`
	Volumes            []volume        `yaml:"volumes"`
}

type toleration struct {
	Key      string `yaml:"key,omitempty"`
	Operator string `yaml:"operator"`
	Effect   string `yaml:"effect,omitempty"`
}

type container struct {
	Name            string          `yaml:"name"`
	Image           string          `yaml:"image"`
	ImagePullPolicy string          `yaml:"imagePullPolicy"`
	Command         []string        `yaml:"command"`
	Env             []variable      `yaml:"env,omitempty"`
	Ports           []port          `yaml:"ports,omitempty"`
	Resources       resources       `yaml:"resources,omitempty"`
	ReadinessProbe  probe           `yaml:"readinessProbe,omitempty"`
	SecurityContext securityContext `yaml:"securityContext"`
	VolumeMounts    []mount         `yaml:"volumeMounts"`
}

type variable struct {
	Name      string `yaml:"name"`
	Value     string `yaml:"value,omitempty"`
	ValueFrom struct {
		FieldRef struct {
			APIVersion string `yaml:"apiVersion"`
			FieldPath  string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
	} `yaml:"valueFrom,omitempty"`
}

type resources struct {
	Requests quantities `yaml:"requests"`
	Limits   quantities `yaml:"limits,omitempty"`
}

type quantities struct {
	CPU    string `yaml:"cpu,omitempty"`
	Memory string `yaml:"memory,omitempty"`
}

type probe struct {
	HTTPGet struct {
		Path string `yaml:"path"`
		Port int    `yaml:"port"`
	} `yaml:"httpGet"`
	InitialDelaySeconds int `yaml:"initialDelaySeconds"`
	TimeoutSeconds      int `yaml:"timeoutSeconds"`
	SuccessThreshold    int `yaml:"successThreshold"`
	FailureThreshold    int `yaml:"failureThreshold"`
}

type securityContext struct {
	Privileged               bool         `yaml:"privileged,omitempty"`
	AllowPrivilegeEscalation *bool        `yaml:"allowPrivilegeEscalation,omitempty"`
	Capabilities             capabilities `yaml:"capabilities,omitempty"`
	SeccompProfile           typed        `yaml:"seccompProfile,omitempty"`
}

type capabilities struct {
	Add []string `yaml:"add"`
}

type mount struct {
	Name      string `yaml:"name"`
	MountPath string `yaml:"mountPath"`
	ReadOnly  bool   `yaml:"readOnly,omitempty"`
}

type volume struct {
	Name      string          `yaml:"name"`
	Secret    secretSource    `yaml:"secret,omitempty"`
	ConfigMap configMapSource `yaml:"configMap,omitempty"`
	HostPath  hostPath        `yaml:"hostPath,omitempty"`
	Projected projected       `yaml:"projected,omitempty"`
}

type secretSource struct {
	SecretName string `yaml:"secretName"`
}

type configMapSource struct {
	Name        string `yaml:"name"`
	DefaultMode int    `yaml:"defaultMode,omitempty"`
	Optional    bool   `yaml:"optional,omitempty"`
}

type hostPath struct {
	Path string `yaml:"path"`
	Type string `yaml:"type,omitempty"`
}

type projected struct {
	Sources []projection `yaml:"sources"`
}

type projection struct {
	ServiceAccountToken tokenSource     `yaml:"serviceAccountToken,omitempty"`
	ConfigMap           configMapSource `yaml:"configMap,omitempty"`
}

type tokenSource struct {
	Path              string `yaml:"path"`
	ExpirationSeconds int    `yaml:"expirationSeconds"`
}
