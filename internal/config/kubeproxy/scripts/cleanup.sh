#!/bin/sh
# Removes the rules of the mode that kube-proxy last ran in, if that has changed.
# Usage: KUBE_PROXY_MODE=MODE cleanup.sh MODE_FILE
#
# kube-proxy's image has a shell and little else, so this uses only built-ins.
set -eu

mode_file=${1:?usage: cleanup.sh MODE_FILE}
mode=${KUBE_PROXY_MODE:?is not set}
binary=${KUBE_PROXY_BINARY:-/usr/local/bin/kube-proxy}

previous=
if [ -f "$mode_file" ]; then
	# read fails on a last line with no newline, and still reads it.
	read -r previous <"$mode_file" || true
fi

if [ -n "$previous" ] && [ "$previous" != "$mode" ]; then
	echo "The mode changes from $previous to $mode: removing the old rules."
	"$binary" --cleanup --v=2 --config=/var/lib/kube-proxy-config/config.yaml --proxy-mode="$previous"
fi

# Written in place, as the file is a bind mount.
echo "$mode" >"$mode_file"
