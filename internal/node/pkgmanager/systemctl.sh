#!/bin/sh
# Maintainer scripts find this before the real systemctl. It passes everything on,
# but does not start the units in NODECTL_QUIET_UNITS: nodectl starts those once their configuration is in place.
PATH=${PATH#*"${0%/*}":}
verb='' dropped='' units=''
for word; do
  shift
  case $word in
    -*) ;;
    start | restart | try-restart | reload-or-restart | try-reload-or-restart | reload | force-reload) verb=$word ;;
    *)
      if [ -n "$verb" ]; then
        case " $NODECTL_QUIET_UNITS " in
          *" $word "* | *" $word.service "*) dropped=yes; continue ;;
        esac
        units=yes
      fi
      ;;
  esac
  set -- "$@" "$word"
done
if [ -n "$dropped" ] && [ -z "$units" ]; then
  exit 0
fi
exec systemctl "$@"
