#!/bin/sh
# Unpacks a package of Debian into DEST and links one of its files there, unless that is
# done. Installing the package would start its service on this machine.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"

[ $# -ge 3 ] || die "usage: fetch-program.sh DEST PACKAGE PATH_IN_PACKAGE [RELEASE]"
dest=$(realpath -m "$1")
link=$dest/$(basename "$3")
lock "$dest"
[ ! -e "$link" ] || exit 0

apt_begin "$dest"
apt_add_release "${4:-$(own_release)}"
private_apt apt-get update
apt_unpack "$dest" "$2"
[ -e "$dest/$3" ] || die "the package $2 has no $3"
ln -s "$3" "$link"
