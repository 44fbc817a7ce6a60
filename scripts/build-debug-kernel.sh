#!/bin/sh
# Builds Debian's source of a Linux SERIES in DEST, from tinyconfig and FRAGMENT.
#
# Leaves what fetch-kernel.sh leaves. A changed fragment rebuilds only what it touches.
set -eu
# shellcheck source=scripts/private-apt.sh
. "$(dirname "$0")/private-apt.sh"
PATH=$PATH:/usr/sbin:/sbin
unset MAKEFLAGS MFLAGS MAKELEVEL

usage="usage: build-debug-kernel.sh SERIES FRAGMENT DEST"
series=${1:?$usage}
fragment=$(realpath "${2:?$usage}")
dest=$(realpath -m "${3:?$usage}")
lock "$dest"
if cmp -s "$fragment" "$dest/fragment"; then
	exec touch "$dest/vmlinuz"
fi

if [ ! -d "$dest/build" ]; then
	apt_begin "$dest"
	apt_add_kernels
	private_apt apt-get update
	apt_unpack "$state/package" "linux-source-$series"
	tar -C "$state" -xf "$state/package/usr/src/linux-source-$series.tar.xz" \
		--exclude='*/drivers/gpu/drm/amd/include'
	mv "$state/linux-source-$series" "$dest/build"
fi

echo "Building Linux $series for debugging in $dest (once; about ten minutes)"
cd "$dest/build"
make -s tinyconfig >/dev/null
scripts/kconfig/merge_config.sh -m .config "$fragment" >/dev/null
make -s olddefconfig >/dev/null

# Kconfig silently drops an option whose dependencies are not met.
grep '^CONFIG_' "$fragment" | grep -vxFf .config | while IFS='=' read -r option _; do
	! grep -rqE --include='Kconfig*' "^(menu)?config ${option#CONFIG_}\$" . ||
		die "$option did not take effect"
done

make -s -j"$(nproc)" bzImage modules
rm -rf "${dest:?}/lib"
make -s INSTALL_MOD_PATH="$dest" modules_install
cp arch/x86/boot/bzImage "$dest/vmlinuz"
cp "$fragment" "$dest/fragment"
