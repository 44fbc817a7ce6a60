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

own_release() {
	"$(dirname "$0")/debian-release.sh"
}

# The address that this machine's apt uses for the archive with this label, if any.
known_mirror() {
	# shellcheck disable=SC2016 # apt expands this, not the shell
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | head -n 1
}

# Sets mirror. $1 ends the error message.
find_mirror() {
	mirror=${DEBIAN_MIRROR:-$(known_mirror Debian)}
	[ -n "$mirror" ] || die "apt knows no Debian mirror; run apt-get update, or set DEBIAN_MIRROR${1:-}"
}

# Sets mirror, and state: a directory beside $1 that goes at exit. $2 ends the error messages.
apt_begin() {
	[ -r "$keyring" ] || die "$keyring is missing; install debian-archive-keyring${2:-}"
	find_mirror "${2:-}"

	mkdir -p "$(dirname "$1")"
	state=$(mktemp -d "$(realpath "$1").apt.XXXXXX")
	trap 'rm -rf "$state"' EXIT
	mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/none" "$state/download"
}

# apt_add TYPE ADDRESS SUITE
apt_add() {
	echo "$1 [signed-by=$keyring] $2 $3 main" >>"$state/sources.list"
}

# The binary packages of a release, with its security updates if this machine's apt has them.
apt_add_release() {
	apt_add deb "$mirror" "$1"
	security=$(known_mirror Debian-Security)
	[ -z "$security" ] || apt_add deb "$security" "$1-security"
}

# The suites that have kernels for this system's compiler.
apt_add_kernels() {
	apt_add_release "$(own_release)"
	apt_add deb "$mirror" "$(own_release)-backports"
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

# Forgets all other suites, but keeps their lists for a later call.
apt_use_only() {
	rm -f "$state/sources.list"
	for one; do
		apt_add deb "$mirror" "$one"
	done
	private_apt apt-get update --no-list-cleanup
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

# apt_unpack_with_dependencies DIRECTORY ARGUMENT...: the same for all that apt-get install would take.
apt_unpack_with_dependencies() (
	into=$1
	shift
	# apt would make its locks beside the status file, which is /dev/null.
	private_apt apt-get install --download-only --no-install-recommends -y -o Debug::NoLocking=true "$@"
	for package in "$state"/cache/archives/*.deb; do
		dpkg-deb -x "$package" "$into"
	done
)
