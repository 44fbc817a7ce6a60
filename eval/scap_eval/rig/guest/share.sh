#!/bin/sh
# Runs a command in a mount namespace where VIEW shows these mount points, read-only.
#
# usage: unshare --mount share.sh VIEW MOUNT_POINT... -- COMMAND...
set -eu

view=$1
shift
while [ "$1" != -- ]; do
	mount --bind -o ro "$1" "$view$1"
	shift
done
shift
exec "$@"
