# The kubelet joins by TLS bootstrap, and renews its own certificate from then on.
apiVersion: nodectl/v1
files:
  - path: /usr/local/bin/kubelet
    source: "${kubeletSource}"
    sha256: "${kubeletSHA256}"
    mode: "0755"
    restarts: [kubelet.service]

  - path: /etc/kubernetes/bootstrap-kubelet.conf
    mode: "0600"
    expand: true
    content: |
      apiVersion: v1
      kind: Config
      clusters: [{name: cluster, cluster: {server: "${apiServer}", certificate-authority: /etc/kubernetes/ca.crt}}]
      users: [{name: bootstrap, user: {token: "${bootstrapToken}"}}]
      contexts: [{name: bootstrap, context: {cluster: cluster, user: bootstrap}}]
      current-context: bootstrap
    before: [kubelet.service]

  - path: /etc/kubernetes/ca.crt
    expand: true
    content: "${clusterCA}"
    restarts: [kubelet.service]

  - path: /etc/kubernetes/kubelet.yaml
    expand: true
    content: |
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      authentication: {x509: {clientCAFile: /etc/kubernetes/ca.crt}}
      rotateCertificates: true
      cgroupDriver: systemd
      containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
      clusterDomain: cluster.local
      clusterDNS: ["${clusterDNS}"]
    restarts: [kubelet.service]

services:
  - name: kubelet.service
    after: ["service:containerd.service"]
    unit: |
      [Unit]
      Description=Kubernetes node agent
      Wants=containerd.service
      After=containerd.service

      [Service]
      ExecStart=/usr/local/bin/kubelet --config=/etc/kubernetes/kubelet.yaml \
        --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/var/lib/kubelet/kubeconfig
      Restart=always
      RestartSec=5

      [Install]
      WantedBy=multi-user.target
    health: {http: "http://127.0.0.1:10248/healthz", timeout: 3m}
