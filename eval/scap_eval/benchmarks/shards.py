"""Two shards on two cores against one on one, without an engine, beside stock AF_PACKET.

Both cores are needed for the capture, so they send and capture in turns: see shards_client.c.
The times are the wall's, so nothing else may run on the machine.
"""

from pathlib import Path

from ..bed import Bed
from ..trace import Trace
from .measure import PROGRAMS, last_counts, row

CONTENDERS = {
    "hosts": "Scap, balance=hosts",
    "flows": "Scap, balance=flows",
    "stock": "Stock PACKET_FANOUT_HASH, copying each frame",
}

Counts = dict[str, int]


def _play(trace: Trace, kind: str, shards: int) -> Counts:
    with Bed(trace.mtu) as bed:
        arguments = (kind, shards, trace.path, bed.replay_interface, bed.sensor_interface)
        return last_counts(bed.run(str(PROGRAMS / "shards_client"), *map(str, arguments)))


def _report(pairs: list[tuple[Counts, Counts]], note: str) -> None:
    for phase, label in (("drain_ns", "draining"), ("fill_ns", "filling, the senders included")):
        row(f"{label}, one core, ns", (one[phase] / one["packets"] for one, _ in pairs), ".0f")
        row(
            "  two cores are faster by",
            (one[phase] / two[phase] for one, two in pairs),
            ".2f",
            note,
        )
    costs = (two["drain_cpu_ns"] / one["drain_cpu_ns"] for one, two in pairs)
    row("CPU time of draining, two cores / one", costs, ".2f")
    shares = (two["packets"] / two["busiest"] for _, two in pairs)
    row("the most that the spread of packets allows", shares, ".2f")


def run(path: Path, rounds: int) -> None:
    trace = Trace(path)
    pairs: dict[str, list[tuple[Counts, Counts]]] = {kind: [] for kind in CONTENDERS}
    for _ in range(rounds):
        for kind in CONTENDERS:
            pairs[kind].append((_play(trace, kind, 1), _play(trace, kind, 2)))
    print(f"Shards without an engine, wall time a packet; {rounds} rounds")
    for kind, title in CONTENDERS.items():
        print(title)
        _report(pairs[kind], "" if kind == "stock" else "target 1.80")
