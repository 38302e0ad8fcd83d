#!/bin/sh
# Takes the timer away on removal, and not on an upgrade. dpkg says "remove", and
# rpm how many versions will be left. The node and the journal stay as they are.
case $1 in
remove | 0) /usr/bin/nodectl uninstall || true ;;
esac
