"""Sets the captures' coverage side by side, and flags each row in which scap trails stock."""

from collections.abc import Sequence

from ..formats.jsonl import Record
from .coverage import GROUPS, Row
from .measure import spread

STOCK = "stock"
ABSENT = {"expected": 0, "found": 0, "share": None, "false": 0}


def compare_coverage(runs: Sequence[Record]) -> Record | None:
    """The runs are at one load. None if no valid run has coverage, as in the first release."""
    by_variant: dict[str, list[Record]] = {}
    for run in runs:
        scored = by_variant.setdefault(run["variant"], [])
        if not run.get("invalid") and run.get("coverage"):
            scored.append(run["coverage"])
    coverages = [one for scored in by_variant.values() for one in scored]
    if not coverages:
        return None
    ours = {run["variant"] for run in runs if run.get("capture") == "scap"}
    rows = [
        _compare_row((group, name), by_variant, ours)
        for group in GROUPS
        for name in sorted({name for one in coverages for name in one["rows"][group]})
    ]
    return {
        "variants": list(by_variant),
        "has_logs": any(one["has_logs"] for one in coverages),
        "has_stock": bool(by_variant.get(STOCK)),
        "rows": rows,
        "trails": [
            {"variant": variant, "group": row["group"], "name": row["name"]}
            | {"share": row["share"][variant], "stock_share": row["share"][STOCK]}
            for row in rows
            for variant in row["trails"]
        ],
    }


def trails(own: Record | None, stock: Record | None) -> bool:
    """Whether the best run is under stock's worst, which is beyond the spread of both."""
    return bool(own and stock and own["max"] < stock["min"])


def _compare_row(row: Row, by_variant: dict[str, list[Record]], ours: set[str]) -> Record:
    group, name = row
    tallies = {
        variant: [one["rows"][group].get(name, ABSENT) for one in scored]
        for variant, scored in by_variant.items()
    }
    share, false = (
        {variant: spread(tally[field] for tally in own) for variant, own in tallies.items()}
        for field in ("share", "false")
    )
    stock = share.get(STOCK)
    return {
        "group": group,
        "name": name,
        "expected": max(tally["expected"] for own in tallies.values() for tally in own),
        "share": share,
        "false": false,
        "trails": [
            variant for variant, own in share.items() if variant in ours and trails(own, stock)
        ],
    }
