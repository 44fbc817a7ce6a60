"""Sends a trace into a test bed with tcpreplay, or with a faster sender where that cannot."""

import math
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from .bed import Bed
from .errors import EvalError
from .formats.jsonl import parse_record
from .rig.process import replayer_core, require_tool, wait_until
from .trace import Trace

RATE_TOLERANCE = 0.95
PRELOAD_TIMEOUT = 300
BATCHES_FROM_MBPS = 1200  # tcpreplay makes a system call for each packet, and ends at about 1,900
BATCHES_FROM_PACKETS = 170_000  # a second: the same bound, for a trace of smaller packets
TCPREPLAY, BATCHES = "tcpreplay", "batch replayer"

Busy = list[tuple[float, float]]  # (time, the core's busy seconds so far)


@dataclass(frozen=True)
class Replay:
    target_mbps: float
    mbps: float
    target_packets: int
    packets: int
    bytes: int
    start: float  # seconds since the epoch
    seconds: float
    core_cpu_seconds: float  # all work on the replayer's core, the receive softirq included
    sender: str = TCPREPLAY

    def shortfall(self) -> str | None:
        if self.packets < self.target_packets:
            return f"the replayer sent {self.packets} of {self.target_packets} packets"
        if self.mbps < RATE_TOLERANCE * self.target_mbps:
            return f"the replayer reached {self.mbps:.0f} of {self.target_mbps:.0f} Mbit/s"
        return None

    def time_of(self, bytes_before: int) -> float:
        """When a packet was sent: the pace is a constant bit rate, not the trace's own."""
        return self.start + self.seconds * bytes_before / max(self.bytes, 1)


def require_replayable(trace: Trace) -> None:
    if not trace.is_ethernet:
        raise EvalError(
            f"{trace.path}: only Ethernet captures can be replayed; "
            "convert it with tcprewrite --dlt=enet"
        )


def replay(
    bed: Bed, trace: Trace, mbps: float, packets: int | None = None, preload: bool = True
) -> Replay:
    """Sends the trace, or its first packets, once, and returns when they are out.

    Preloading allows higher rates, but can delay the start by seconds.
    """
    require_replayable(trace)
    packets = min(packets or trace.packets, trace.packets)
    time_limit = math.ceil(3 * trace.bytes_before(packets + 1) * 8 / (mbps * 1e6)) + 10
    packet_rate = mbps * 1e6 / 8 * trace.packets / trace.size
    if preload and (mbps >= BATCHES_FROM_MBPS or packet_rate >= BATCHES_FROM_PACKETS):
        return _replay_in_batches(bed, trace, mbps, packets, time_limit)
    command = [
        require_tool(TCPREPLAY),
        f"--intf1={bed.replay_interface}",
        *(["--preload-pcap"] if preload else []),
        f"--mbps={mbps:.6f}",
        f"--limit={packets}",
        f"--duration={time_limit}",
        "--timer=nano",  # the default spins, which would hide what the core really spends
        "--no-flow-stats",
        "--stats=0",  # prints when sending began, after the preload
        str(trace.path),
    ]
    output, busy = _run_sender(bed, TCPREPLAY, command, time_limit)
    return parse_summary(output, mbps, packets, busy)


def _replay_in_batches(bed: Bed, trace: Trace, mbps: float, packets: int, seconds: int) -> Replay:
    arguments = map(str, (bed.replay_interface, trace.path, mbps, packets, seconds))
    command = [sys.executable, "-m", f"{__package__}.rig.batch_replayer", *arguments]
    output, busy = _run_sender(bed, BATCHES, command, seconds)
    sent = parse_record(output.splitlines()[-1])
    return Replay(
        target_mbps=mbps,
        mbps=sent["bytes"] * 8e-6 / sent["seconds"],
        target_packets=packets,
        core_cpu_seconds=_busy_since(busy, sent["start"]),
        sender=BATCHES,
        **sent,
    )


def _run_sender(bed: Bed, name: str, command: list[str], time_limit: int) -> tuple[str, Busy]:
    core = replayer_core()
    busy: Busy = []
    with (
        tempfile.TemporaryDirectory(prefix="scap-eval-") as directory,
        bed.spawn(command, Path(directory, "sender.log"), core) as process,
    ):

        def sample_and_check() -> bool:
            ended = process.status() is not None
            busy.append((time.time(), _busy_seconds(core)))
            return ended

        wait_until(sample_and_check, time_limit + PRELOAD_TIMEOUT, f"{name} to end")
        if process.status() != 0:
            raise process.failure(f"{name} failed")
        return process.output(), busy


def parse_summary(output: str, target_mbps: float, target_packets: int, busy: Busy) -> Replay:
    """Reads tcpreplay's report."""

    def last(pattern: str) -> str:
        found: list[str] = re.findall(pattern, output)
        if not found:
            raise EvalError(f"cannot read tcpreplay's report (version 4 is needed):\n{output}")
        return found[-1]

    stamp = last(r"Test start: (\S+ [\d:.]+\d)")
    start = datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()
    sent_bytes = int(last(r"Actual: \d+ packets \((\d+) bytes\)"))
    bytes_per_second = float(last(r"Rated: ([\d.]+) Bps"))
    return Replay(
        target_mbps=target_mbps,
        mbps=bytes_per_second * 8 / 1e6,
        target_packets=target_packets,
        packets=int(last(r"Successful packets: +(\d+)")),
        bytes=sent_bytes,
        start=start,
        seconds=sent_bytes / bytes_per_second if bytes_per_second else 0.0,
        core_cpu_seconds=_busy_since(busy, start),
    )


def _busy_since(busy: Busy, start: float) -> float:
    return busy[-1][1] - max((spent for when, spent in busy if when <= start), default=busy[0][1])


def _busy_seconds(core: int) -> float:
    for line in Path("/proc/stat").read_text().splitlines():
        name, *ticks = line.split()
        if name == f"cpu{core}":
            user, nice, system, _idle, _iowait, irq, softirq = map(int, ticks[:7])
            return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
    raise EvalError(f"/proc/stat does not list core {core}")
