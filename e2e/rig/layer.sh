#!/bin/bash
# Runs the script $3 inside the image $1, and keeps what it changes in the folder $2. Needs a mount namespace of its own.
set -euo pipefail
image=$1 layer=$2 script=$3
work=$layer.work
root=$work/root

rm -rf "$work"
mkdir -p "$layer" "$work"/{overlay,root}
mount -t overlay -o "lowerdir=$image,upperdir=$layer,workdir=$work/overlay" overlay "$root"
mount --bind /dev "$root/dev"
mount -t proc proc "$root/proc"
mount --bind -o ro /etc/resolv.conf "$root/etc/resolv.conf"

# A package must not start its daemon on this machine.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
DEBIAN_FRONTEND=noninteractive LC_ALL=C chroot "$root" bash -e -o pipefail -c "apt-get -qq update; $script
  apt-get clean; rm -r /usr/sbin/policy-rc.d /var/lib/apt/lists/*"

umount --recursive "$root"
rm -rf "$work"
