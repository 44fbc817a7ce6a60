#!/bin/sh
# Copies what make has built to PREFIX, or removes it again. Run from the top of the tree.
#
# It builds nothing, because under sudo that would use root's cache and leave root's files in the
# tree. What it installs is listed in a manifest, so removal needs no build and suits any version.
set -eu
umask 022

[ $# = 5 ] || { echo "usage: install.sh install|uninstall BUILD DESTDIR PREFIX LIBDIR" >&2 && exit 2; }
action=$1 build=$2 destdir=$3 prefix=${4%/} libdir=${5%/}
stage=$build/stage
share=$prefix/share/streamcap
manifest=$destdir$share/installed-files

die() {
	echo "make $action: $*" >&2
	exit 1
}

record() {
	printf '%s\n' "$1" >>"$manifest"
}

# Those that it has to make go into the manifest with a closing slash.
make_directory() {
	[ ! -d "$destdir$1/" ] || return 0
	make_directory "${1%/*}"
	mkdir "$destdir$1"
	printf '%s/\n' "$1"
}

# Makes way for a file, and lists it first, so that an install that fails can be removed too.
claim() {
	make_directory "${1%/*}" >>"$manifest"
	record "$1"
	rm -f "$destdir$1"
}

# put MODE SOURCE TARGET
put() {
	claim "$3"
	install -m "$1" "$2" "$destdir$3"
}

# put_edited SOURCE TARGET SED-ARGUMENT...
put_edited() (
	source=$1 target=$2
	shift 2
	claim "$target"
	sed "$@" "$source" >"$destdir$target"
)

# put_tree SOURCE TARGET [SED-SCRIPT]
put_tree() {
	(cd "$1" && find . -type f) | sort | while IFS= read -r file; do
		put_edited "$1/$file" "$2/${file#./}" -e "${3:-}"
	done
}

as_replacement() {
	printf '%s\n' "$1" | sed 's/[\\&|]/\\&/g'
}

as_pkg_config() {
	as_replacement "$(printf '%s\n' "$1" | sed 's/ /\\ /g')"
}

install_library() {
	soname=$(readlink "$stage/lib/libstreamcap.so")
	put 644 "$stage/lib/$soname" "$libdir/$soname"
	claim "$libdir/libstreamcap.so"
	ln -s "$soname" "$destdir$libdir/libstreamcap.so"
	put_tree "$stage/include" "$prefix/include"
	# The loader searches /usr by itself.
	[ "$prefix" = /usr ] && rpath='s| -Wl,-rpath,[^ ]*||' || rpath=
	put_edited "$stage/lib/pkgconfig/streamcap.pc" "$libdir/pkgconfig/streamcap.pc" -e "$rpath" \
		-e "s|^prefix=.*|prefix=$(as_pkg_config "$prefix")|" \
		-e "s|^libdir=.*|libdir=$(as_pkg_config "$libdir")|"
}

install_programs() {
	for program in "$stage"/bin/scap*; do
		put 755 "$program" "$prefix/bin/${program##*/}"
	done
	put 644 "$stage/lib/libstreamcap-pcap.so" "$prefix/lib/streamcap/libstreamcap-pcap.so"
	for plugin in "$stage"/lib/daq/daq_scap.so "$stage"/lib/daq3/daq_scap.so \
		"$stage"/lib/suricata/scap.so "$stage"/lib/snort_dynamicpreprocessor/libsf_spd_preproc.so; do
		[ ! -e "$plugin" ] || put 644 "$plugin" "$prefix${plugin#"$stage"}"
	done
}

install_suricata() {
	# The plain names belong to the user's own Suricata.
	for program in suricata suricatasc suricatactl; do
		put 755 "$1/$program" "$prefix/bin/$program-scap"
	done
	for file in "$1"/*.bpf; do
		put 644 "$file" "$prefix/lib/suricata-scap/ebpf/${file##*/}"
	done
	for file in "$1"/*.config; do
		put 644 "$file" "$share/suricata/${file##*/}"
	done
	put_edited "$1/suricata.yaml" "$share/suricata/suricata.yaml" \
		-e 's|^# threshold-file|threshold-file|' \
		-e "s|/etc/suricata/\([a-z]*\.config\)|$(as_replacement "$share")/suricata/\1|"
}

install_data() {
	# Examples and man pages are written for /usr.
	paths="s,/usr/\(bin/suricata-scap\|bin/scapctl\|bin/scap-agent\|lib/\|share/streamcap\|share/doc/streamcap\|src/streamcap\),"
	paths="$paths$(as_replacement "$prefix" | sed 's/,/\\,/g; s/\\|/|/g')/\1,g"
	put_tree "$stage/share/man" "$prefix/share/man" "$paths"
	put_tree examples "$share/examples" "$paths"
	put_tree rules "$share/rules"
	put_tree "$stage/src" "$prefix/src"
	put_tree docs "$prefix/share/doc/streamcap/docs"
	put 644 README.md "$prefix/share/doc/streamcap/README.md"
}

uninstall() {
	listed=$(tac "$manifest")
	rm "$manifest"
	printf '%s\n' "$listed" | while IFS= read -r path; do
		case $path in
		*/) [ ! -d "$destdir$path" ] || rmdir --ignore-fail-on-non-empty "$destdir$path" ;;
		?*) rm -f "$destdir$path" ;;
		esac
	done
}

for directory in "$4" "$5"; do
	case $directory in
	/*) ;;
	*) die "PREFIX and LIBDIR must be absolute paths, and '$directory' is not" ;;
	esac
done

existing=$destdir$share
while [ ! -e "$existing" ]; do existing=$(dirname "$existing"); done

if [ "$action" = uninstall ]; then
	[ -e "$manifest" ] || die "nothing is installed in $destdir$4; give the PREFIX of the install"
	[ -w "$existing" ] || die "cannot write to $existing; use sudo"
	uninstall
	echo "Removed from $destdir$4"
	exit
fi

[ -e "$build/complete" ] || die "nothing is built yet; run make first"
[ -w "$existing" ] || die "cannot write to $existing; use sudo, or another PREFIX"
[ ! -e "$manifest" ] || uninstall
mkdir -p "$destdir/"
made=$(make_directory "$share")
record "$made"
install_library
install_programs
[ ! -e "$build/system-suricata" ] || install_suricata "$build/system-suricata"
install_data
echo "Installed in $destdir$4"
