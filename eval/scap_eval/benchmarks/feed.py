"""What the capture and the feed cost for each packet, without an engine.

The contenders run at the same time on one core, each on a veth pair of its own, and the sender
has the other. A pair costs its client's CPU time, and what sending to it takes beyond sending to
a pair without a capture: that is the kernel's share.
"""

import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from scap_traces.packets import TCP

from ..bed import Bed
from ..errors import EvalError
from ..formats.jsonl import Record
from ..rig.process import Process, engine_core, replayer_core, wait_until
from ..trace import Trace, write_trace
from .measure import PATIENCE, PROGRAMS, last_counts, last_lines, row

NO_CAPTURE = "none"
USUAL = {"copy": ("copy", ""), "feed": ("feed", ""), "unwatched": ("feed", "watchdog=no")}
LONG = {
    "feed": ("feed", ""),
    "cut": ("feed", "cutoff=0"),
    "drop": ("drop", ""),
}
LONG_FLOW_PACKETS = 1000
PASSES = 2  # the first touches the tables' memory, which a running sensor has long done
SETTLE_SECONDS = 0.3


@dataclass(frozen=True)
class Cost:
    user_ns: float  # for each packet sent
    kernel_ns: float
    kernel_dropped: float  # a share of the packets

    @property
    def ns(self) -> float:
        return self.user_ns + self.kernel_ns


def write_long_flows(trace: Trace, path: Path) -> Trace:
    """The flows that a cutoff is for."""

    def connection(frame: bytes) -> frozenset[bytes] | None:
        if frame[12:14] != b"\x08\x00" or frame[23] != TCP:
            return None
        return frozenset((frame[26:30] + frame[34:36], frame[30:34] + frame[36:38]))

    sizes = Counter(filter(None, map(connection, trace.frames())))
    long = {key for key, packets in sizes.items() if packets >= LONG_FLOW_PACKETS}
    if not long:
        raise EvalError(f"{trace.path} has no connection of {LONG_FLOW_PACKETS:,} packets")
    return write_trace(path, (frame for frame in trace.frames() if connection(frame) in long))


def _start(bed: Bed, log: Path, core: int, program: str, *arguments: object) -> Process:
    process = bed.spawn([str(word) for word in (PROGRAMS / program, *arguments)], log, core)
    wait_until(lambda: bool(process.output()), PATIENCE, f"{program} to start")
    return process


def _send(bed: Bed, trace: Trace, links: list[str], log: Path) -> dict[str, int]:
    ends = (f"{link}-out" for link in links)
    sender = _start(bed, log, replayer_core(), "delivery_sender", trace.path, *ends)
    spent = map(int, last_lines(sender, signal.SIGUSR1, len(links)))
    time.sleep(SETTLE_SECONDS)
    return dict(zip(links, spent, strict=True))


def _costs(trace: Trace, contenders: dict[str, tuple[str, str]], logs: Path) -> dict[str, Cost]:
    links, clients, costs = [NO_CAPTURE, *contenders], {}, {}
    with Bed(trace.mtu) as bed:
        for link in links:
            bed.add_pair(f"{link}-out", f"{link}-in")
        for link, (mode, more) in contenders.items():
            options = ",".join(filter(None, (f"interface={link}-in,memory=128M", more)))
            clients[link] = _start(bed, logs / link, engine_core(), "feed_client", mode, options)
        for _ in range(PASSES):
            before = {link: client.cpu_seconds() for link, client in clients.items()}
            sending = _send(bed, trace, links, logs / "sender")
        for link, client in clients.items():
            user_ns = (client.cpu_seconds() - before[link]) * 1e9
            counts = last_counts(last_lines(client, signal.SIGTERM, 1)[0])
            if counts["lost"] or not (counts["delivered"] or link == "drop"):
                raise EvalError(f"invalid run: the {link} client counted {counts}")
            costs[link] = Cost(
                user_ns / trace.packets,
                (sending[link] - sending[NO_CAPTURE]) / trace.packets,
                counts["kernel_dropped"] / PASSES / trace.packets,
            )
    return costs


def measure(trace: Trace, rounds: int) -> list[Record]:
    """Nanoseconds a packet, for each round."""
    results = []
    with tempfile.TemporaryDirectory(prefix="scap-bench-") as name:
        directory = Path(name)
        long_flows = write_long_flows(trace, directory / "long.pcap")
        for _ in range(rounds):
            usual, long = _costs(trace, USUAL, directory), _costs(long_flows, LONG, directory)
            results.append(
                {
                    "copy": usual["copy"].user_ns,
                    "feed": usual["feed"].ns - usual["copy"].ns,
                    "unwatched": usual["unwatched"].ns - usual["copy"].ns,
                    "ring": usual["copy"].kernel_ns,
                    "delivered": long["feed"].ns,
                    "cut": long["cut"].ns,
                    "drop": long["drop"].ns,
                    "cut_in_kernel": long["cut"].kernel_dropped,
                }
            )
    return results


def run(path: Path, rounds: int) -> None:
    results = measure(Trace(path), rounds)
    print(f"Capture and feed without an engine, CPU ns a packet; {rounds} rounds")
    for field, label, note in (
        ("ring", "the kernel fills the ring", "as for any capture"),
        ("copy", "copying each frame out of it", ""),
        ("feed", "the feed and its filter, beyond that", ""),
        ("unwatched", "  with watchdog=no", ""),
        ("delivered", "long flows, delivered, kernel included", ""),
        ("cut", "long flows, cutoff=0, kernel included", ""),
        ("drop", "  a filter that drops everything unseen", "the least possible"),
    ):
        row(label, (result[field] for result in results), ".0f", note)
    row("  of them dropped in the kernel", (r["cut_in_kernel"] for r in results), ".1%")
    row("the feed / the copy", (r["feed"] / r["copy"] for r in results), ".2f", "target 1.50")
    row("cut / delivered", (r["cut"] / r["delivered"] for r in results), ".2f", "target 0.20")
    row(
        "  with the filter that drops everything",
        (r["drop"] / r["delivered"] for r in results),
        ".2f",
    )
