# shellcheck shell=sh
# What each purpose needs. The script that sources this file defines what to do with a line:
#
#   need PACKAGE [KIND NAME...]
#
# PACKAGE is Debian's. Any one of the NAMEs shows on any system that the need is met: a program, a
# header or a Python module. The kind "absent" is for what this file has found to be missing. A line
# without a kind never stops a build.

release=$("$(dirname "$0")/debian-release.sh")
machine=$(uname -m)

# Suricata 8 needs Rust 1.75, and Debian 12's own rustc is 1.63.
needs_of_rust() {
	minor=$(rustc --version 2>/dev/null | sed -n 's/^rustc 1\.\([0-9]*\).*/\1/p')
	[ "${minor:-0}" -lt 75 ] || ! command -v cargo >/dev/null || return 0
	grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release && newer=-web || newer=
	[ "${minor:-0}" -ge 75 ] || need "rustc$newer" absent 'rustc 1.75 or later'
	need "cargo$newer" program cargo
}

needs_of_suricata() {
	need ca-certificates
	need debian-archive-keyring
	need dpkg-dev
	# With SURICATA_INCLUDE only the plugin is built, and that Suricata's headers decide the rest.
	[ -z "${SURICATA_INCLUDE:-}" ] || return 0
	needs_of_rust
	need patch program patch
	need util-linux program flock
	need llvm program llc
	need python3 program python3
	need libelf-dev header libelf.h
	need libevent-dev header event2/event.h
	need libhiredis-dev header hiredis/hiredis.h
	need libhwloc-dev header hwloc.h
	need libmaxminddb-dev header maxminddb.h
	need libnetfilter-log-dev header libnetfilter_log/libnetfilter_log.h
	need libnuma-dev header numa.h
	need libunwind-dev header libunwind.h
	need libxdp-dev header xdp/libxdp.h
	case $machine in
	x86_64 | aarch64 | ppc64le | riscv64) need libdpdk-dev header dpdk/rte_eal.h rte_eal.h ;;
	esac
}

needs_of_build() {
	need build-essential program "${CC:-cc}"
	need clang program "${CLANG:-clang}"
	need pkg-config program pkg-config
	need libbpf-dev header bpf/libbpf.h
	need libcap-ng-dev header cap-ng.h
	need libjansson-dev header jansson.h
	need liblz4-dev header lz4frame.h
	need libmagic-dev header magic.h
	need libmd-dev header sha2.h
	need libnet1-dev header libnet.h
	need libnetfilter-queue-dev header libnetfilter_queue/libnetfilter_queue.h
	need libnfnetlink-dev header libnfnetlink/libnfnetlink.h
	need libpcap-dev header pcap/pcap.h
	need libpcre2-dev header pcre2.h
	need libsqlite3-dev header sqlite3.h
	need libxxhash-dev header xxhash.h
	need libyaml-dev header yaml.h
	need zlib1g-dev header zlib.h
	[ "$machine" = x86_64 ] && scanner=libhyperscan-dev || scanner=libvectorscan-dev
	need "$scanner" header hs/hs.h
	[ "$release" = bookworm ] && llhttp=node-llhttp || llhttp=libllhttp-dev
	need "$llhttp" header llhttp.h "${LLHTTP_INCLUDE:-/usr/share/include/llhttp}/llhttp.h"
	# Debian 13 has no libdaq. Without one, the DAQ module is left out.
	[ "$release" != bookworm ] || need libdaq-dev
	# Without these, the fleet's programs are left out.
	need libnats-dev
	need libssl-dev
	needs_of_suricata
}

needs_of_replay() {
	need python3-venv module ensurepip
	need ethtool program ethtool
	need iproute2 program ip
	need tcpreplay program tcpreplay
	need util-linux program taskset
}

needs_of_test() {
	needs_of_replay
	need libcmocka-dev header cmocka.h
	need libclang-rt-dev
	need logrotate
	need openssl
	need strace
	need tcpdump
	need tshark
}

# What fetches a kernel and builds the module against it.
needs_of_kernel() {
	need kmod
	need sparse
	need xz-utils
	if [ "$release" = bookworm ]; then need libelf1; else need libelf1t64; fi
}

needs_of_guest() {
	[ "$machine" = x86_64 ] || return 0
	needs_of_kernel
	need busybox-static
	need cpio
	need mount
	need qemu-system-x86
	need systemd
	# Debian 12 has it in QEMU's own packages.
	[ "$release" = bookworm ] || need virtiofsd
}

needs_of_debug_kernel() {
	needs_of_kernel
	need bc program bc
	need bison program bison
	need flex program flex
	need libelf-dev header libelf.h
	need libssl-dev header openssl/ssl.h
}

needs_of_lint() {
	needs_of_kernel
	need python3-venv module ensurepip
	need clang-format program clang-format
	need clang-tidy program clang-tidy
	need shellcheck program shellcheck
	need libcmocka-dev header cmocka.h
	need libnids-dev header nids.h
}

needs_of_bench() {
	need libnids-dev header nids.h
	need valgrind
}

needs_of_deb() {
	need debhelper program dh
	need dh-dkms program dh_dkms
}

needs_of_root() {
	need debootstrap program debootstrap
	need git program git
	need mount program mount
}

needs_of_test_packages() {
	needs_of_root
	need lintian program lintian
	need buildah
	need jq program jq
	need podman
	need runc
}

for purpose; do
	needs=needs_of_$(echo "$purpose" | tr - _)
	command -v "$needs" >/dev/null || { echo "$(basename "$0" .sh): unknown purpose $purpose" >&2 && exit 2; }
	"$needs"
done
