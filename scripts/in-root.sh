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

# A package's script may change the owner of a device, so the root gets a few nodes of its own.
make_devices() {
	mount -t tmpfs -o mode=755 dev "$1"
	mkdir "$1/net" "$1/pts" "$1/shm"
	for node in null zero full random urandom tty net/tun; do
		[ -e "/dev/$node" ] || continue
		# Only the real root can make a node, and only it could harm this system's.
		cp -a "/dev/$node" "$1/$node" 2>/dev/null || { touch "$1/$node" && mount --bind "/dev/$node" "$1/$node"; }
	done
	mount -t devpts -o ptmxmode=666 pts "$1/pts"
	mount -t tmpfs shm "$1/shm"
	ln -s pts/ptmx /proc/self/fd "$1"
	ln -s fd/0 "$1/stdin"
	ln -s fd/1 "$1/stdout"
	ln -s fd/2 "$1/stderr"
}

mount --bind "$root" "$root"
mkdir -p "$root/dev" "$root/proc" "$root/run" "$root/tmp"
mount -t proc proc "$root/proc"
# As on Debian 13. Names that are made from a process's number would clash in a shared one.
mount -t tmpfs tmp "$root/tmp"
make_devices "$root/dev"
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
