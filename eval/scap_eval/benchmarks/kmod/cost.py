"""CPU for each packet of stream delivery: in the module, against AF_PACKET and user space.

An emulated CPU changes speed from second to second, so the contenders run at the same time on
one CPU, each on a veth pair of its own. A pair's cost is its client's CPU time, plus the time of
sending to it, which includes its receive softirq. A third pair has no capture.
"""

import json
import os
import signal
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ...bed import Bed
from ...engines.engine import MIB
from ...errors import EvalError
from ...rig.process import Process, wait_until
from ...trace import Trace
from ..measure import PATIENCE, PROGRAMS, last_lines, row
from . import BACKENDS, CAPTURE_CPU

LINKS = ("none", *BACKENDS)
# The cutoff, and whether checksums are verified. Most cards verify them, and veth does not.
CASES = {
    "no cutoff": (-1, 1),
    "no cutoff, checksums not verified": (-1, 0),
    "cutoff 16K": (16384, 1),
    "cutoff 0": (0, 1),
}
MEMORY = 64 * MIB
QUIET_SECONDS, QUIET_SHARE = 0.15, 0.1


@dataclass(frozen=True)
class Round:
    sending: dict[str, float]  # seconds, by link
    clients: dict[str, float]
    others: float  # what else the CPU did: kernel threads, and interrupts while idle
    delivered: int

    def total(self, link: str) -> float:
        return self.sending[link] + self.clients.get(link, 0)

    def added(self, link: str) -> float:
        return self.total(link) - self.total("none")


def busy_seconds() -> float:
    """Everything but idle time, which a tickless kernel measures while it samples the rest."""
    lines = Path("/proc/stat").read_text().splitlines()
    now = time.monotonic()
    idle, iowait = map(int, lines[1 + CAPTURE_CPU].split()[4:6])
    return now - (idle + iowait) / os.sysconf("SC_CLK_TCK")


def are_waiting(clients: dict[str, Process]) -> bool:
    for client in clients.values():
        if client.status() is not None:
            raise client.failure("delivery_live ended")
    before = sum(client.cpu_seconds() for client in clients.values())
    time.sleep(QUIET_SECONDS)
    spent = sum(client.cpu_seconds() for client in clients.values()) - before
    hooks = Path(f"/proc/{clients['kmod'].pid}/net/ptype").read_text()
    return all(f"{name}-in" in hooks for name in clients) and spent < QUIET_SHARE * QUIET_SECONDS


def bytes_delivered(clients: Iterable[Process], packets: int) -> int:
    """Ends the clients, which must have lost nothing and been given the same data."""
    ours, theirs = ([*map(json.loads, last_lines(each, signal.SIGTERM, 2))] for each in clients)
    if ours != theirs or ours[0] != {"packets": packets, "lost": 0}:
        raise EvalError(f"invalid run: of {packets} packets, the clients got {ours} and {theirs}")
    return int(ours[1]["bytes"])


def one_round(bed: Bed, trace: Trace, case: tuple[int, int]) -> Round:
    with ExitStack() as cleanup:
        logs = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="scap-bench-")))

        def start(name: str, program: str, *arguments: object) -> Process:
            command = [str(word) for word in (PROGRAMS / program, *arguments)]
            return cleanup.enter_context(bed.spawn(command, logs / name, CAPTURE_CPU))

        clients = {
            name: start(f"{name} client", "delivery_live", f"{name}:{name}-in", MEMORY, *case)
            for name in BACKENDS
        }
        sender = start("sender", "delivery_sender", trace.path, *(f"{x}-out" for x in LINKS))
        wait_until(lambda: bool(sender.output()) and are_waiting(clients), PATIENCE, "the start")
        processes = clients | {"sender": sender}
        before = {name: process.cpu_seconds() for name, process in processes.items()}
        busy = busy_seconds()
        sending = [int(line) / 1e9 for line in last_lines(sender, signal.SIGUSR1, len(LINKS))]
        wait_until(lambda: are_waiting(clients), PATIENCE, "the captures to catch up")
        spent = {name: process.cpu_seconds() - before[name] for name, process in processes.items()}
        others = busy_seconds() - busy - sum(spent.values())
        delivered = bytes_delivered(clients.values(), trace.packets)
    return Round(dict(zip(LINKS, sending, strict=True)), spent, others, delivered)


def report(name: str, results: list[Round], packets: int) -> None:
    scale = 1e6 / packets
    print(f" {name}: {results[0].delivered:,} bytes from each back end, nothing lost")
    row("no capture, us a packet", (r.total("none") * scale for r in results), ".1f")
    for link in BACKENDS:
        row(f"{link} adds, us a packet", (r.added(link) * scale for r in results), ".1f")
        row("  of that, in the client", (r.clients[link] * scale for r in results), ".1f")
    row("charged to no link, us a packet", (r.others * scale for r in results), ".1f")
    row("kmod / afpacket, added", (r.added("kmod") / r.added("afpacket") for r in results), ".2f")
    row("kmod / afpacket, whole", (r.total("kmod") / r.total("afpacket") for r in results), ".2f")


def run(trace: Trace, rounds: int) -> None:
    print(f"Cost of stream delivery (emulated); {rounds} rounds", flush=True)
    with Bed(trace.mtu) as bed:
        for link in LINKS:
            bed.add_pair(f"{link}-out", f"{link}-in")
        one_round(bed, trace, CASES["cutoff 16K"])  # lets QEMU translate the code
        for name, case in CASES.items():
            report(name, [one_round(bed, trace, case) for _ in range(rounds)], trace.packets)
