#!/bin/sh
# Unpacks Debian 12's current cloud kernel of a SERIES (6.1 or 6.12) into DEST, unless it is there.
#
# Leaves DEST/vmlinuz, DEST/build (for make -C) and DEST/lib/modules (for modprobe -d DEST).
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"
PATH=$PATH:/usr/sbin:/sbin

series=${1:?usage: fetch-kernel.sh SERIES DEST}
dest=$(realpath -m "${2:?usage: fetch-kernel.sh SERIES DEST}")
lock "$dest"
[ ! -e "$dest/vmlinuz" ] || exit 0

echo "Fetching Linux $series into $dest"
rm -rf "$dest"
apt_begin "$dest"
apt_add_kernels "$series"
private_apt apt-get update

# The kernel packages that the newest version of package $1 in this series depends on.
needs() {
	private_apt apt-cache show "$1" | sed -n 's/^Depends: //p' | grep -F "(= $series." | head -n 1 |
		tr ',' '\n' | sed -n 's/^ *\(linux-[^ ]*\).*/\1/p'
}

headers=$(needs linux-headers-cloud-amd64)
[ -n "$headers" ] || die "Debian 12 has no cloud kernel of series $series"
release=${headers#linux-headers-}
# shellcheck disable=SC2046 # one word for each package
apt_unpack "$dest" "linux-image-$release" "$headers" $(needs "$headers" | grep -v '^linux-compiler')

# The packages expect to be in /usr.
build=$dest/usr/src/$headers
sed -i "s| /usr/src/| $dest/usr/src/|" "$build/Makefile"
ln -s "$build" "$dest/build"
[ -d "$dest/lib/modules" ] || ln -s usr/lib "$dest/lib"
# Without the kernel's BTF, kbuild makes none for a module, and so needs no pahole.
rm -f "$build/vmlinux"
# Unpacked once here, rather than by an emulated processor at each boot.
find "$dest/lib/modules/" -name '*.ko.xz' -exec unxz {} +
depmod -b "$dest" "$release"
mv "$dest/boot/vmlinuz-$release" "$dest/vmlinuz"
