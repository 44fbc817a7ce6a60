#!/bin/sh
# Makes DEST/suricata: the patched engine in CACHE, with /etc and /var as its built-in paths in
# place of the cache's. Beside it go its tools, eBPF programs and stock configuration files.
#
# Only the few objects that hold such a path are compiled again, in a copy of the tree.
set -eu

cache=$(realpath "${1:?usage: relink-suricata.sh CACHE DEST}")
dest=$(realpath -m "${2:?usage: relink-suricata.sh CACHE DEST}")
prefix=$cache/install
made=$cache/suricata-system

die() {
	echo "relink-suricata: $*" >&2
	exit 1
}

with_system_paths() {
	sed -e "s|$prefix/etc|/etc|g" -e "s|$prefix/var|/var|g" -e "s|$prefix|/usr|g" "$@"
}

# Checkouts share the cache.
exec 9>"$cache/lock"
flock 9

if [ -z "$(find "$made" -newer "$cache/suricata-patched" 2>/dev/null)" ]; then
	copy=$(mktemp -d "$cache/relink.XXXXXX")
	trap 'rm -rf "$copy"' EXIT
	ln -s "$cache"/source/* "$copy"
	rm "$copy/src"
	cp -a "$cache/source/src" "$copy"
	cd "$copy/src"
	for header in autoconf.h build-info.h; do
		with_system_paths -i "$header"
		touch -r "$cache/source/src/$header" "$header"
	done
	grep -rlFZ --include='*.o' "$prefix" . | xargs -0 rm
	make -j"$(nproc)" suricata >"$cache/relink.log" 2>&1 || die "see $cache/relink.log"
	! grep -qF "$prefix" suricata || die "the engine still names $prefix"
	mv suricata "$made"
fi

install -D "$made" "$dest/suricata"
# They have no debug information, so their symbols would make a debugging package of no use.
install -s "$cache/suricatasc-system" "$dest/suricatasc"
install -s "$prefix/bin/suricatactl" "$dest"
install -m 644 "$prefix"/etc/suricata/*.config "$cache"/source/ebpf/*.bpf "$dest"
with_system_paths "$prefix/etc/suricata/suricata.yaml" >"$dest/suricata.yaml"
