"""How many times as fast a worker for each core is as one worker, from a file and live."""

import os
import signal
import subprocess
import tempfile
import time
from bisect import bisect
from collections.abc import Callable
from pathlib import Path

from ..bed import Bed
from ..errors import EvalError
from ..replay import replay
from ..rig.process import engine_core, require_tool, wait_until
from ..trace import Trace
from .measure import PATIENCE, PROGRAMS, ROOT, last_counts, last_lines, row

MIB = 1 << 20
MEMORY = 1024 * MIB
BURST, BURST_MBPS = 24 * MIB, 500  # it fits the rings, however the hosts divide it
SETTLE_SECONDS = 1
SCAP_MATCH = [ROOT / "build/stage/bin/scap-match", "-p", ROOT / "rules/example.patterns"]


def seconds_for(*commands: list[object]) -> float:
    """Runs them all at once."""
    started = time.monotonic()
    children = [
        subprocess.Popen(
            list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        for words in commands
    ]
    statuses = [child.wait() for child in children]
    if any(statuses):
        raise EvalError(f"{commands[0][0]} failed")
    return time.monotonic() - started


def matcher(device: str, workers: int) -> list[object]:
    return [PROGRAMS / "loss_matcher", device, MEMORY, "none", 0, 0, workers]


def seconds_to_drain(trace: Trace, workers: int) -> float:
    """The burst is sent while the program is stopped, since a replayer would take a core."""
    packets = bisect(range(1, trace.packets), BURST, key=trace.bytes_before)
    cores = ",".join(map(str, os.sched_getaffinity(0)))
    with Bed(trace.mtu) as bed, tempfile.TemporaryDirectory(prefix="scap-bench-") as directory:
        words = [require_tool("taskset"), "-c", cores, *matcher(bed.sensor_interface, workers)]
        process = bed.spawn(list(map(str, words)), Path(directory, "matcher"), engine_core())
        wait_until(lambda: bool(process.output()), PATIENCE, "the capture to start")
        time.sleep(SETTLE_SECONDS)
        process.send(signal.SIGSTOP)
        replay(bed, trace, BURST_MBPS, packets)
        process.send(signal.SIGTERM)
        started = time.monotonic()
        counts = last_counts(last_lines(process, signal.SIGCONT, 1)[0])
        seconds = time.monotonic() - started
    if counts["low"] + counts["high"] != packets:
        raise EvalError(f"{workers} workers did not get all {packets} packets: {counts}")
    return seconds


def run(path: Path, rounds: int) -> None:
    trace, cores = Trace(path), len(os.sched_getaffinity(0))

    def compare(label: str, seconds: Callable[[int], float], note: str = "") -> None:
        row(label, (seconds(1) / seconds(cores) for _ in range(rounds)), ".2f", note)

    def match(workers: int) -> list[object]:
        return [*SCAP_MATCH, "-w", workers, path]

    seconds_for(match(1))  # warms the caches
    print(f"Workers: the rate of {cores} over that of one; {rounds} rounds")
    compare(
        "separate scap-match programs",
        lambda n: seconds_for(*[match(1)] * n) / n,
        "what the machine allows",
    )
    compare("file, scap-match", lambda n: seconds_for(match(n)))
    compare("file, approximate matching", lambda n: seconds_for(matcher(f"file:{path}", n)))
    compare("live, approximate matching", lambda n: seconds_to_drain(trace, n))
