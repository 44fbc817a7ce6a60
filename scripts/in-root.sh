#!/bin/sh
# Runs a command with ROOT as its root, where each DIRECTORY of this system has its usual path.
#
# Its mounts and processes end with it. The network is this system's.
set -eu
PATH=$PATH:/usr/sbin:/sbin

[ $# -ge 3 ] || { echo "usage: in-root.sh ROOT [DIRECTORY]... -- COMMAND..." >&2 && exit 2; }
if [ "$1" != --unshared ]; then
	[ "$(id -u)" = 0 ] && user= || user=--map-root-user
	exec unshare ${user:+"$user"} --mount --pid --kill-child "$0" --unshared "$@"
fi
root=$(realpath "$2")
shift 2

share() {
	mkdir -p "$root$1"
	mount --rbind "$1" "$root$1"
}

mount --bind "$root" "$root"
mkdir -p "$root/proc" "$root/run" "$root/tmp"
mount -t proc proc "$root/proc"
# As on Debian 13. Names that are made from a process's number would clash in a shared one.
mount -t tmpfs tmp "$root/tmp"
share /dev
share /sys
while [ "$1" != -- ]; do
	share "$(realpath -s "$1")"
	shift
done
shift

# Unlike chroot, this lets the command make namespaces of its own.
cd "$root"
pivot_root . run
# From here on, programs are the root's own.
hash -r
umount --lazy /run
mount -t tmpfs -o mode=755 run /run
cd /
# Without exec, because the first process must collect orphans.
"$@"
