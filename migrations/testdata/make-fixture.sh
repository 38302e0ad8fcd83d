#!/bin/bash
# Makes the fixture of the format that a nodectl writes: make-fixture.sh NODECTL FOLDER
#
# The archive holds node/, a tree with its state folder, and after-N/, the tree as
# run N left it. Specs come from standard input in /, so that no path of this
# machine is recorded. Retention drops the keys before the archive is made.
set -euo pipefail
umask 022
binary=$(realpath "$1") folder=$(realpath "$2") work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/node state=$work/node/var/lib/nodectl
cd /

nodectl() { "$binary" --root "$root" --quiet "$@" >/dev/null; }
apply() { { echo 'apiVersion: nodectl/v1' && cat; } | nodectl apply -f - "$@"; }
snapshot() { cp -a "$root" "$work/after-$1" && rm -rf "$work/after-$1/var"; }

mkdir -p "$root"/etc/systemd/system "$root"/var/lib
echo 'found before nodectl' >"$root/etc/motd"
snapshot 0

apply -m 'certificates, for history to read' <<'SPEC'
files:
  - {path: /etc/motd, content: "one\n"}
certificates:
  - {name: ca, type: ca, commonName: fixture-ca, cert: /etc/pki/ca.crt, key: /etc/pki/ca.key, onRemove: release}
  - {name: app, type: server, signer: ca, commonName: app, cert: /etc/pki/app.crt, key: /etc/pki/app.key}
SPEC

apply --allow-release <<'SPEC'
files:
  - {path: /etc/motd, content: "two\n"}
SPEC

apply --set port=8080 <<'SPEC'
vars: {port: "80"}
files:
  - {path: /etc/motd, content: "three\n"}
  - {path: /etc/app/app.conf, content: "listen ${port}\n", expand: true, mode: "0640", restarts: [app.service]}
  - {path: /etc/app/current, type: symlink, target: app.conf}
  - {path: /etc/left, content: "stays behind\n", onRemove: keep}
services:
  - name: app.service
    unit: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    dropIns: {nice.conf: "[Service]\nNice=5\n"}
mounts:
  - {path: /srv/scratch, type: tmpfs}
sysctls: {net.ipv4.ip_forward: 1}
kernelModules: [br_netfilter]
SPEC
snapshot 3

echo 'edited by hand' >"$root/etc/motd"
nodectl reconcile
nodectl pause -m 'a note between runs'
nodectl unpause

apply --allow-release <<SPEC
files:
  - {path: /etc/motd, content: "five\n"}
  - {path: /etc/large, content: "$(seq -s ' ' 15000)"}
services:
  - name: app.service
    unit: "[Service]\nExecStart=/bin/sleep 1d\n[Install]\nWantedBy=multi-user.target\n"
SPEC
snapshot 5

nodectl rollback
nodectl gc --keep 2
nodectl verify
rm -rf "$state"/{cache,lock}

if grep -rlaF -e 'PRIVATE KEY' -e "$work" -e "$folder" "$root"; then
  echo 'these files hold a private key or a path of this machine' >&2
  exit 1
fi
format=$(grep -aoE '"format":[0-9]+' "$state/journal.db" | tail -n 1 | cut -d: -f2)
tar -C "$work" --sort=name --numeric-owner --owner=0 --group=0 -cf - node after-{0,3,5} | gzip -9n >"$folder/format-$format.tar.gz"
