#!/bin/sh
# Unpacks Debian 12's fprobe into DEST, unless it is there. Installing it would start a
# service that captures on this machine's interfaces.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"

dest=$(realpath -m "${1:?usage: fetch-fprobe.sh DEST}")
lock "$dest"
[ ! -e "$dest/fprobe" ] || exit 0

apt_begin "$dest"
apt_add_bookworm
private_apt apt-get update
apt_unpack "$dest" fprobe
ln -s usr/sbin/fprobe "$dest/fprobe"
