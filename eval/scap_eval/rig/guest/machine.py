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
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ...errors import EvalError
from ..process import require_tool, wait_until
from .hub import LONGEST_BOOT, Hub

HERE = Path(__file__).parent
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


@dataclass(frozen=True)
class Host:
    """What a guest takes from the machine that it runs on."""

    root: Path  # the source tree
    visible: Sequence[Path] = ()  # more to read, where it may be on a mount of its own
    patience: float = 60  # seconds

    @property
    def modules(self) -> Path:
        return self.root / "build/kmod"

    @property
    def programs(self) -> Path:
        return self.root / "build/tests/guest"


def why_no_kernels() -> str | None:
    """The rule of CAN_BOOT in mk/kmod.mk."""
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        return "the test kernels need Debian on x86-64"
    return None if shutil.which("qemu-system-x86_64") else "QEMU is not installed"


class Machine:
    def __init__(self, host: Host, kernel: str, shared: Path, console: Path) -> None:
        self._host = host
        self.linux = (host.modules / kernel / "linux").resolve(strict=True)
        self.release = next((self.linux / "lib/modules").iterdir()).name
        self._stale_traps = host.modules / "guest" / kernel / "stale_traps.ko"
        self.shared, self.console = shared, console
        self._cleanup = ExitStack()
        with self._cleanup:
            # Not under the shared directory, whose path may be too long for a socket.
            private = tempfile.TemporaryDirectory(prefix="scap-guest-", dir="/tmp")
            self._private = Path(self._cleanup.enter_context(private))
            self.socket = self._private / "hub"
            self._boot()
            self._cleanup = self._cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def log(self) -> str:
        return self.console.read_text(errors="replace")

    def _boot(self) -> None:
        ours, theirs = socket.socketpair()
        self._cleanup.enter_context(ours)
        with theirs:
            shares = [*self._share_host(), *self._share("shared", self.shared, "none")]
            self.hub = Hub(ours, self.socket)
            self.hub.start()
            self._cleanup.callback(self.hub.join, self._host.patience)
            self._spawn([*self._qemu(theirs.fileno()), *shares], pass_fds=[theirs.fileno()])
        wait_until(
            lambda: self.hub.answered or bool(self.hub.failure), 2 * LONGEST_BOOT, "the boot"
        )
        if not self.hub.answered:
            raise EvalError(f"the guest did not boot: {self.hub.failure}\n{self.log()}")

    def _spawn(
        self, command: Sequence[object], pass_fds: Sequence[int] = ()
    ) -> subprocess.Popen[bytes]:
        tied = [require_tool("setpriv"), "--pdeathsig", "KILL", *map(str, command)]
        with self.console.open("ab") as log:
            process = subprocess.Popen(
                tied, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=pass_fds
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def _qemu(self, port: int) -> list[object]:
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
            *("-append", f"{KERNEL_ARGUMENTS} {places} scap_agent={self._host.programs}/agent"),
            *("-chardev", f"socket,id=port,fd={port}"),
            *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port"),
        ]

    def _initramfs(self) -> Path:
        tree, archive = self._private / "initramfs", self._private / "initramfs.cpio"
        (tree / "modules").mkdir(parents=True)
        shutil.copy(require_tool("busybox"), tree)
        shutil.copy(HERE / "init.sh", tree / "init")
        query = [
            require_tool("modprobe"),
            "-d",
            str(self.linux),
            "-S",
            self.release,
            "--show-depends",
        ]
        steps = subprocess.check_output([*query, "-a", *BOOT_MODULES], text=True).splitlines()
        needed = dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))
        for order, module in enumerate([*needed, str(self._stale_traps)]):
            shutil.copy(module, tree / f"modules/{order:02}.ko")
        names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
        pack = [require_tool("cpio"), "--quiet", "-o", "-H", "newc", "-O", str(archive)]
        subprocess.run(pack, input=names, text=True, cwd=tree, check=True)
        return archive

    def _share_host(self) -> list[str]:
        """Only the mounts that are needed, so none of the host's /proc, /sys or /dev."""
        wanted = ["/usr", "/etc", "/var", sys.base_prefix]
        ours = [self._host.root, self._host.modules, self.linux, HERE, *self._host.visible]
        paths = [path.resolve() for path in (*map(Path, wanted), *ours)]
        mounts = {Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()}
        needed = sorted(mount for mount in mounts if any(p.is_relative_to(mount) for p in paths))
        view = self._private / "view"
        view.mkdir()
        prefix = [require_tool("unshare"), "--mount", HERE / "share.sh", view, *needed, "--"]
        return self._share("host", view, "always", prefix)

    def _share(
        self, tag: str, source: Path, cache: str, prefix: Sequence[object] = ()
    ) -> list[str]:
        path = self._private / tag
        program = shutil.which("virtiofsd", path=VIRTIOFSD_PATH) or require_tool("virtiofsd")
        options = f"source={source},cache={cache}"
        # The guest's overlay cannot cross into a submount, and Debian 13's server announces them.
        flat = "--no-announce-submounts"
        usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
        flags = [f"--socket-path={path}", "-o", options, *([flat] if flat in usage else [])]
        server = self._spawn([*prefix, program, *flags])
        wait_until(
            lambda: path.exists() or server.poll() is not None, self._host.patience, "virtiofsd"
        )
        if server.poll() is not None:
            raise EvalError(f"virtiofsd did not start:\n{self.log()}")
        return [
            *("-chardev", f"socket,id={tag},path={path}"),
            *("-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"),
        ]
