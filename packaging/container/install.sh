#!/bin/sh
# Installs Debian's Suricata 8 and the given packages of Scap into the image.
set -eu

apt-get -q update
# The backports come from the same mirror as the base image's packages.
# shellcheck disable=SC2016 # apt expands this, not the shell
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie-backports main" \
	>/etc/apt/sources.list.d/scap-backports.list
apt-get -q update
apt-get -q install -y --no-install-recommends suricata/trixie-backports ca-certificates ethtool \
	suricata-update "$@"
apt-get clean
rm -r /var/lib/apt/lists/*

# An image whose plugin does not fit would only ever run on stock capture.
scap-plugin check

# A directory of the host hides these files, so the entry point keeps a copy to fill it from.
cp -R /etc/suricata /usr/share/streamcap/container-defaults
