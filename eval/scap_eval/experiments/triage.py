"""The triage experiment: what each defence adds to a cutoff, for the attacks that lie past it."""

from collections.abc import Sequence

from ..engines.engine import Engine
from ..formats.jsonl import Record
from ..scoring.measure import spread

# scap's options for each; stock capture has none.
VARIANTS: dict[str, tuple[str, ...] | None] = {
    "stock": None,
    "cutoff": ("triage=no", "renewed-heads=0", "promote=0"),
    "renewed": ("triage=no",),
    "triage": (),
}
EVENTS = ("rescues", "rescues_refused", "resumptions", "promotions")


def variant(engine: Engine, name: str) -> Engine:
    options = VARIANTS[name]
    return engine if options is None else engine.as_variant(name, *options)


def work_done(runs: Sequence[Record]) -> Record:
    """Medians and ranges of triage's counters, for each of scap's variants with a valid run."""
    counted: dict[str, list[Record]] = {}
    for run in runs:
        if run["accounting"] and not run["invalid"]:
            counted.setdefault(run["variant"], []).append(_counters(run["accounting"]["stats"]))
    return {
        name: {counter: spread(row[counter] for row in rows) for counter in rows[0]}
        for name, rows in counted.items()
    }


def _counters(stats: Record) -> Record:
    """A counter that the file lacks is None, which is not the same as nothing scanned."""
    return {
        "scanned": stats["shed_by"].get("scanned"),
        "cut": stats["shed_by"].get("overload"),
        "unreassembled": stats["delivered_by"].get("unreassembled"),
    } | {name: stats.get(name) for name in EVENTS}
