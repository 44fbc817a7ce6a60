#!/bin/sh
# Packs what make has built into Debian packages in BUILD/deb. Run from the top of the tree.
set -eu
umask 022

[ $# = 3 ] || { echo "usage: build-deb.sh BUILD VERSION MAINTAINER" >&2 && exit 2; }
build=$(realpath "$1") version=$2 maintainer=$3
work=$build/deb/streamcap-$version

# The project's make must not pass its flags and variables on to debhelper's.
unset MAKEFLAGS MFLAGS MAKELEVEL

: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

rm -rf "$build/deb"
mkdir -p "$work"
cp -R packaging/debian "$work"
scripts/install.sh install "$build" "$work/installed" /usr \
	"/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)" >/dev/null
cd "$work"
rm installed/usr/share/streamcap/installed-files # dpkg keeps its own list
sed -i "/^Source:/a Maintainer: $maintainer" debian/control
cat >debian/changelog <<END
streamcap ($version) unstable; urgency=medium

  * Version $version of the Scap suite.

 -- $maintainer  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

# With SURICATA_INCLUDE there is only the plugin.
[ -e installed/usr/bin/suricata-scap ] ||
	sed -i '/bin\/\|lib\/suricata-scap\|share\/streamcap/d' debian/streamcap-suricata.install
# These are built only where the user's Snort has lent its headers.
for directory in snort_dynamicpreprocessor daq3 snort3; do
	[ ! -e "installed/usr/lib/$directory" ] || echo "usr/lib/$directory" >>debian/streamcap-snort.install
done

dpkg-buildpackage --build=binary --no-sign >../build.log 2>&1 || {
	tail -n 30 ../build.log >&2
	echo "build-deb: dpkg-buildpackage failed; the whole output is in $build/deb/build.log" >&2
	exit 1
}
rm -rf "$work"
ls "$build"/deb/*.deb
