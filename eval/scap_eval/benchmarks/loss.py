"""Prioritized packet loss: an application at five times the rate that it can sustain."""

import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from scap_traces.packets import TCP, UDP
from scap_traces.pcap import read_pcap

from ..bed import Bed
from ..errors import EvalError
from ..replay import Replay, replay
from ..rig.limit import Limit, Probe, find_limit
from ..rig.process import engine_core, wait_until
from ..trace import Trace
from .measure import PATIENCE, PROGRAMS, last_counts, last_lines, measure, row

MIB = 1 << 20
OVERLOAD, URGENT_SHARE = 5, 0.1
FIRST_CLIENT_PORT = 32768
DRAIN_SECONDS = 0.5


@dataclass(frozen=True)
class Outcome:
    replay: Replay
    low: int  # packets lost, wherever that happened
    high: int
    ring: int  # of both, those that were lost before their stream was known


def urgent_ports(trace: Trace) -> tuple[tuple[int, int], float]:
    """The first range of client ports that carries a tenth of the bytes, and its exact share."""
    sizes: Counter[int] = Counter()
    for _, frame in read_pcap(trace.path):
        protocol, at = (frame[23], 34) if frame[12:14] == b"\x08\x00" else (frame[20], 54)
        if protocol in (TCP, UDP):
            ports = (int.from_bytes(frame[start : start + 2]) for start in (at, at + 2))
            sizes[max(ports)] += len(frame)
    # One large flow can carry a range far past a tenth, so the range may have to start later.
    total, first = 0, FIRST_CLIENT_PORT
    for last in range(FIRST_CLIENT_PORT, 1 << 16):
        total += sizes[last]
        while total > 1.05 * URGENT_SHARE * trace.size:
            total -= sizes[first]
            first += 1
        if total >= URGENT_SHARE * trace.size:
            return (first, last), total / trace.size
    raise EvalError(f"{trace.path}: no range of client ports carries a tenth of the bytes")


class Experiment:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.memory = min(trace.size // 10 // MIB, 1024) * MIB
        self.ports, self.share = urgent_ports(trace)
        # A file loses nothing, so this says how many packets each priority should get.
        self.calm = measure("loss_matcher", *self._arguments(f"file:{trace.path}", "none"))

    def _arguments(self, device: str, priorities: str) -> list[str]:
        words = (device, self.memory, priorities, *self.ports)
        return [str(word) for word in words]

    def live(self, mbps: float, priorities: str) -> Outcome:
        with (
            Bed(self.trace.mtu) as bed,
            tempfile.TemporaryDirectory(prefix="scap-bench-") as directory,
        ):
            arguments = self._arguments(bed.sensor_interface, priorities)
            command = [str(PROGRAMS / "loss_matcher"), *arguments]
            matcher = bed.spawn(command, Path(directory, "matcher"), engine_core())
            wait_until(lambda: bool(matcher.output()), PATIENCE, "the capture to start")
            sent = replay(bed, self.trace, mbps)
            time.sleep(DRAIN_SECONDS)
            counts = last_counts(last_lines(matcher, signal.SIGTERM, 1)[0])
        low, high = (self.calm.counts[name] - counts[name] for name in ("low", "high"))
        return Outcome(sent, low, high, counts["ring"])

    def probe(self, mbps: float) -> Probe:
        outcome = self.live(mbps, "none")
        lost = (outcome.low + outcome.high) / self.trace.packets
        return Probe(mbps, lost, outcome.replay.shortfall())

    def limit(self) -> Limit:
        limit = find_limit(self.probe, self.trace.size * 8e-6 / self.calm.cpu_seconds)
        if limit.failed_mbps is None:
            raise EvalError(f"nothing was lost even at {limit.mbps:.0f} Mbit/s, so L is unknown")
        return limit


def run(path: Path, rounds: int) -> None:
    trace = Trace(path)
    experiment = Experiment(trace)
    limit = experiment.limit()
    low, high = experiment.calm.counts["low"], experiment.calm.counts["high"]
    print(
        f"Prioritized loss: L is {limit.mbps:.0f} Mbit/s; {trace.size // MIB} MiB of trace into "
        f"{experiment.memory // MIB} MiB; {experiment.share:.1%} of the bytes ({high:,} packets) "
        f"at high priority; {rounds} rounds"
    )
    for priorities in ("none", "class", "callback"):
        results = [experiment.live(OVERLOAD * limit.mbps, priorities) for _ in range(rounds)]
        target = "" if priorities == "none" else "target 0"
        loads = (result.replay.mbps / limit.mbps for result in results)
        row(f"{priorities}: load reached, in L", loads, ".2f", f"asked for {OVERLOAD}")
        row(f"{priorities}: high-priority packets lost", (r.high for r in results), ".0f", target)
        row(f"{priorities}: low-priority packets lost", (r.low / low for r in results), ".1%")
        row(f"{priorities}: packets lost in the ring", (r.ring for r in results), ".0f")
