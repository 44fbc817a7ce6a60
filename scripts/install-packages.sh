#!/bin/sh
# Installs the Debian packages that are missing for a purpose: build, test, guest,
# debug-kernel, lint, bench, deb or test-packages.
# Elsewhere, or with SCAP_NO_INSTALL=1, it does nothing and the build says what is missing.
set -eu

build="build-essential pkg-config clang libbpf-dev libpcap-dev libdaq-dev libxxhash-dev node-llhttp
	libmd-dev libsqlite3-dev"
suricata="ca-certificates debian-archive-keyring dpkg-dev patch libhyperscan-dev libpcre2-dev
	libyaml-dev libjansson-dev libcap-ng-dev libmagic-dev liblz4-dev zlib1g-dev libnet1-dev
	libnetfilter-queue-dev libnfnetlink-dev"
test="python3-venv tcpreplay iproute2 ethtool util-linux libcmocka-dev tshark tcpdump
	libclang-rt-dev logrotate openssl strace"
guest="qemu-system-x86 busybox-static cpio kmod mount xz-utils sparse libelf1 systemd"
debug_kernel="bc bison flex libelf-dev libssl-dev kmod xz-utils"
lint="python3-venv clang-format clang-tidy shellcheck libcmocka-dev libnids-dev kmod xz-utils sparse libelf1"
bench="libnids-dev valgrind"
deb="debhelper dh-dkms"
test_packages="debootstrap git lintian mount"

if [ -n "${SCAP_NO_INSTALL:-}" ] || ! command -v dpkg-query >/dev/null; then
	exit 0
fi
[ "$(uname -m)" = x86_64 ] || suricata=$(echo "$suricata" | sed 's/libhyperscan/libvectorscan/')

# Suricata 8 needs Rust 1.75; Debian 12's own rustc is 1.63.
rust_minor=$(rustc --version 2>/dev/null | sed -n 's/^rustc 1\.\([0-9]*\).*/\1/p')
if [ -z "${SURICATA_INCLUDE:-}" ] && { [ "${rust_minor:-0}" -lt 75 ] || ! command -v cargo >/dev/null; }; then
	if grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
		suricata="$suricata rustc-web cargo-web"
	else
		suricata="$suricata rustc cargo"
	fi
fi

wanted=
for purpose; do
	case $purpose in
	build) wanted="$wanted $build $suricata" ;;
	test) wanted="$wanted $test" ;;
	guest) [ "$(uname -m)" != x86_64 ] || wanted="$wanted $guest" ;;
	debug-kernel) wanted="$wanted $debug_kernel" ;;
	lint) wanted="$wanted $lint" ;;
	bench) wanted="$wanted $bench" ;;
	deb) wanted="$wanted $deb" ;;
	test-packages) wanted="$wanted $test_packages" ;;
	*) echo "install-packages: unknown purpose $purpose" >&2 && exit 2 ;;
	esac
done

set --
for package in $wanted; do
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
		set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
	echo "install-packages: as root, run: apt-get install $*" >&2
	exit 1
fi
echo "Installing $*"
# One unreachable third-party source should not stop the rest.
as_root apt-get -qq update || true
# rustc-web would replace an older rustc, which is for the user to decide.
as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-remove \
	--no-install-recommends "$@" >/dev/null || {
	echo "install-packages: that failed; to see why, or to agree to a removal, run: apt-get install $*" >&2
	exit 1
}
