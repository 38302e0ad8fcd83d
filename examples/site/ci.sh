#!/bin/bash
# Checks the spec for every host, shows what changes for each since a git revision, and writes site.bundle.
# It needs no node and no privilege.
#
#   ./ci.sh [REVISION]
#
# If SIGNING_KEY names a minisign key, the bundle is signed with it.
set -euo pipefail
cd "$(dirname "$0")"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/root"
if (($# > 0)); then
  git -c tar.umask=user archive "$1" . | tar -x -C "$scratch"
fi

for file in hosts/*.yaml; do
  host=$(basename "$file" .yaml)
  facts=(--set "node.hostname=$host" --set node.os=debian --set node.osVersion=12)
  echo "== $host"
  nodectl validate -f spec --vars "$file" "${facts[@]}" --root "$scratch/root"
  if [[ -f $scratch/$file ]]; then
    nodectl diff --specs "$scratch/spec" spec --old-vars "$scratch/$file" --vars "$file" "${facts[@]}"
  fi
done

nodectl bundle -f spec --out site.bundle ${SIGNING_KEY:+--sign "$SIGNING_KEY"}
