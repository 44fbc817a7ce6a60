"""A sensor's host: a guest that runs this machine's systemd, with Scap installed under /usr."""

import shlex
import subprocess
from contextlib import ExitStack, contextmanager

from installed import succeed

from scap_eval.rig.process import require_tool, wait_until
from support.accounts import PATIENCE
from support.guest.bed import GuestBed
from support.guest.guest import Guest

# Under emulation, an engine's start takes many seconds of CPU time.
LONG_PATIENCE = 10 * PATIENCE
UNITS = "/etc/systemd/system"
ENVIRONMENT = ["env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"]
TARGETS = ("default", "sysinit", "basic", "shutdown")

# It gets a branch of the guest's cgroups, no generators, and no units but the test's.
BOOT = f"""
mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir /sys/fs/cgroup/host
echo $$ >/sys/fs/cgroup/host/cgroup.procs
umount /sys/fs/cgroup
exec unshare --pid --fork --kill-child --mount-proc --cgroup sh -ec '
    mount -t tmpfs run /run
    mount -t cgroup2 cgroup /sys/fs/cgroup
    exec env container=test SYSTEMD_UNIT_PATH={UNITS} SYSTEMD_GENERATOR_PATH=/absent \
        SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/absent /lib/systemd/systemd --log-target=console'
"""


class Link(GuestBed):
    sensor_interface = "eth0"  # the manual's


class Host:
    """All that it writes stays in the guest's memory, but for the services' output."""

    def __init__(self, guest, link, pid):
        self.guest, self.link, self._pid = guest, link, pid

    def attempt(self, script, text=""):
        enter = [require_tool("nsenter"), f"--target={self._pid}", "--all"]
        shell = [*ENVIRONMENT, "sh", "-ec", f"exec 2>&1\n{script}"]
        done = self.guest.attempt(*enter, *shell, text=text, timeout=LONG_PATIENCE)
        return done.returncode, done.stdout + done.stderr

    def run(self, script, text=""):
        status, output = self.attempt(script, text)
        assert status == 0, f"{script}\n{output}\n{self.logs()}"
        return output

    def wait_for(self, condition, what):
        """The condition is a shell command."""
        try:
            wait_until(
                lambda: self.attempt(f"{condition} || ! sleep 1")[0] == 0, LONG_PATIENCE, what
            )
        except Exception as error:
            raise AssertionError(f"{error}\n{self.logs()}") from None

    def write(self, path, text):
        self.run(f"install -D -m 644 /dev/stdin {shlex.quote(path)}", text)

    def services_log(self):
        return (self.guest.shared / "services.log").read_text(errors="replace")

    def logs(self):
        return self.guest.log()[-2000:] + self.services_log()[-3000:]


def _prepare(guest):
    root = guest.shared / "root"
    succeed("scripts/install.sh", "install", "build", root, "/usr", "/usr/lib")
    units = root / UNITS.lstrip("/")
    (units / "service.d").mkdir(parents=True)
    for name in TARGETS:
        (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    # There is no journal.
    log = guest.shared / "services.log"
    log.touch()
    (units / "service.d/log.conf").write_text(f"[Service]\nStandardOutput=append:{log}\n")
    script = f"rm -rf {UNITS} /etc/suricata /etc/snort /var/log/suricata /var/log/snort\n"
    guest.shell(f"{script}cp -R {root}/usr {root}/etc /", timeout=LONG_PATIENCE)


@contextmanager
def systemd_host(kernel, directory):
    with ExitStack() as stack:
        guest = Guest(kernel, directory, directory / "console.log")
        stack.callback(guest.close)
        _prepare(guest)
        link = stack.enter_context(Link(guest))
        command = link.wrap([*ENVIRONMENT, "sh", "-ec", BOOT])
        proxy = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        stack.callback(proxy.kill)
        parent = guest.pid_of(proxy.pid)
        children = f"/proc/{parent}/task/{parent}/children"
        found = (
            f'until read -r pid <{children}; [ -S "/proc/$pid/root/run/systemd/private" ]\n'
            f'do [ -e {children} ]; sleep 0.2; done; echo "$pid"'
        )
        yield Host(guest, link, int(guest.shell(found, timeout=LONG_PATIENCE)))
