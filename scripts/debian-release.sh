#!/bin/sh
# Prints the release of Debian whose package names and binaries suit this system best.
case $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release 2>/dev/null) in
trixie | forky) echo trixie ;;
*) echo bookworm ;;
esac
