"""Slows the engine's core, so that a replayer of a few Gbit/s can offer ten times its limit."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import EvalError
from . import throttle
from .process import Process, replayer_core, wait_until

# The kernel keeps a twentieth of a core from real-time processes. Past that it would stop the
# throttle for 50 ms of each second, and the engine would run in bursts.
MOST_SLOWING = 16
START_TIMEOUT = 30
SETTINGS = Path("/proc/sys/kernel")


def require_slowing(factor: float, core: int) -> None:
    """Fails with the remedy if this machine cannot slow the core so much."""
    if core == replayer_core():
        raise EvalError("--slow needs a second core, or it would slow the replayer too")
    runtime, period = (
        int((SETTINGS / f"sched_rt_{name}_us").read_text()) for name in ("runtime", "period")
    )
    if runtime >= 0 and 1 - 1 / factor >= runtime / period:
        raise EvalError(
            f"--slow {factor:g} takes {1 - 1 / factor:.0%} of a core, and the kernel allows "
            f"real-time processes {runtime / period:.0%}; raise kernel.sched_rt_runtime_us"
        )


@contextmanager
def slowed(factor: float, core: int, log: Path) -> Iterator[Process]:
    """All else on the core runs at one part in factor of its speed, until the exit."""
    require_slowing(factor, core)
    command = [sys.executable, "-I", "-S", throttle.__file__, str(factor), str(os.getpid())]
    with Process(command, log, core) as process:

        def has_begun() -> bool:
            if process.status() is not None:
                raise process.failure("the core cannot be slowed")
            return throttle.READY in process.output()

        wait_until(has_begun, START_TIMEOUT, "the slowing to begin")
        yield process


def least_slowing(wanted_mbps: float, reach_mbps: float) -> int:
    """What brings a load, given as its rate on a core at full speed, within the reach."""
    return min(max(math.ceil(wanted_mbps / reach_mbps), 1), MOST_SLOWING)
