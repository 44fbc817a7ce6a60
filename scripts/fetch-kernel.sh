#!/bin/sh
# Unpacks one of Debian's cloud kernels into DEST, unless it is there. NAME is a series, such as
# 6.12, of this system's release, or the "oldest" or "newest" in any suite of the mirror.
#
# Leaves DEST/vmlinuz, DEST/build (for make -C) and DEST/lib/modules (for modprobe -d DEST). For
# the oldest and the newest, DEST/tools is a root with the compiler and the DKMS of their suite.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"
PATH=$PATH:/usr/sbin:/sbin

name=${1:?usage: fetch-kernel.sh NAME DEST}
dest=$(realpath -m "${2:?usage: fetch-kernel.sh NAME DEST}")
current=linux-headers-cloud-amd64
lock "$dest"

# Sets suite and version to those of the kernel that compares as $1 (lt or gt) with all others.
find_extreme() {
	version=
	for each in oldoldstable oldstable oldstable-backports stable stable-backports testing unstable experimental; do
		apt_use_only "$each" 2>/dev/null || { echo "$mirror does not serve $each" && continue; }
		for offered in $(private_apt apt-cache madison $current | cut -d '|' -f 2); do
			if [ -z "$version" ] || dpkg --compare-versions "$offered" "$1" "$version"; then
				suite=$each version=$offered
			fi
		done
	done
	[ -n "$version" ] || die "$mirror has no cloud kernel"
}

# Backports and experimental hold only what differs from the suite that they build on.
use_suite() {
	case $1 in
	experimental) apt_use_only unstable "$1" ;;
	*-backports) apt_use_only "${1%-backports}" "$1" ;;
	*) apt_use_only "$1" ;;
	esac
}

# The kernel packages that the newest matching version of package $1 depends on.
needs() {
	private_apt apt-cache show "$1" | sed -n 's/^Depends: //p' | grep -F "(= $version" | head -n 1 |
		tr ',' '\n' | sed -n 's/^ *\(linux-[^ ]*\).*/\1/p' | grep -v '^linux-compiler'
}

unpack_tools() {
	apt_unpack_with_dependencies "$dest/tools" --target-release "$suite" \
		'?essential' mawk make mount dkms "$headers"
	# A package's script would have made this link.
	ln -s mawk "$dest/tools/usr/bin/awk"
}

suite=
case $name in
oldest | newest)
	apt_begin "$dest"
	if [ "$name" = oldest ]; then find_extreme lt; else find_extreme gt; fi
	echo "The $name kernel is Linux $version, in $suite"
	[ ! -e "$dest/vmlinuz" ] || [ "$(cat "$dest/version")" != "$version" ] || exit 0
	use_suite "$suite"
	;;
*)
	[ ! -e "$dest/vmlinuz" ] || exit 0
	version=$name.
	apt_begin "$dest"
	apt_add_kernels
	private_apt apt-get update
	;;
esac

echo "Fetching Linux $name into $dest"
rm -rf "$dest"
headers=$(needs $current | grep '^linux-headers-') ||
	die "Debian $(own_release) has no cloud kernel of series $name"
release=${headers#linux-headers-}
# shellcheck disable=SC2046 # one word for each package
apt_unpack "$dest" "linux-image-$release" "$headers" $(needs "linux-image-$release") $(needs "$headers")
[ -z "$suite" ] || unpack_tools

# The packages expect to be in /usr.
build=$dest/usr/src/$headers
sed -i "s|\([ =]\)/usr/src/|\1$dest/usr/src/|" "$build/Makefile"
ln -s "$build" "$dest/build"
[ -d "$dest/lib/modules" ] || ln -s usr/lib "$dest/lib"
# Without the kernel's BTF, kbuild makes none for a module, and so needs no pahole.
rm -f "$build/vmlinux"
# Unpacked once here, rather than by an emulated processor at each boot.
find "$dest/lib/modules/" -name '*.ko.xz' -exec unxz {} +
depmod -b "$dest" "$release"
echo "$version" >"$dest/version"
image=$dest/boot/vmlinuz-$release
[ -e "$image" ] || image=$dest/lib/modules/$release/vmlinuz
# A copy has today's date, so make builds again what was built against the kernel before it.
cp "$image" "$dest/vmlinuz"
