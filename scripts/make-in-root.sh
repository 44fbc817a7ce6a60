#!/bin/sh
# Makes each TARGET in a clone of the last commit, in a fresh root of a Debian RELEASE that has
# only make and git. It needs root. The root stays if a target fails. Run from the top of the tree.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"
PATH=$PATH:/usr/sbin:/sbin

[ $# -ge 2 ] || die "usage: make-in-root.sh RELEASE TARGET..."
release=$1
shift
find_mirror ""

root=$(mktemp -d "/var/tmp/scap-$release.XXXXXX")
chmod 755 "$root"
echo "Making a root of Debian $release in $root"
unshare --mount debootstrap --variant=minbase --include=make,git "$release" "$root" "$mirror" >/dev/null ||
	die "debootstrap failed; its log is in $root/debootstrap"
git clone --quiet --no-hardlinks . "$root/srv/scap"

# A package must not start a service here.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod 755 "$root/usr/sbin/policy-rc.d"
# pip must trust a site's own certificate authority, if its index is behind one.
[ ! -d /usr/local/share/ca-certificates ] || cp -RL /usr/local/share/ca-certificates "$root/usr/local/share"

data=$(realpath -m "${SCAP_TEST_DATA:-../shared}")
[ -d "$data" ] || data=

# Of this system's environment, only the way to the mirrors goes in.
make_inside() {
	# shellcheck disable=SC2046 # one word for each variable
	"$(dirname "$0")/in-root.sh" "$root" ${data:+"$data"} -- env -i HOME=/root LANG=C.UTF-8 \
		PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin ${data:+SCAP_TEST_DATA="$data"} \
		$(env | grep -iE '^([a-z]+_proxy|pip_index_url)=') make --no-print-directory -C /srv/scap "$1"
}

failed=
for target; do
	make_inside "$target" || failed="$failed $target"
done
[ -z "$failed" ] || die "failed on $release:$failed. To look: scripts/in-root.sh $root -- bash"
rm -rf "$root"
echo "Made on $release: $*"
