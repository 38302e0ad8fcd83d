#!/bin/bash
# Boots a container node. Runs in the node's network namespace and in a mount namespace of its own.
set -euo pipefail
image=$1 dir=$2 name=$3 cgroups=$4
shift 4

for cgroup in $cgroups; do
  mkdir "$cgroup"
  echo $$ >"$cgroup/cgroup.procs"
done

# The container's /sys lacks the mount point for bpffs, so its /sys/fs comes from here.
mkdir -p "$dir"/{changes,work,root,sys-fs/bpf,sys-fs/cgroup}
mount -t overlay -o "lowerdir=$image,upperdir=$dir/changes,workdir=$dir/work" overlay "$dir/root"
# systemd-nspawn keeps state under /run by machine name, and nodes of different tests may have the same.
mount -t tmpfs tmpfs /run

# "network" leaves /proc/sys read-only but for net.*, which belongs to the node's own namespace.
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 SYSTEMD_SECCOMP=0
exec systemd-nspawn --boot --quiet --directory="$dir/root" --machine="$name" --kill-signal=SIGKILL \
  --keep-unit --register=no --link-journal=no --resolv-conf=off --timezone=off --console=pipe --bind-ro="$dir/sys-fs:/sys/fs" \
  --network-namespace-path=/proc/self/ns/net --capability=all --drop-capability=CAP_SYS_MODULE,CAP_SYS_TIME "$@"
