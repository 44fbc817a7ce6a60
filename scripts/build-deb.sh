#!/bin/sh
# Packs what make has built into Debian packages in BUILD/deb. Run from the top of the tree.
# With --plugin, the build is for Debian's Suricata, and makes streamcap-suricata-plugin.
set -eu
umask 022

[ $# -ge 3 ] || { echo "usage: build-deb.sh BUILD VERSION MAINTAINER [--plugin]" >&2 && exit 2; }
build=$(realpath "$1") version=$2 maintainer=$3 kind=${4:-}
work=$build/deb/streamcap-$version

# The project's make must not pass its flags and variables on to debhelper's.
unset MAKEFLAGS MFLAGS MAKELEVEL

: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

# Beside the plugin go scap-plugin, and the sources from which that builds it again.
add_plugin_files() {
	from=suricata-capture-scap/scap-plugin to=$work/installed/usr/lib/scap-plugin
	mv "$work/installed/usr/lib/suricata" "$to"
	cp "$from"/*.py "$from"/*.sh "$from/suricata.conf" "$to"
	sed "s/@VERSION@/$version/" "$from/scap-plugin.8" |
		install -D -m 644 /dev/stdin "$work/installed/usr/share/man/man8/scap-plugin.8"
	mkdir "$to/src"
	cat "$build"/obj/suricata-capture-scap/*.d | tr -s ' :' '\n' | grep '^[^/].*\.[ch]$' | sort -u |
		xargs cp --parents -t "$to/src"
}

rm -rf "$build/deb"
mkdir -p "$work"
cp -R packaging/debian "$work"
scripts/install.sh install "$build" "$work/installed" /usr \
	"/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)" >/dev/null
profiles=
if [ "$kind" = --plugin ]; then
	add_plugin_files
	profiles=pkg.streamcap.plugin
fi
cd "$work"
rm installed/usr/share/streamcap/installed-files # dpkg keeps its own list
sed -i "/^Source:/a Maintainer: $maintainer" debian/control
cat >debian/changelog <<END
streamcap ($version) unstable; urgency=medium

  * Version $version of the Scap suite.

 -- $maintainer  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

# With SURICATA_INCLUDE there is only the plugin.
if [ ! -e installed/usr/bin/suricata-scap ]; then
	echo usr/lib/suricata >debian/streamcap-suricata.install
	rm installed/usr/share/man/man1/suricata*-scap.1
fi
# These are built only where there are headers for them.
for directory in daq snort_dynamicpreprocessor daq3; do
	[ ! -e "installed/usr/lib/$directory" ] || echo "usr/lib/$directory" >>debian/streamcap-snort.install
done
[ -e debian/streamcap-snort.install ] || profiles="$profiles pkg.streamcap.nosnort"
if [ ! -e installed/usr/bin/scap-agent ]; then
	profiles="$profiles pkg.streamcap.nofleet"
	rm installed/usr/share/man/man1/scap-agent.1 installed/usr/share/man/man1/scapctl-fleet.1
fi

DEB_BUILD_PROFILES=$profiles dpkg-buildpackage --build=binary --no-sign >../build.log 2>&1 || {
	tail -n 30 ../build.log >&2
	echo "build-deb: dpkg-buildpackage failed; the whole output is in $build/deb/build.log" >&2
	exit 1
}
rm -rf "$work"
ls "$build"/deb/*.deb
