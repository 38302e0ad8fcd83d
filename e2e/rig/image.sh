#!/bin/bash
# Builds the root filesystem of a test node in the folder $1, from this machine's Debian release and mirrors.
set -euo pipefail
root=$1

packages=(
  systemd systemd-sysv dbus udev kmod procps sudo openssh-server
  acl attr libcap2-bin e2fsprogs xfsprogs
  ca-certificates curl jq openssl strace nginx-light busybox-static
  containerd runc iproute2 ethtool iptables nftables ipset conntrack
  linux-image-cloud-amd64 initramfs-tools
)

# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
sources=/etc/apt/sources.list.d/debian.sources
[[ -f $sources ]] || sources=/etc/apt/sources.list

# An initramfs with only the disk's drivers is quick to make and quick to unpack under emulation.
mkdir -p "$root"/{etc/initramfs-tools/conf.d,usr/share/initramfs-tools/modules.d}
echo MODULES=list >"$root/etc/initramfs-tools/conf.d/rig"
printf '%s\n' virtio_pci virtio_blk >"$root/usr/share/initramfs-tools/modules.d/rig"

mmdebstrap --quiet --skip=check/empty --variant=apt --include="${packages[*]}" \
  --dpkgopt=force-unsafe-io "$suite" "$root" "$sources"

# Nothing runs unless a test starts it. A vm asks for its network and sshd on the kernel's command line.
systemctl --quiet --root="$root" disable containerd nginx ssh e2scrub_reap.service \
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer fstrim.timer
# These would act on the kernel that a container shares with its host.
systemctl --quiet --root="$root" mask systemd-binfmt.service systemd-pstore.service
rm -f "$root"/etc/nginx/sites-enabled/default "$root"/etc/hostname
: >"$root/etc/machine-id"
: >"$root/etc/resolv.conf"
echo '127.0.0.1 localhost' >"$root/etc/hosts"

mkdir -p "$root/etc/systemd/system.conf.d"
cat >"$root/etc/systemd/system.conf.d/rig.conf" <<CONF
[Manager]
DefaultEnvironment=AWS_EC2_METADATA_DISABLED=true
CONF

cat >"$root/etc/systemd/network/10-vm.network" <<CONF
[Match]
Driver=virtio_net
[Network]
Address=10.0.2.15/24
Gateway=10.0.2.2
LinkLocalAddressing=no
IPv6AcceptRA=no
CONF

# The host reaches a vm with this key, through a port that exists only in the vm's network namespace.
install -d -m 0700 "$root/root/.ssh"
ssh-keygen -q -t ed25519 -N '' -C rig -f "$root/root/.ssh/rig"
cp "$root/root/.ssh/rig.pub" "$root/root/.ssh/authorized_keys"
