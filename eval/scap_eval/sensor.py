"""One running engine: start it, wait for it, stop it, collect what it found."""

import re
import signal
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .bed import Bed
from .engines.engine import LEDGER_FILE, SPOOL_DIRECTORY, STATS_FILE, Counts, Engine, Source
from .errors import EvalError
from .formats.alerts import Alert
from .formats.jsonl import Record
from .formats.ledger import Ledger, read_ledger, read_stats
from .formats.logs import Logs
from .rig.process import Process, engine_core, signals_held, unwind_on_signals, wait_until
from .rig.slowing import slowed

START_TIMEOUT = 900  # compiling a large rule set without a cache takes minutes
DRAIN_TIMEOUT = 300
STOP_TIMEOUT = 120
FILE_TIMEOUT = 24 * 3600
# An engine with a backlog takes far more than this, even on a core that it shares.
QUIET_SHARE = 0.05
QUIET_SECONDS = 0.25


@dataclass(frozen=True)
class Outcome:
    alerts: list[Alert]
    counts: Counts
    cpu_seconds: float  # all threads, from ready to drained, or to its exit for a file
    stats: Record | None  # scap only
    ledger: Ledger | None  # scap only
    output: str
    logs: Logs | None = None  # Suricata only


class Sensor:
    """A context manager that is entered once the engine captures.

    The engine's files go into the given directory, or into a temporary one.
    """

    process: Process
    directory: Path

    def __init__(
        self, engine: Engine, source: Source, directory: Path | None = None, core: int | None = None
    ) -> None:
        self.engine = engine
        self._source = source
        self._kept_directory = directory
        self._core = engine_core() if core is None else core
        self._cpu_at_start = 0.0
        self._cleanup = ExitStack()
        self._slowing = ExitStack()
        self._throttle: Process | None = None

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with signals_held():
            self._cleanup.close()

    def reset_cpu(self) -> None:
        self._cpu_at_start = self.process.cpu_seconds()

    def cpu_seconds(self) -> float:
        return self.process.cpu_seconds() - self._cpu_at_start

    def ring_bytes(self) -> int:
        """The size of the packet rings that the engine has mapped."""
        maps = Path(f"/proc/{self.process.pid}/maps").read_bytes()
        rings = re.findall(rb"^(\w+)-(\w+) .* socket:\[\d+\]$", maps, re.MULTILINE)
        return sum(int(end, 16) - int(start, 16) for start, end in rings)

    def stats(self) -> Record | None:
        """scap's latest statistics, which are up to a second old."""
        try:
            return read_stats(self.directory / STATS_FILE)
        except EvalError:
            return None  # not written yet, or being rewritten in place

    def stats_after(self, since: float) -> Record:
        """Waits for statistics that were written at this time or later."""
        latest: Record = {"time": 0}

        def is_fresh() -> bool:
            self.require_running()
            latest.update(self.stats() or {})
            return bool(latest["time"] >= since)

        wait_until(is_fresh, STOP_TIMEOUT, f"{self.engine} to write its statistics")
        return latest

    def require_running(self) -> None:
        if self.process.status() is not None:
            raise self._failure("ended during the run")

    def spool_bytes(self) -> int:
        """The most that the spool has held since it was last empty."""
        # The statistics are up to a second old, which is all of a fast replay. The file only grows.
        sizes = [path.stat().st_size for path in (self.directory / SPOOL_DIRECTORY).glob("*.spool")]
        return max([int((self.stats() or {}).get("spool_bytes", 0)), *sizes])

    def release(self) -> None:
        """Gives a slowed engine its whole core back."""
        throttle, self._throttle = self._throttle, None
        if throttle and throttle.status() is not None:
            raise throttle.failure("the slowing ended during the run")
        self._slowing.close()

    def wait_drained(self, release: bool = True) -> None:
        """Returns when the engine has worked through everything that was sent before the call.

        An experiment that times the draining keeps the core slowed.
        """
        if release:
            self.release()
        called = time.time()
        wait_until(
            lambda: self._is_quiet() and self._queue_is_empty(called),
            DRAIN_TIMEOUT,
            f"{self.engine} to work through its backlog",
        )

    def stop(self) -> Outcome:
        """Ends a live run."""
        self.release()
        cpu_seconds = self.cpu_seconds()
        self.process.send(signal.SIGTERM)
        self._wait_for_exit(STOP_TIMEOUT)
        return self._collect(cpu_seconds)

    def wait(self, timeout: float = FILE_TIMEOUT) -> Outcome:
        """Waits for the end of a file run."""
        self._wait_for_exit(timeout)
        return self._collect(self.cpu_seconds())

    def _start(self) -> None:
        self.engine.check()
        self._cleanup.enter_context(unwind_on_signals())
        if self._kept_directory:
            self.directory = self._kept_directory.absolute()
            self.directory.mkdir(parents=True, exist_ok=True)
        else:
            # Not in /tmp, which may be memory: the spool needs a disk.
            self.engine.work_dir.mkdir(parents=True, exist_ok=True)
            parent = self.engine.work_dir.absolute()
            temporary = tempfile.TemporaryDirectory(prefix="run-", dir=parent)
            self.directory = Path(self._cleanup.enter_context(temporary))
        spawn = self._source.spawn if isinstance(self._source, Bed) else Process
        command = [*self.engine.wrapper, *self.engine.prepare(self._source, self.directory)]
        cwd = self.engine.working_directory(self.directory)
        self.process = spawn(command, self.directory / "output.log", self._core, cwd)
        self._cleanup.enter_context(self.process)
        wait_until(self._is_ready, START_TIMEOUT, f"{self.engine} to start")
        if isinstance(self._source, Bed):
            wait_until(self._has_settled, DRAIN_TIMEOUT, f"{self.engine} to open its capture")
            if self.engine.slow > 1:
                self._cleanup.enter_context(self._slowing)
                slowing = slowed(self.engine.slow, self._core, self.directory / "slowing.log")
                self._throttle = self._slowing.enter_context(slowing)
        self.reset_cpu()

    def _is_ready(self) -> bool:
        # In this order, because a short file is over within one poll.
        status = self.process.status()
        if self.engine.is_ready(self._source, self.process.output()):
            return True
        if status == 0 and not isinstance(self._source, Bed):
            return True
        if status is not None:
            raise self._failure("did not start")
        return False

    def _has_settled(self) -> bool:
        # Snort announces itself before the afpacket DAQ has made its ring.
        return self._is_quiet() and (self.engine.capture == "scap" or self.ring_bytes() > 0)

    def _is_quiet(self) -> bool:
        before = self.process.cpu_seconds()
        time.sleep(QUIET_SECONDS)
        self.require_running()
        spent = self.process.cpu_seconds() - before
        # On a busy machine, an engine with a backlog may not have had a turn.
        return spent < QUIET_SHARE * QUIET_SECONDS and not self.process.has_work()

    def _queue_is_empty(self, since: float) -> bool:
        if self.engine.capture != "scap":
            return True
        stats = self.stats()
        return bool(stats and stats["time"] >= since and stats["queued"] == 0)

    def _wait_for_exit(self, timeout: float) -> None:
        wait_until(lambda: self.process.status() is not None, timeout, f"{self.engine} to end")
        if self.process.status() != 0:
            raise self._failure("failed")

    def _failure(self, what: str) -> EvalError:
        cause = self.engine.first_error(self.process.output())
        return self.process.failure(f"{self.engine} {what}" + (f": {cause}" if cause else ""))

    def _collect(self, cpu_seconds: float) -> Outcome:
        output = self.process.output()
        alerts, counts, logs = self.engine.results(self.directory, output)
        stats = ledger = None
        if self.engine.capture == "scap":
            stats = read_stats(self.directory / STATS_FILE)
            ledger = read_ledger(self.directory / LEDGER_FILE)
        return Outcome(alerts, counts, cpu_seconds, stats, ledger, output, logs)
