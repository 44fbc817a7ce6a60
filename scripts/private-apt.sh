# shellcheck shell=sh
# Sourced by the scripts that fetch from Debian.
#
# apt runs on a private state directory, so the system's sources and lists are
# left alone. It verifies each suite's signature and the checksum of each file.

keyring=/usr/share/keyrings/debian-archive-keyring.gpg

die() {
	echo "$(basename "$0" .sh): $*" >&2
	exit 1
}

# Makes a directory and keeps others out of it until exit, since checkouts share the cache.
lock() {
	mkdir -p "$1"
	exec 9>"$1.lock"
	flock 9
}

# The address that this machine's apt uses for the archive with this label, if any.
known_mirror() {
	# shellcheck disable=SC2016 # apt expands this, not the shell
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | head -n 1
}

# Sets mirror, and state: a directory beside $1 that goes at exit. $2 ends the error messages.
apt_begin() {
	[ -r "$keyring" ] || die "$keyring is missing; install debian-archive-keyring${2:-}"
	mirror=${DEBIAN_MIRROR:-$(known_mirror Debian)}
	[ -n "$mirror" ] || die "apt knows no Debian mirror; run apt-get update, or set DEBIAN_MIRROR${2:-}"

	mkdir -p "$(dirname "$1")"
	state=$(mktemp -d "$(realpath "$1").apt.XXXXXX")
	trap 'rm -rf "$state"' EXIT
	mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/none" "$state/download"
}

# apt_add TYPE ADDRESS SUITE
apt_add() {
	echo "$1 [signed-by=$keyring] $2 $3 main" >>"$state/sources.list"
}

# The binary packages of Debian 12, with its security updates if this machine's apt has them.
apt_add_bookworm() {
	apt_add deb "$mirror" bookworm
	security=$(known_mirror Debian-Security)
	[ -z "$security" ] || apt_add deb "$security" bookworm-security
}

# The suites that have this series of Linux for Debian 12.
apt_add_kernels() {
	if [ "$1" = 6.1 ]; then apt_add_bookworm; else apt_add deb "$mirror" bookworm-backports; fi
}

# private_apt apt-get|apt-cache ARGUMENT...
private_apt() {
	"$@" -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
		-o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null \
		-o Dir::Cache="$state/cache" -o Acquire::Languages=none \
		-o APT::Architecture=amd64 -o APT::Architectures=amd64 \
		-o APT::Sandbox::User="$(id -un)" -o APT::Update::Error-Mode=any \
		-o APT::Get::AllowUnauthenticated=false -o Acquire::AllowInsecureRepositories=false \
		-o Acquire::Retries=3
}

# apt_unpack DIRECTORY PACKAGE...: nothing is installed, and no package's script runs.
apt_unpack() (
	into=$(realpath -m "$1")
	shift
	cd "$state/download" || exit
	private_apt apt-get download "$@"
	for package in *.deb; do
		dpkg-deb -x "$package" "$into"
		rm "$package"
	done
)
