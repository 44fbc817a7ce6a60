"""Judges runs at several loads by the three targets of the coverage experiment."""

from collections.abc import Mapping, Sequence

from ..formats.jsonl import Record
from .comparison import STOCK, trails
from .coverage import ALL, CLASS_GROUPS
from .measure import spread

OVERLOAD_FROM = 2  # in L: the first target is for this load and those above
FULL_LOAD = 2  # the load of the second
LEAST_OF_ALL, LEAST_OF_CLASS = 0.99, 0.9
TIMES_TUNED = 3
FULL_SPOOL = 0.85  # scap stops paging tails at 90%, and writes whole blocks

Comparisons = Mapping[float, Record]  # by load


def least_share(group: str) -> float | None:
    """What the second target asks of a row, if anything."""
    return LEAST_OF_ALL if group == ALL else LEAST_OF_CLASS if group in CLASS_GROUPS else None


def has_full_coverage(run: Record) -> bool:
    """The second target, for one run."""
    return all(
        tally["share"] >= least
        for group, rows in run["coverage"]["rows"].items()
        for tally in rows.values()
        if tally["share"] is not None and (least := least_share(group))
    )


def never_worse(comparisons: Comparisons, variant: str) -> Record:
    """The first target: no row under stock's, beyond the spread. "met" is None if unmeasured."""
    loads, failures = [], []
    for load, comparison in comparisons.items():
        shares = comparison["rows"][0]["share"]
        if load >= OVERLOAD_FROM and variant != STOCK and shares.get(variant) and shares.get(STOCK):
            loads.append(load)
            failures += [
                _failure(row, load, variant)
                for row in comparison["rows"]
                if trails(row["share"][variant], row["share"][STOCK])
            ]
    return _verdict(loads, failures)


def full_coverage(comparisons: Comparisons, variant: str) -> Record:
    """The second target, by the medians."""
    rows = comparisons[FULL_LOAD]["rows"] if FULL_LOAD in comparisons else []
    measured = [row for row in rows if row["share"].get(variant)]
    failures = [
        _failure(row, FULL_LOAD, variant)
        for row in measured
        if row["share"][variant]["median"] < (least_share(row["group"]) or 0)
    ]
    return _verdict([FULL_LOAD] if measured else [], failures)


def nothing_shed(runs: Sequence[Record], variant: str) -> Record:
    """The third target, at each load at which stock's median run drops nothing."""

    def dropped(name: str, load: float) -> Record | None:
        own = (run for run in runs if (run["variant"], run["load"]) == (name, load))
        return spread(run["drop_share"] for run in own if not run["invalid"])

    loads, failures = [], []
    for load in sorted({run["load"] for run in runs}):
        stock, own = dropped(STOCK, load), dropped(variant, load)
        if stock and own and stock["median"] == 0:
            loads.append(load)
            if own["median"] > 0:
                failures.append({"load": load, "share": own})
    return _verdict(loads, failures)


def spool_filled(run: Record) -> bool:
    """For a run whose spool is as large as its memory."""
    return bool(run["spool_bytes"] >= FULL_SPOOL * run["memory"])


def _failure(row: Record, load: float, variant: str) -> Record:
    return {"group": row["group"], "name": row["name"], "load": load} | {
        "share": row["share"][variant],
        "stock_share": row["share"].get(STOCK),
    }


def _verdict(loads: Sequence[float], failures: Sequence[Record]) -> Record:
    return {"met": not failures if loads else None, "loads": loads, "failures": failures}
