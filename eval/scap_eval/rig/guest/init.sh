#!/busybox sh
# shellcheck shell=dash disable=SC2154 # the kernel's command line sets the variables
# The guest's start. Its root is the host's, under a layer in memory that takes all writes.
set -eu

/busybox mkdir -p /bin /host /layer /new
/busybox --install -s /bin
for module in /modules/*.ko; do
	insmod "$module"
done

mount -t virtiofs -o ro host /host
mount -t tmpfs layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new
mkdir -p "/new$scap_shared" /new/usr/lib/modules
mount -t virtiofs shared "/new$scap_shared"
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
echo 1 >/new/sys/devices/system/cpu/cpu1/online
mount -t debugfs debug /new/sys/kernel/debug
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount -t devtmpfs dev /new/dev
mount -t tmpfs run /new/run
mount -t tmpfs modules /new/usr/lib/modules
ln -s "$scap_linux/lib/modules/$(uname -r)" /new/usr/lib/modules/
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

until port=$(ls /new/dev/vport*p1 2>/dev/null); do sleep 0.05; done
exec switch_root /new "$scap_agent" "${port#/new}"
