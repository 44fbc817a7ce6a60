"""What a test can do in a guest, and what must hold after each test."""

import re
import shlex
import subprocess
from itertools import count

from scap_eval.rig.process import require_tool, wait_until

from ..accounts import PATIENCE
from ..paths import PROGRAMS
from .machine import MODULES, Machine

MEMORY_USED = "/sys/module/streamcap/parameters/memory_used"
KMEMLEAK = "/sys/kernel/debug/kmemleak"
TROUBLE = re.compile(
    r"\bBUG\b|WARNING|Oops|Kernel panic|Call Trace|general protection fault|KASAN:|UBSAN:|ODEBUG:"
    r"|INFO: (task|rcu|trying|possible)|detected .*stall|suspected memory leak|kmemleak: .*disabled"
    r"|unregister_netdevice: waiting|leaked reference|Out of memory|allocation failure"
)


class Guest:
    """A booted kernel with the module loaded."""

    def __init__(self, kernel, shared, console):
        self.kernel = kernel
        self.module = MODULES / kernel / "streamcap.ko"
        self.shared = shared
        self._machine = Machine(kernel, shared, console)
        self._checked = 0
        self._marks = count()
        self._expected = []

    def close(self):
        self._machine.close()

    def is_running(self):
        return not self._machine.hub.failure

    def wrap(self, command):
        """The host's command line for a command in the guest. SIGSTOP is not passed on."""
        return [str(word) for word in (PROGRAMS / "guest/proxy", self._machine.socket, *command)]

    def attempt(self, *command, text="", timeout=PATIENCE):
        return subprocess.run(
            self.wrap(command), input=text, capture_output=True, text=True, timeout=timeout
        )

    def run(self, *command, **settings):
        """Runs a command that must succeed, and returns its output."""
        done = self.attempt(*command, **settings)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def shell(self, script, **settings):
        """Busybox's shell has the common tools built in, so it is the quickest to start."""
        return self.run(require_tool("busybox"), "sh", "-ec", script, **settings)

    def read(self, path):
        return self.run(require_tool("busybox"), "cat", path)

    def write(self, path, value):
        self.shell(f"echo {shlex.quote(str(value))} >{shlex.quote(str(path))}")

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

    def load(self, *parameters):
        self.run(require_tool("insmod"), self.module, *parameters)

    def unload(self):
        self.run(require_tool("rmmod"), "streamcap")

    def memory_used(self):
        return int(self.read(MEMORY_USED))

    def expect(self, pattern):
        """Allows the lines of the kernel's log that match, until the end of this test."""
        self._expected.append(pattern)

    def log(self):
        """The kernel's warnings, and worse, since the last check."""
        return self._machine.log()[self._checked :]

    def check(self):
        """The guest answers, the module is loaded and holds nothing, and the log is clean."""
        mark = f"check {next(self._marks)} done"
        script = (
            f"[ -e {MEMORY_USED} ] || insmod {shlex.quote(str(self.module))}\n"
            f'while read -r used <{MEMORY_USED}; [ "$used" != 0 ] && [ $((i += 1)) -lt 200 ]\n'
            f'do sleep 0.1; done; echo "$used"; echo "<4>{mark}" >/dev/kmsg'
        )
        try:
            used = int(self.shell(script))
            wait_until(lambda: mark in self.log(), PATIENCE, "the kernel's log")
        except Exception as error:
            failure = self._machine.hub.failure or error
            raise AssertionError(f"the guest failed: {failure}\n{self.log()}") from None
        self._check_log()
        assert used == 0, f"the module still holds {used} bytes"

    def _check_log(self):
        log, expected = self.log(), self._expected
        self._checked += len(log)
        self._expected = []
        troubles = [line for line in log.splitlines() if TROUBLE.search(line)]
        unexpected = [line for line in troubles if not any(re.search(p, line) for p in expected)]
        assert not unexpected, f"the kernel reported trouble:\n{log}"

    def check_unloading(self):
        self.check()
        self.unload()
        if self.kernel.endswith("-debug"):
            # kmemleak reports only what is five seconds old and has not changed between scans.
            scans = f"for _ in 1 2 3; do sleep 3; echo scan >{KMEMLEAK}; done; cat {KMEMLEAK}"
            leaks = self.shell(scans, timeout=5 * PATIENCE)
            assert not leaks, leaks
        self.check()
