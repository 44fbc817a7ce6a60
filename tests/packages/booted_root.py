"""Runs the systemd of a Debian root, in namespaces, on a test bed's network."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from debian_root import CLEAN_ENVIRONMENT, Root, proxies
from installed import attempt, succeed

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE

UNITS = "etc/systemd/system"
TARGETS = ("default", "sysinit", "basic", "shutdown", "network-online")
# The root's other units would set up the machine, so systemd is shown only these.
SHOWN = ("systemd-journald.service", "systemd-journald.socket", "suricata.service")

# $0 is the root and $1 the name of its cgroup. The kernel's settings are read-only in it.
# Unless /dev is a mount point, systemd mounts this machine's devices there.
BOOT = f"""
mount -t cgroup2 cgroup "$0/mnt"
mkdir "$0/mnt/$1"
echo $$ >"$0/mnt/$1/cgroup.procs"
umount "$0/mnt"
exec unshare --pid --fork --kill-child --cgroup --uts --ipc sh -ec '
    mount --bind "$0" "$0"
    cd "$0"
    mount --bind dev dev
    mount -t proc proc proc
    mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup sys/fs/cgroup
    mount -t tmpfs -o mode=755 run run
    pivot_root . mnt
    umount --lazy mnt
    exec env -i container=test SYSTEMD_UNIT_PATH=/{UNITS} SYSTEMD_GENERATOR_PATH=/absent \
        /usr/lib/systemd/systemd --log-target=journal' "$0"
"""
REMOVE_CGROUP = 'mount -t cgroup2 cgroup "$0/mnt"; find "$0/mnt/$1" -depth -type d -delete'


class BootedRoot(Root):
    """Its services have the bed's network. Commands have this machine's, for the sake of apt."""

    def __init__(self, path, pid):
        super().__init__(path)
        self._pid = pid

    def command(self, *words, directory="/", network=False):
        enter = ["nsenter", f"--target={self._pid}", "--mount", "--pid", "--uts", "--ipc"]
        enter += ["--net"] * network
        return [*enter, *CLEAN_ENVIRONMENT, *proxies(), "env", f"--chdir={directory}", *words]


@contextmanager
def booted(root, bed):
    succeed("rm", "-r", root.path / UNITS)
    for name in TARGETS:
        root.write(f"{UNITS}/{name}.target", "[Unit]\nDefaultDependencies=no\n")
    for name in SHOWN:
        (root.path / UNITS / name).symlink_to(f"/usr/lib/systemd/system/{name}")
    # Nothing needs the console, which is this machine's.
    (root.path / "dev/console").unlink(missing_ok=True)
    root.write("dev/console", "")
    place = [str(root.path), bed.namespace]
    command = bed.wrap(["unshare", "--mount", "sh", "-ec", BOOT, *place])
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as parent:
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")

        def is_up():
            assert parent.poll() is None
            pid = children.read_text().strip()
            return pid and Path(f"/proc/{pid}/root/run/systemd/private").exists()

        def cgroup_is_removed():
            return attempt("unshare", "--mount", "sh", "-ec", REMOVE_CGROUP, *place).returncode == 0

        try:
            wait_until(is_up, PATIENCE, "systemd to start")
            system = BootedRoot(root.path, int(children.read_text()))
            assert "kmsg" not in system.run("ls", "/dev")
            system.run("systemctl", "start", "systemd-journald")
            yield system
        finally:
            parent.kill()
            parent.wait()
            wait_until(cgroup_is_removed, PATIENCE, "the root's processes to end")
