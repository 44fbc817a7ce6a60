"""The highest load at which a capture meets a criterion, from runs that the journal keeps."""

from collections.abc import Callable, Sequence
from functools import partial

from ...engines.engine import Engine
from ...formats.jsonl import Record
from ...rig.edge import find_edge
from .lab import Lab
from .subject import Subject

NO_SPOOL, FULL_SPOOL = "scap, no spool", "scap, full spool"


def contender(stock: Engine, variant: str) -> Engine:
    """scap has its default options but for the spool's size. A larger spool would never fill."""
    if variant in (NO_SPOOL, FULL_SPOOL):
        return stock.as_variant(variant, f"spool-size={stock.memory * (variant == FULL_SPOOL)}")
    return stock.using(variant)


def highest(
    lab: Lab,
    subject: Subject,
    engine: Engine,
    holds: Callable[[Record], bool],
    start: float,
    lowest: float,
    known: Sequence[Record] = (),
) -> Record:
    """The edge, and the new runs as "trials". known has earlier runs of this engine."""
    trials = []

    def attempt(load: float, earlier: int) -> bool | None:
        if not subject.can_reach(load):
            return None
        key = ["highest", subject.name, subject.mix, engine.slow, engine.title, load, earlier]
        run = lab.measure(key, partial(subject.replay, engine, load))
        trials.append(run | {"load": load})
        return None if run["invalid"] else holds(run)

    outcomes: dict[float, list[bool]] = {}
    for run in known:
        if not run["invalid"]:
            outcomes.setdefault(run["load"], []).append(holds(run))
    edge = find_edge(attempt, start, lowest, lab.repeats, outcomes)
    return edge._asdict() | {"slow": engine.slow, "trials": trials}
