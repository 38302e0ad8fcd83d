#!/bin/sh
# A connection to a Service that was opened before kube-proxy's rules existed is
# tracked without NAT, and retries in vain. This drops such entries, once.
set -f

trap 'kill $! 2>/dev/null; exit 0' TERM INT

# A shell handles signals during `wait`, but not during a command in the foreground.
pause() {
	sleep "$1" &
	wait $!
}

# Takes the words of one entry, whose tuples are the original and then the reply.
drop_if_untranslated() {
	values=
	for word; do
		case $word in src=* | dst=* | sport=* | dport=*) values="$values ${word#*=}" ;; esac
	done
	# shellcheck disable=SC2086
	set -- $values
	[ $# -eq 8 ] || return 0
	case "$1 $2" in 10.* | *" 10."*) return 0 ;; esac
	if [ "$1 $2 $3 $4" = "$6 $5 $8 $7" ]; then
		conntrack -D -p tcp -s "$1" -d "$2" --sport "$3" --dport "$4"
	fi
}

sweep() {
	conntrack -L -p tcp --state SYN_SENT | while read -r entry; do
		# shellcheck disable=SC2086
		drop_if_untranslated $entry
	done
}

# Failing here would keep the whole pod from being ready, which is worse than no sweep.
if command -v conntrack >/dev/null || apk add --no-cache conntrack-tools; then
	pause "${CONNTRACK_FIX_DELAY:-120}"
	sweep
else
	echo "conntrack is missing and cannot be installed: nothing is swept." >&2
fi

while true; do
	date
	pause 3600
done
