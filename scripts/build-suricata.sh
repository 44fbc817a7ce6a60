#!/bin/sh
# Builds Suricata 8 under CACHE, from SURICATA_SRC or from Debian's source package.
#
# Leaves CACHE/install (the unpatched engine, its tools, headers and configuration) and
# CACHE/suricata-patched (the same build with PATCH applied). A changed patch
# costs one compile and one link. Other arguments for configure need another CACHE.
set -eu

[ $# -ge 2 ] || { echo "usage: build-suricata.sh CACHE PATCH [CONFIGURE-ARGUMENT...]" >&2 && exit 2; }
cache=$1
patch_file=$(realpath "$2")
shift 2
here=$(dirname "$(realpath "$0")")
mkdir -p "$cache"
cache=$(realpath "$cache")
log=$cache/build.log

# Checkouts share the cache.
exec 9>"$cache/lock"
flock 9

logged() {
	"$@" >>"$log" 2>&1 && return
	tail -n 30 "$log" | cut -c 1-300 >&2
	echo "build-suricata: '$*' failed; the whole output is in $log" >&2
	exit 1
}

# Debug information doubles the time that the Rust half takes.
export CARGO_PROFILE_RELEASE_DEBUG=false

if [ ! -e "$cache/built" ]; then
	rm -f "$cache/applied.patch"
	: >"$log"
	if [ -n "${SURICATA_SRC:-}" ]; then
		grep -qs '^ *AC_INIT(\[suricata\],\[8\.0\.' "$SURICATA_SRC/configure.ac" || {
			echo "build-suricata: SURICATA_SRC=$SURICATA_SRC is not a Suricata 8.0.x source tree" >&2
			exit 1
		}
		rm -rf "$cache/source"
		cp -a "$SURICATA_SRC" "$cache/source"
	else
		logged "$here/fetch-suricata.sh" "$cache/source"
	fi
	echo "Building Suricata in $cache (once; about five minutes)"
	cd "$cache/source"
	[ -x configure ] || logged ./autogen.sh
	logged ./configure --prefix="$cache/install" "$@"
	logged make -j"$(nproc)"
	logged make install install-conf
	logged make install-headers
	# The directory of the command socket is compiled into suricatasc. This one suits an install.
	logged make -C rust e_localstatedir=/var/run/suricata
	cp rust/target/release/suricatasc "$cache/suricatasc-system"
	cp src/suricata.c "$cache/suricata.c.orig"
	touch "$cache/built"
fi

if ! cmp -s "$patch_file" "$cache/applied.patch"; then
	cd "$cache/source"
	cp "$cache/suricata.c.orig" src/suricata.c
	logged patch -p1 --no-backup-if-mismatch -i "$patch_file"
	logged make -C src suricata
	cp src/suricata "$cache/suricata-patched"
	cp "$patch_file" "$cache/applied.patch"
fi
