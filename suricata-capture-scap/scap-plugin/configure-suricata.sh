#!/bin/sh
# Configures a Debian source package of Suricata as Debian's own build does, and leaves the headers
# in DEST. Nothing of Suricata is compiled. Further arguments are for apt-get.
set -eu

[ $# -ge 2 ] || { echo "usage: configure-suricata.sh DSC DEST [APT-ARGUMENT...]" >&2 && exit 2; }
dsc=$(realpath "$1") dest=$(realpath -m "$2")
shift 2
work=$(mktemp -d "$dest.XXXXXX")
trap 'rm -rf "$work"' EXIT

logged() {
	"$@" >>"$work/log" 2>&1 && return
	tail -n 30 "$work/log" | cut -c 1-300 >&2
	echo "configure-suricata: '$*' failed" >&2
	exit 1
}

# What configure finds decides the layout of Suricata's structures, so it must find what it did at
# Debian. The packages are marked for "apt-get autoremove".
if [ -z "${SCAP_NO_INSTALL:-}" ]; then
	[ "$(id -u)" = 0 ] && as_root= || as_root=sudo
	$as_root apt-get -q build-dep --no-remove --no-install-recommends \
		-o APT::Get::Build-Dep-Automatic=true "$@" "$dsc"
fi

echo "Configuring Suricata's source"
logged dpkg-source --no-check --no-copy -x "$dsc" "$work/source"
cd "$work/source"
[ -z "${SCAP_NO_INSTALL:-}" ] || dpkg-checkbuilddeps
# The caller's compiler flags and Rust are not Debian's. Its rules add unit tests under CI.
for step in dh_update_autotools_config dh_autoreconf "debian/rules override_dh_auto_configure"; do
	# shellcheck disable=SC2086 # the last step has an argument
	logged env -i PATH=/usr/sbin:/usr/bin HOME="$work" CI=false $step
done

mkdir "$work/headers"
(cd src && find . -name '*.h' -exec cp --parents -t "$work/headers" {} +)
cp -R rust/dist/. "$work/headers"
rm -rf "$dest"
mv "$work/headers" "$dest"
