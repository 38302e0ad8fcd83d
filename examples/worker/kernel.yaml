apiVersion: nodectl/v1
kernelModules: [overlay, br_netfilter]
sysctls:
  net.ipv4.ip_forward: 1
  # These two exist only once br_netfilter is loaded.
  net.bridge.bridge-nf-call-iptables: 1
  net.bridge.bridge-nf-call-ip6tables: 1
  fs.inotify.max_user_instances: 8192
  vm.overcommit_memory: 1
  kernel.panic: 10
  kernel.panic_on_oops: 1
swap: off
