# The standard CNI binaries, and a bridge for this node's pods. Routes between nodes are the network's job.
# With flannel, Calico or Cilium, name that mode instead and drop the file: their pods write their own.
apiVersion: nodectl/v1
assets:
  - {source: "${cniSource}", sha256: "${cniSHA256}"}

cluster:
  name: example
  kubernetesVersion: 1.34.3
  networking: {cni: {}}

files:
  - path: /etc/cni/net.d/10-bridge.conflist
    expand: true
    content: |
      {
        "cniVersion": "1.0.0",
        "name": "pods",
        "plugins": [
          {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": true,
            "hairpinMode": true,
            "ipMasq": true,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": "${podCIDR}"}]]}
          },
          {"type": "portmap", "capabilities": {"portMappings": true}}
        ]
      }
    before: [kubelet.service]
