# containerd, runc and iptables come from the distribution's packages.
apiVersion: nodectl/v1
files:
  - path: /etc/containerd/config.toml
    expand: true
    content: |
      version = 2

      [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "${pauseImage}"
      cni = {bin_dir = "/opt/cni/bin", conf_dir = "/etc/cni/net.d"}
      registry = {config_path = "/etc/containerd/certs.d"}

      [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
      runtime_type = "io.containerd.runc.v2"
      options = {SystemdCgroup = true}
    validate: [containerd, --config, "{}", config, dump]
    restarts: [containerd.service]

services:
  - name: containerd.service
    state: running
    enabled: true
    health: {exec: [ctr, version]}

images: ["${pauseImage}"]
