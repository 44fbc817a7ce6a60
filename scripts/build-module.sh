#!/bin/sh
# Builds a kernel module in DEST, from the SOURCE tree, against the kernel headers in KDIR.
#
# Further arguments go to kbuild. With --strict, W=1 and sparse are on and any message fails.
set -eu

strict=
[ "${1:-}" != --strict ] || { strict=yes && shift; }
[ $# -ge 3 ] || { echo "usage: build-module.sh [--strict] SOURCE KDIR DEST [ARGUMENT]..." >&2 && exit 2; }
source=$1 kdir=$2 dest=$(realpath -m "$3")
shift 3

[ -e "$kdir/Makefile" ] || {
	echo "build-module: there are no kernel headers in $kdir;" \
		"install them (apt-get install linux-headers-$(uname -r)) or set KDIR" >&2
	exit 1
}

# The project's make must not pass its flags and variables on to the kernel's.
unset MAKEFLAGS MFLAGS MAKELEVEL

# kbuild writes beside the sources, so it gets a copy. Their times are kept, and with them the objects.
mkdir -p "$dest"
find "$dest" -name '*.[ch]' ! -name '*.mod.c' -delete
cp -pR "$source/." "$dest"
set -- make -s -j"$(nproc)" -C "$kdir" M="$dest" "$@" modules

# A kernel of another suite comes with that suite's tools: see fetch-kernel.sh. It goes without
# sparse, which is too old for the core in the oldest suite, and which the newest headers cannot run.
linux=$(dirname "$kdir") sparse=2
if [ -d "$linux/tools/usr/bin" ]; then
	set -- "$(dirname "$0")/in-root.sh" "$linux/tools" "$linux" "$dest" -- "$@"
	sparse=0
fi
[ -n "$strict" ] || exec "$@"

if ! said=$("$@" W=1 C=$sparse CONFIG_DEBUG_INFO_BTF_MODULES= 2>&1) || [ -n "$said" ]; then
	echo "$said" >&2
	echo "build-module: errors or warnings against $kdir" >&2
	# Or the next build would not repeat the compiler's warnings.
	find "$dest" -name '*.o' -delete
	exit 1
fi
