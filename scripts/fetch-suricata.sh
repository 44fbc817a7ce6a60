#!/bin/sh
# Unpacks Debian's Suricata 8.0.x source package into DEST. With --packed, DEST gets its files as they are.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"

dest=${1:?usage: fetch-suricata.sh DEST [--packed]}
form=${2:-}
suite=${SURICATA_SUITE:-trixie-backports}

dest=$(realpath -m "$dest")
apt_begin "$dest" " or set SURICATA_SRC"
apt_add deb-src "$mirror" "$suite"
private_apt apt-get update
cd "$state/download"
private_apt apt-get source --download-only suricata
set -- suricata_*.dsc
case $1 in
suricata_8.0.*) ;;
*) die "$suite now has $1, not Suricata 8.0.x; set SURICATA_SRC or SURICATA_SUITE" ;;
esac
if [ "$form" = --packed ]; then
	mv "$state/download" "$state/source"
else
	# Debian's patches tie the build to Debian 13's libraries; upstream's tree builds anywhere.
	dpkg-source --no-check --skip-patches -x "$1" "$state/source"
fi
rm -rf "$dest"
mv "$state/source" "$dest"
