# What differs between sites. Edit these values, or give them with --set.
apiVersion: nodectl/v1
vars:
  apiServer: https://api.example.com:6443
  # The cluster's CA certificate. Its key never comes to the node.
  clusterCA: |
    -----BEGIN CERTIFICATE-----
    ...
    -----END CERTIFICATE-----
  # From `kubeadm token create`. The kubelet uses it once, to ask for a certificate of its own.
  bootstrapToken: abcdef.0123456789abcdef
  clusterDNS: 100.64.0.10
  # This node's pod addresses: a different range on each node.
  podCIDR: 100.96.1.0/24
  pauseImage: registry.k8s.io/pause:3.10

  # Replace the zeros with the checksums published beside each download.
  kubeletSource: https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet
  kubeletSHA256: "0000000000000000000000000000000000000000000000000000000000000000"
  cniSource: https://github.com/containernetworking/plugins/releases/download/v1.7.1/cni-plugins-linux-amd64-v1.7.1.tgz
  cniSHA256: "0000000000000000000000000000000000000000000000000000000000000000"
