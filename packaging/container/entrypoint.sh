#!/bin/sh
# Starts the sensor with the given options of Suricata. Any other first word is a command to run.
set -eu

die() {
	echo "entrypoint: $*" >&2
	exit 1
}

# Only what is missing is added, and a volume that is read-only must be complete.
if [ -w /etc/suricata ]; then
	cp -R --update=none /usr/share/streamcap/container-defaults/. /etc/suricata
	# The example's list would take the place of one in the user's own configuration.
	suricata --dump-config 2>/dev/null | grep -q '^scap\.' ||
		cp --update=none /usr/share/streamcap/examples/scap.yaml /etc/suricata
fi

case ${1:---scap} in
-*) ;;
*) exec "$@" ;;
esac

[ -r /etc/suricata/suricata.yaml ] ||
	die "user $(id -u) can neither read nor create /etc/suricata/suricata.yaml"
[ -w /var/log/suricata ] ||
	die "user $(id -u) cannot write to /var/log/suricata; make it the owner of that volume"
[ ! -e /etc/suricata/scap.yaml ] || set -- --include /etc/suricata/scap.yaml "$@"

# /run may be a new and empty file system. Suricata makes neither of its directories.
mkdir -p /run/suricata
[ ! -w /var/lib/suricata ] || mkdir -p /var/lib/suricata/rules /var/lib/suricata/cache/sgh

# With an interface among the options, this one changes nothing.
exec scap-plugin run --scap "$@"
