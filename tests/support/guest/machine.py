"""One boot of one kernel under QEMU, with two processors and no network card.

It sees the host's files read-only, and one shared directory read-write, at the same paths.
"""

import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from scap_eval.rig.process import require_tool, wait_until

from ..accounts import PATIENCE
from ..paths import PROGRAMS, ROOT, SHARED, SNORT
from .hub import LONGEST_BOOT, Hub

HERE = Path(__file__).parent
MODULES = ROOT / "build/kmod"
MEMORY = "3G"  # the module takes a quarter at most, and KASAN an eighth first
BOOT_MODULES = ("virtio_pci", "virtio_console", "virtiofs", "overlay")
VIRTIOFSD_PATH = "/usr/lib/qemu:/usr/libexec"
KERNEL_ARGUMENTS = (
    "console=ttyS0 loglevel=5 printk.devkmsg=on oops=panic panic=-1 "
    "sysctl.kernel.hung_task_timeout_secs=40 "
    # The second processor starts once stale_traps.ko is there to mend what it sets off.
    "maxcpus=1 "
    # A veth pair must lose nothing, even when its softirq is put off.
    "sysctl.net.core.netdev_max_backlog=100000 "
    # Emulation makes these slow, or makes their checks fail on a busy host.
    "mitigations=off tsc=reliable no_timer_check cryptomgr.notests clearcpuid=rep_good "
    # QEMU can reuse a program's translated code only at the same addresses.
    "norandmaps"
)


def why_no_kernels():
    """The rule of CAN_BOOT in mk/kmod.mk."""
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        return "the test kernels need Debian on x86-64"
    return None if shutil.which("qemu-system-x86_64") else "QEMU is not installed"


class Machine:
    def __init__(self, kernel, shared, console):
        self.linux = (MODULES / kernel / "linux").resolve(strict=True)
        self.release = next((self.linux / "lib/modules").iterdir()).name
        self._stale_traps = MODULES / "guest" / kernel / "stale_traps.ko"
        self.shared, self.console = shared, console
        with ExitStack() as self._cleanup:
            # Not under the shared directory, whose path may be too long for a socket.
            private = tempfile.TemporaryDirectory(prefix="scap-guest-", dir="/tmp")
            self._private = Path(self._cleanup.enter_context(private))
            self.socket = self._private / "hub"
            self._boot()
            self._cleanup = self._cleanup.pop_all()

    def close(self):
        self._cleanup.close()

    def log(self):
        return self.console.read_text(errors="replace")

    def _boot(self):
        ours, theirs = socket.socketpair()
        self._cleanup.enter_context(ours)
        with theirs:
            shares = [*self._share_host(), *self._share("shared", self.shared, "none")]
            self.hub = Hub(ours, self.socket)
            self.hub.start()
            self._cleanup.callback(self.hub.join, PATIENCE)
            self._spawn([*self._qemu(theirs.fileno()), *shares], pass_fds=[theirs.fileno()])
        wait_until(lambda: self.hub.answered or self.hub.failure, 2 * LONGEST_BOOT, "the boot")
        assert self.hub.answered, f"the guest did not boot: {self.hub.failure}\n{self.log()}"

    def _spawn(self, command, **settings):
        tied = [require_tool("setpriv"), "--pdeathsig", "KILL", *map(str, command)]
        with self.console.open("ab") as log:
            process = subprocess.Popen(
                tied, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **settings
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def _qemu(self, port):
        accelerator = os.environ.get("SCAP_QEMU_ACCEL") or "tcg"
        # Hyperscan needs SSSE3. Later models add instructions that are slow to emulate.
        # With CMPXCHG16B, QEMU 7.2 now and then corrupts the flags register under Linux 6.12.
        processor = "Nehalem,-cx16" if accelerator == "tcg" else "host"
        places = f"scap_shared={self.shared} scap_linux={self.linux}"
        return [
            *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"),
            *("-nic", "none", "-display", "none", "-serial", "stdio"),
            *("-accel", accelerator, "-cpu", processor, "-smp", "2", "-m", MEMORY),
            *("-object", f"memory-backend-memfd,id=memory,size={MEMORY},share=on"),
            *("-machine", "q35,memory-backend=memory,sata=off,smbus=off"),
            *("-kernel", self.linux / "vmlinuz", "-initrd", self._initramfs()),
            *("-append", f"{KERNEL_ARGUMENTS} {places} scap_agent={PROGRAMS}/guest/agent"),
            *("-chardev", f"socket,id=port,fd={port}"),
            *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port"),
        ]

    def _initramfs(self):
        tree, archive = self._private / "initramfs", self._private / "initramfs.cpio"
        (tree / "modules").mkdir(parents=True)
        shutil.copy(require_tool("busybox"), tree)
        shutil.copy(HERE / "init.sh", tree / "init")
        query = [require_tool("modprobe"), "-d", self.linux, "-S", self.release, "--show-depends"]
        steps = subprocess.check_output([*query, "-a", *BOOT_MODULES], text=True).splitlines()
        needed = dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))
        for order, module in enumerate([*needed, self._stale_traps]):
            shutil.copy(module, tree / f"modules/{order:02}.ko")
        names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
        pack = [require_tool("cpio"), "--quiet", "-o", "-H", "newc", "-O", archive]
        subprocess.run(pack, input=names, text=True, cwd=tree, check=True)
        return archive

    def _share_host(self):
        """Only the mounts that tests need, so none of the host's /proc, /sys or /dev."""
        wanted = ["/usr", "/etc", "/var", ROOT, MODULES, SHARED, self.linux, sys.base_prefix]
        paths = [Path(path).resolve() for path in (*wanted, SNORT or "/")]
        mounts = {Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()}
        needed = sorted(mount for mount in mounts if any(p.is_relative_to(mount) for p in paths))
        view = self._private / "view"
        view.mkdir()
        prefix = [require_tool("unshare"), "--mount", HERE / "share.sh", view, *needed, "--"]
        return self._share("host", view, "always", prefix)

    def _share(self, tag, source, cache, prefix=()):
        path = self._private / tag
        program = shutil.which("virtiofsd", path=VIRTIOFSD_PATH) or require_tool("virtiofsd")
        options = f"source={source},cache={cache},log_level=warn"
        server = self._spawn([*prefix, program, f"--socket-path={path}", "-o", options])
        wait_until(lambda: path.exists() or server.poll() is not None, PATIENCE, "virtiofsd")
        assert server.poll() is None, self.log()
        return [
            *("-chardev", f"socket,id={tag},path={path}"),
            *("-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"),
        ]
