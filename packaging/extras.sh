#!/bin/sh
# Installs all but the binary: the man page, completions, the licence and the units.
# usage: extras.sh NODECTL BINDIR DATADIR UNITDIR
# NODECTL is a binary that runs here, and BINDIR where the units are to find one.
set -eu
nodectl=$1 bindir=$2 data=$3 units=$4
here=$(dirname "$0")
umask 022

# put FILE COMMAND... saves what a command prints.
put() {
  file=$1
  shift
  mkdir -p "$(dirname "$file")"
  "$@" >"$file"
}

put "$data/man/man1/nodectl.1" "$here/man.sh" "$nodectl"
put "$data/bash-completion/completions/nodectl" "$nodectl" completion bash
put "$data/zsh/site-functions/_nodectl" "$nodectl" completion zsh
put "$data/fish/vendor_completions.d/nodectl.fish" "$nodectl" completion fish
put "$data/licenses/nodectl/LICENSE" cat "$here/../LICENSE"
for unit in "$here"/systemd/*.service "$here"/systemd/*.timer; do
  put "$units/$(basename "$unit")" sed "s|=/usr/bin/nodectl|=$bindir/nodectl|" "$unit"
done
