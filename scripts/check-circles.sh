#!/bin/sh
# Fails if object files use each other's symbols in a circle, or if their folders do.
#
# usage: check-circles.sh OBJECT...
set -eu

uses=$(nm --print-file-name --portability --extern-only "$@" | awk '
	{ sub(/:$/, "", $1) }
	$3 == "U" { user[++count] = $1; used[count] = $2; next }
	{ owner[$2] = $1 }
	END { for (i = 1; i <= count; i++) if (used[i] in owner) print user[i], owner[used[i]] }')

# tsort names the members of each circle that it finds.
echo "$uses" | tsort >/dev/null
echo "$uses" | sed 's,/[^/ ]*\( \|$\),\1,g' | tsort >/dev/null
