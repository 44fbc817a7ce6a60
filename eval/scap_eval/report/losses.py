"""The words for packets that the engine did not get: stock drops; scap sheds, or loses in its ring.

A record's "dropped" and "drop_share" are the sum of whichever apply.
"""

from collections.abc import Sequence

from ..formats.jsonl import Record
from ..scoring.measure import spread
from .sections import valid

LOSSES = {"dropped": "dropped", "shed": "shed", "lost": "lost in the ring"}


def lost_packets(run: Record) -> dict[str, int]:
    """Has only the kinds of loss that the run's capture knows."""
    if run.get("accounting"):
        return {kind: run["accounting"]["counters"][kind] for kind in ("shed", "lost")}
    return {"dropped": run["dropped"]}


def loss_share(run: Record, kind: str) -> float | None:
    count = lost_packets(run).get(kind)
    return None if count is None else float(count / max(run["sent"], 1))


def loss_spreads(runs: Sequence[Record]) -> Record:
    """Over the valid runs."""
    return {kind: spread(loss_share(run, kind) for run in valid(runs)) for kind in LOSSES}


def was_absorbed(run: Record) -> bool:
    """A spool that never fills turns the overload into a burst."""
    stats = run["accounting"]["stats"] if run["accounting"] else {}
    return bool(stats.get("paged") and not stats["shed"])
