"""Millions of concurrent connections against ten thousand."""

import subprocess

from ..errors import EvalError
from ..rig.process import replayer_core
from .measure import Run, measure, pinned, row

FEW, FEW_GENERATIONS = 10_000, 100
PAYLOAD = 64  # of each stream of scale_generator
PACKETS = 8  # of each connection
MOST_FOR_LIBNIDS = 100_000  # it takes 8 KiB of buffers for each


def _fed(connections: int, generations: int, program: str, *arguments: object) -> Run:
    """The generator is a process of its own, on another core and outside the bill."""
    command = pinned(replayer_core(), "scale_generator", connections, generations)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
        result = measure(program, *arguments, stdin=generator.stdout)
    if generator.returncode != 0:
        raise EvalError(f"scale_generator failed with exit status {generator.returncode}")
    return result


def capture(connections: int, generations: int, table: int) -> Run:
    return _fed(connections, generations, "scale_counter", table)


def libnids_per_packet(connections: int, generations: int) -> float:
    """With a table that has room for them all."""
    result = _fed(connections, generations, "delivery_libnids", "-", connections)
    if result.counts["bytes"] != 2 * connections * generations * PAYLOAD:
        raise EvalError(f"libnids lost some of {connections:,} connections: {result.counts}")
    return result.cpu_seconds * 1e9 / (connections * generations * PACKETS)


def lossless(connections: int, generations: int, table: int) -> Run:
    result = capture(connections, generations, table)
    counts, streams = result.counts, 2 * connections * generations
    whole = (counts["whole_streams"], counts["bytes"]) == (streams, streams * PAYLOAD)
    if not whole or counts["peak"] < connections:
        raise EvalError(f"{streams} streams were sent, but the library reported {counts}")
    return result


def per_packet(run: Run, *, user_only: bool = False) -> float:
    return (run.user_seconds if user_only else run.cpu_seconds) * 1e9 / run.counts["packets"]


def overflow(table: int) -> None:
    counts = capture(2 * table, 1, table).counts
    if counts["peak"] > table or not 0 < counts["counted_evicted"] == counts["seen_evicted"]:
        raise EvalError(f"a table of {table} connections overflowed wrongly: {counts}")
    print(
        f"  {2 * table:,} connections in a table of {table:,}: at most {counts['peak']:,} held, "
        f"{counts['counted_evicted']:,} evictions counted, and as many seen by the callback"
    )


def run(connections: int, rounds: int) -> None:
    if connections < 10 * FEW:
        raise EvalError(f"--connections must be at least {10 * FEW}")
    table = max(connections, 1 << 24)
    pairs = [
        (lossless(FEW, FEW_GENERATIONS, table), lossless(connections, 1, table))
        for _ in range(rounds)
    ]
    print(f"{connections:,} concurrent connections against {FEW:,}: none lost; {rounds} rounds")
    row(f"{FEW:,}, CPU ns a packet", (per_packet(few) for few, _ in pairs), ".0f")
    row(f"{connections:,}, CPU ns a packet", (per_packet(many) for _, many in pairs), ".0f")
    row("ratio", (per_packet(many) / per_packet(few) for few, many in pairs), ".2f", "target 3")
    # Reading the pipe costs both the same, which flatters the ratio above.
    in_user = (per_packet(m, user_only=True) / per_packet(f, user_only=True) for f, m in pairs)
    row("ratio of user time alone", in_user, ".2f")
    growth = (
        (many.peak_bytes - few.peak_bytes) / (many.counts["peak"] - few.counts["peak"])
        for few, many in pairs
    )
    row("peak resident bytes for each more connection", growth, ".0f", "target 256")
    overflow(10 * FEW)
