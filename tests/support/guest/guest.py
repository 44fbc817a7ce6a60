"""What a test can do in a guest, beyond what the benchmarks do."""

import re
import subprocess
from pathlib import Path

from scap_eval.rig.guest import guest
from scap_eval.rig.guest.guest import MEMORY_USED
from scap_eval.rig.guest.machine import Host
from scap_eval.rig.process import require_tool, wait_until

from ..accounts import PATIENCE
from ..paths import ROOT, SHARED, SNORT

HOST = Host(ROOT, [SHARED, Path(SNORT or "/")], PATIENCE)
MODULES = HOST.modules
KMEMLEAK = "/sys/kernel/debug/kmemleak"


class Guest(guest.Guest):
    def __init__(self, kernel, shared, console):
        super().__init__(HOST, kernel, shared, console)

    def read(self, path):
        return self.run(require_tool("busybox"), "cat", path)

    def keep_in_memory(self, *programs):
        """Copies programs and their libraries to the guest, where they start a third sooner."""
        listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
        libraries = set(re.findall(r"(/\S+) \(0x", listing))
        self.run("touch", "-a", "-c", "/etc/ld.so.cache", *programs, *libraries)

    def pid_of(self, proxy_pid):
        """The guest's id for the process that a wrapped command started."""
        pids = self._machine.hub.guest_pids
        wait_until(lambda: proxy_pid in pids, PATIENCE, "the command to start")
        return pids[proxy_pid]

    def unload(self):
        self.run(require_tool("rmmod"), "streamcap")

    def memory_used(self):
        return int(self.read(MEMORY_USED))

    def expect(self, pattern):
        """Allows the lines of the kernel's log that match, until the end of this test."""
        self._expected.append(pattern)

    def check_unloading(self):
        self.check()
        self.unload()
        if self.kernel.endswith("-debug"):
            # kmemleak reports only what is five seconds old and has not changed between scans.
            scans = f"for _ in 1 2 3; do sleep 3; echo scan >{KMEMLEAK}; done; cat {KMEMLEAK}"
            leaks = self.shell(scans, timeout=5 * PATIENCE)
            assert not leaks, leaks
        self.check()
