#!/bin/sh
# Lists everything that this system lacks for the purposes in needs.sh, and then fails.
set -eu
PATH=$PATH:/usr/sbin:/sbin

has_program() {
	command -v "${1%% *}" >/dev/null
}

# Without a compiler the list must still be whole, so the usual places stand in for its search.
has_header() {
	if has_program "${CC:-cc}"; then
		# shellcheck disable=SC2086 # these are lists of words
		printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
			${CC:-cc} ${CPPFLAGS:-} ${CFLAGS:-} -E -x c - >/dev/null 2>&1
	else
		for place in '' /usr/include /usr/include/*-linux-* /usr/local/include; do
			[ ! -e "$place/$1" ] || return 0
		done
		return 1
	fi
}

has_module() {
	"${PYTHON:-python3}" -c "import $1" 2>/dev/null
}

has_absent() {
	return 1
}

missing=
lacks() {
	missing="$missing$(printf '  %-48s %s' "$1" "$2")
"
}

need() {
	[ $# -gt 2 ] || return 0
	package=$1 kind=$2
	shift 2
	for name; do
		! "has_$kind" "$name" || return 0
	done
	[ "$kind" != module ] || set -- "Python's $1"
	lacks "$1" "$package"
}

# shellcheck source=scripts/needs.sh
. "$(dirname "$0")/needs.sh"

case " $* " in
*" build "*)
	[ -n "${SURICATA_SRC:-}${SURICATA_INCLUDE:-}" ] || has_program apt-get ||
		lacks "Suricata 8.0.x, which only apt can fetch" "(set SURICATA_SRC or SURICATA_INCLUDE)"
	;;
esac

if [ -n "$missing" ]; then
	printf '%-50s %s\n' "This system lacks:" "Debian's package:" >&2
	printf '%s' "$missing" | awk '!seen[$0]++' >&2
	exit 1
fi
