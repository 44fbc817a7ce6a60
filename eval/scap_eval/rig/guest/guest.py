"""Runs commands in a guest, and checks what must hold of its kernel afterwards."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from ...errors import EvalError
from ..process import require_tool, wait_until
from .machine import Host, Machine

MEMORY_USED = "/sys/module/streamcap/parameters/memory_used"
TROUBLE = re.compile(
    r"\bBUG\b|WARNING|Oops|Kernel panic|Call Trace|general protection fault|KASAN:|UBSAN:|ODEBUG:"
    r"|INFO: (task|rcu|trying|possible)|detected .*stall|suspected memory leak|kmemleak: .*disabled"
    r"|unregister_netdevice: waiting|leaked reference|Out of memory|allocation failure"
)


class Guest:
    """A booted kernel with the module loaded."""

    def __init__(self, host: Host, kernel: str, shared: Path, console: Path) -> None:
        self._host = host
        self.kernel = kernel
        self.module = host.modules / kernel / "streamcap.ko"
        self.shared = shared
        self._machine = Machine(host, kernel, shared, console)
        self._checked = 0
        self._marks = count()
        self._expected: list[str] = []  # patterns of trouble that the next check allows

    def close(self) -> None:
        self._machine.close()

    def is_running(self) -> bool:
        return not self._machine.hub.failure

    def wrap(self, command: Sequence[object]) -> list[str]:
        """The host's command line for a command in the guest. SIGSTOP is not passed on."""
        return [
            str(word) for word in (self._host.programs / "proxy", self._machine.socket, *command)
        ]

    def attempt(
        self, *command: object, text: str = "", timeout: float | None = None
    ) -> subprocess.CompletedProcess[str]:
        timeout = timeout or self._host.patience
        return subprocess.run(
            self.wrap(command), input=text, capture_output=True, text=True, timeout=timeout
        )

    def run(self, *command: object, text: str = "", timeout: float | None = None) -> str:
        """Runs a command that must succeed, and returns its output."""
        done = self.attempt(*command, text=text, timeout=timeout)
        if done.returncode != 0:
            raise EvalError(f"{command}: {done.stdout}{done.stderr}")
        return done.stdout

    def shell(self, script: str, text: str = "", timeout: float | None = None) -> str:
        """Busybox's shell has the common tools built in, so it is the quickest to start."""
        return self.run(require_tool("busybox"), "sh", "-ec", script, text=text, timeout=timeout)

    def write(self, path: object, value: object) -> None:
        self.shell(f"echo {shlex.quote(str(value))} >{shlex.quote(str(path))}")

    def load(self, *parameters: str) -> None:
        self.run(require_tool("insmod"), self.module, *parameters)

    def log(self) -> str:
        """The kernel's warnings, and worse, since the last check."""
        return self._machine.log()[self._checked :]

    def check(self) -> None:
        """The guest answers, the module is loaded and holds nothing, and the log is clean."""
        mark = f"check {next(self._marks)} done"
        script = (
            f"[ -e {MEMORY_USED} ] || insmod {shlex.quote(str(self.module))}\n"
            f'while read -r used <{MEMORY_USED}; [ "$used" != 0 ] && [ $((i += 1)) -lt 200 ]\n'
            f'do sleep 0.1; done; echo "$used"; echo "<4>{mark}" >/dev/kmsg'
        )
        try:
            used = int(self.shell(script))
            wait_until(lambda: mark in self.log(), self._host.patience, "the kernel's log")
        except Exception as error:
            failure = self._machine.hub.failure or error
            raise EvalError(f"the guest failed: {failure}\n{self.log()}") from None
        self._check_log()
        if used:
            raise EvalError(f"the module still holds {used} bytes")

    def _check_log(self) -> None:
        log, expected = self.log(), self._expected
        self._checked += len(log)
        self._expected = []
        troubles = [line for line in log.splitlines() if TROUBLE.search(line)]
        unexpected = [line for line in troubles if not any(re.search(p, line) for p in expected)]
        if unexpected:
            raise EvalError(f"the kernel reported trouble:\n{log}")
