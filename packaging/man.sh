#!/bin/sh
# Prints nodectl(1), made from the --help of the binary $1 and of each of its commands.
set -eu
nodectl=$1
here=$(dirname "$0")

# roff PART turns a help text into one part of the page. See man.awk.
roff() { printf '%s\n' "$help" | awk -v part="$1" -f "$here/man.awk"; }

top=$("$nodectl" --help)
version=$("$nodectl" --version)
help=$top

cat <<ROFF
.TH NODECTL 1 "$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)" "nodectl ${version##* }" "System Administration"
.ad l
.nh
.SH NAME
nodectl \\- transactions for a Linux node
.SH SYNOPSIS
.B nodectl
.I command
.RI [ flags ]
.SH DESCRIPTION
$(roff text)
.SH OPTIONS
Every command takes these.
$(roff flags)
.SH COMMANDS
ROFF

for command in $(roff commands); do
  help=$("$nodectl" "$command" --help)
  for part in usage text flags examples; do roff "$part"; done
done

help=$top
cat <<ROFF
.SH EXIT STATUS
$(roff exits)
.SH FILES
.TP
.I /etc/nodectl
The spec, until one is applied from elsewhere.
.TP
.I /var/lib/nodectl
The journal and stored content.
.SH EXAMPLES
$(roff examples | sed 1d)
.SH SEE ALSO
.BR systemctl (1),
.BR systemd.timer (5)
ROFF
