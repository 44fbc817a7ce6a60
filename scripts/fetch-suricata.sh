#!/bin/sh
# Unpacks Debian's Suricata 8.0.x source package into DEST.
#
# apt runs on a private state directory, so the system's sources and lists are
# left alone. It verifies the suite's signature and the checksum of each file.
set -eu

dest=${1:?usage: fetch-suricata.sh DEST}
suite=${SURICATA_SUITE:-trixie-backports}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

die() {
	echo "fetch-suricata: $*" >&2
	exit 1
}

[ -r "$keyring" ] || die "$keyring is missing; install debian-archive-keyring or set SURICATA_SRC"
# shellcheck disable=SC2016 # apt expands this, not the shell
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)}
[ -n "$mirror" ] || die "apt knows no Debian mirror; run apt-get update, or set DEBIAN_MIRROR or SURICATA_SRC"

mkdir -p "$(dirname "$dest")"
state=$(mktemp -d "$dest.apt.XXXXXX")
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/none" "$state/download"
echo "deb-src [signed-by=$keyring] $mirror $suite main" >"$state/sources.list"

private_apt() {
	apt-get -q -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
		-o Dir::State::Lists="$state/lists" -o Dir::Cache="$state/cache" \
		-o APT::Sandbox::User="$(id -un)" -o APT::Update::Error-Mode=any \
		-o APT::Get::AllowUnauthenticated=false -o Acquire::AllowInsecureRepositories=false \
		-o Acquire::Retries=3 "$@"
}

private_apt update
cd "$state/download"
private_apt source --download-only suricata
set -- suricata_*.dsc
case $1 in
suricata_8.0.*) ;;
*) die "$suite now has $1, not Suricata 8.0.x; set SURICATA_SRC or SURICATA_SUITE" ;;
esac
# Debian's patches tie the build to Debian 13's libraries; upstream's tree builds anywhere.
dpkg-source --no-check --skip-patches -x "$1" "$state/source"
rm -rf "$dest"
mv "$state/source" "$dest"
