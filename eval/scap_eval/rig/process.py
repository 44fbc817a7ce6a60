"""Child processes that are pinned to a core, measured, and never left behind."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Self

from ..errors import EvalError
from ..formats.files import RULE_BYTES

POLL_SECONDS = 0.02
STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
PACKAGES = {
    "ip": "iproute2",
    "tc": "iproute2",
    "taskset": "util-linux",
    "setpriv": "util-linux",
    "tee": "coreutils",
    "perf": "linux-perf",
}


def require_tool(name: str) -> str:
    # ip and ethtool live in sbin, which some root shells lack.
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    path = shutil.which(name, path=search)
    if path is None:
        package = PACKAGES.get(name, name)
        raise EvalError(f"{name} is not installed; install it with: apt-get install {package}")
    return path


def engine_core() -> int:
    return max(os.sched_getaffinity(0))


def replayer_core() -> int:
    return min(os.sched_getaffinity(0))


def wait_until(condition: Callable[[], bool], timeout: float, what: str) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise EvalError(f"gave up after {timeout:.0f} s of waiting for {what}")
        time.sleep(POLL_SECONDS)


@contextmanager
def unwind_on_signals() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into SystemExit, so that clean-up runs as it does on Ctrl-C."""

    def unwind(number: int, _frame: FrameType | None) -> None:
        raise SystemExit(128 + number)

    taken = []
    if threading.current_thread() is threading.main_thread():
        taken = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def signals_held() -> Iterator[None]:
    """Delays a second Ctrl-C until the clean-up of the first is over."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, *STOP_SIGNALS})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class Process:
    """A child with its output in a file. It is reaped only on close, so its pid stays ours."""

    def __init__(
        self, command: Sequence[str], log: Path, core: int, cwd: Path | None = None
    ) -> None:
        self.log = log
        # Each wrapper execs the next, so the pid is the program's own. The death signal covers
        # a harness that is killed outright.
        wrappers = [require_tool("setpriv"), "--pdeathsig", "KILL"]
        wrappers += [require_tool("taskset"), "--cpu-list", str(core)]
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                [*wrappers, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env=os.environ | {"LC_ALL": "C", "TZ": "UTC"},
                start_new_session=True,
            )
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._child.kill()
        self._child.wait()

    def send(self, number: int) -> None:
        if self.status() is None:
            os.kill(self.pid, number)

    def status(self) -> int | None:
        """The exit status, minus the signal that ended it, or None while it runs."""
        if self._child.returncode is not None:
            return self._child.returncode
        state = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if state is None:
            return None
        return state.si_status if state.si_code == os.CLD_EXITED else -state.si_status

    def cpu_seconds(self) -> float:
        """The scheduler's nanosecond run time, as in schedstat, but with ended threads too."""
        # This is the clock id that clock_getcpuclockid(3) computes; Python does not wrap it.
        return time.clock_gettime(~self.pid << 3 | 2)

    def thread_seconds(self) -> dict[str, float]:
        """The run time of the threads that have not ended, summed by their names."""
        seconds: dict[str, float] = defaultdict(float)
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
                name = (task / "comm").read_text(errors="replace").strip()
                seconds[name] += int((task / "schedstat").read_text().split()[0]) / 1e9
        return dict(seconds)

    def move_threads(self, prefix: str, core: int) -> None:
        """Pins the threads whose names begin with the prefix."""
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
                if (task / "comm").read_text(errors="replace").startswith(prefix):
                    os.sched_setaffinity(int(task.name), {core})

    def resident_bytes(self) -> int:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    def has_work(self) -> bool:
        """Whether a thread runs at this moment, or waits for a core or for the disk."""
        for path in Path(f"/proc/{self.pid}/task").glob("*/stat"):
            with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
                if path.read_bytes().rpartition(b")")[2].split()[0] in (b"R", b"D"):
                    return True
        return False

    def output(self) -> str:
        return self.log.read_text("utf-8", RULE_BYTES)

    def failure(self, what: str) -> EvalError:
        last_lines = [line for line in self.output().splitlines() if line.strip()][-8:]
        return EvalError("\n    ".join([f"{what} (exit status {self.status()}):", *last_lines]))
