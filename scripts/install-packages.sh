#!/bin/sh
# Installs the Debian packages that are missing for the purposes in needs.sh.
# Without apt, or with SCAP_NO_INSTALL=1, it only says what is missing, and fails if anything is.
set -eu

if [ -n "${SCAP_NO_INSTALL:-}" ] || ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
	exec "$(dirname "$0")/check-needs.sh" "$@"
fi

missing=
need() {
	case "$missing " in *" $1 "*) return ;; esac
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ] || missing="$missing $1"
}

# shellcheck source=scripts/needs.sh
. "$(dirname "$0")/needs.sh"

# shellcheck disable=SC2086 # one word for each package
set -- $missing
[ $# -gt 0 ] || exit 0

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
	echo "install-packages: as root, run: apt-get install $*" >&2
	exit 1
fi
echo "Installing $* (to decline, set SCAP_NO_INSTALL=1)"
# One unreachable third-party source should not stop the rest.
as_root apt-get -qq update || true
# rustc-web would replace an older rustc, which is for the user to decide.
as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-remove \
	--no-install-recommends "$@" >/dev/null || {
	echo "install-packages: that failed; to see why, or to agree to a removal, run: apt-get install $*" >&2
	exit 1
}
