#!/bin/sh
# Unpacks Debian's dkms into DEST, unless it is there. Installing it would hook it into
# this machine's kernel upgrades.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"

dest=$(realpath -m "${1:?usage: fetch-dkms.sh DEST}")
lock "$dest"
[ ! -e "$dest/dkms" ] || exit 0

apt_begin "$dest"
apt_add_release "$(own_release)"
private_apt apt-get update
apt_unpack "$dest" dkms
ln -s usr/sbin/dkms "$dest/dkms"
