"""The coverage experiment's verdicts, as sentences and as tables with a column for each capture."""

from collections.abc import Iterable, Mapping, Sequence

from ..formats.jsonl import Record
from ..scoring.comparison import STOCK
from ..scoring.measure import spread
from ..scoring.targets import (
    FULL_LOAD,
    LEAST_OF_ALL,
    LEAST_OF_CLASS,
    TIMES_TUNED,
    Comparisons,
    least_share,
)
from .coverage import coverage_table, format_share, percent, row_title
from .losses import LOSSES, loss_spreads
from .sections import valid
from .tables import format_spread

TARGETS = {
    "never_worse": "1. Nothing is under stock",
    "full_coverage": f"2. At {FULL_LOAD} L, {LEAST_OF_ALL:.0%} of all alerts and "
    f"{LEAST_OF_CLASS:.0%} of each class",
    "nothing_shed": "3. Nothing is shed where stock drops nothing",
}
TUNED = "tuned"
MOST_NAMED = 6

Table = list[list[object]]
Verdicts = Mapping[str, Record]  # by capture: one for each target, and "highest"


def loads_text(loads: Iterable[float]) -> str:
    return f"{', '.join(f'{load:g}' for load in sorted(set(loads)))} L"


def verdict_text(verdict: Record) -> str:
    if verdict["met"] is None:
        return "not measured"
    if verdict["met"]:
        return f"met at {loads_text(verdict['loads'])}"
    return f"NOT MET at {loads_text(failure['load'] for failure in verdict['failures'])}"


def is_bound(edge: Record) -> bool:
    """Whether the search ended before it found where the criterion fails."""
    return bool(edge["failed"] is None or edge["out_of_reach"])


def edge_text(edge: Record | None) -> str:
    if edge is None:
        return "not measured"
    if edge["held"] is None:
        return f"none from {edge['failed']:g} L" if edge["failed"] else "no valid run"
    bound = "at least " * is_bound(edge)
    return f"{bound}{edge['held']:g} L" + ", unconfirmed" * (not edge["confirmed"])


def _over_tuned(verdicts: Verdicts, variant: str) -> str:
    ours, theirs = (verdicts.get(name, {}).get("highest") for name in (variant, TUNED))
    if variant in (STOCK, TUNED) or not ours or not theirs:
        return ""
    if not ours["held"]:
        return "NOT MET" if ours["failed"] else "not measured"
    if not (their_load := theirs["held"] or theirs["failed"]):
        return "not measured"
    times = ours["held"] / their_load
    # Where tuned holds at no load, the lowest that was tried gives only a bound.
    may_be_more = is_bound(ours) or not theirs["held"]
    may_be_less = theirs["held"] and is_bound(theirs)
    if may_be_more and may_be_less:
        return "undecided"
    if may_be_more:
        return f"{'met' if times >= TIMES_TUNED else 'undecided'}: over {times:.1f}"
    if may_be_less:
        return f"{'undecided' if times >= TIMES_TUNED else 'NOT MET'}: under {times:.1f}"
    return f"{'met' if times >= TIMES_TUNED else 'NOT MET'}: {times:.1f}"


def targets_table(verdicts: Verdicts) -> Table:
    def row(target: str) -> list[object]:
        cells = (
            "-" if (name, target) == (STOCK, "never_worse") else verdict_text(own[target])
            for name, own in verdicts.items()
        )
        return [TARGETS[target], *cells]

    highest = [
        "-" if name == STOCK else edge_text(own["highest"]) for name, own in verdicts.items()
    ]
    return [
        ["target", *verdicts],
        row("never_worse"),
        row("full_coverage"),
        ["   The highest load at which that holds", *highest],
        [
            f"   At least {TIMES_TUNED} times that of tuned",
            *(_over_tuned(verdicts, name) or "-" for name in verdicts),
        ],
        row("nothing_shed"),
    ]


def classes_table(verdicts: Verdicts, comparisons: Comparisons) -> Table:
    """The first two targets, row by row."""
    rows = {(row["group"], row["name"]): row for one in comparisons.values() for row in one["rows"]}

    def cell(group: str, name: str, own: Record) -> str:
        words = []
        for number, target in enumerate(("never_worse", "full_coverage"), 1):
            if own[target]["met"] is None or (number == 2 and not least_share(group)):
                continue
            failed = [
                f for f in own[target]["failures"] if (f["group"], f["name"]) == (group, name)
            ]
            where = f" at {loads_text(one['load'] for one in failed)}" * (number == 1)
            words.append(f"{number}: NOT MET{where}" if failed else f"{number}: met")
        return "; ".join(words) or "-"

    table: Table = [["targets 1 and 2", *verdicts]]
    for key, row in rows.items():
        if row["expected"]:
            table.append([row_title(row), *(cell(*key, own) for own in verdicts.values())])
    return table


def load_table(load: float, comparison: Record, runs: Sequence[Record]) -> Table:
    """The coverage at one load, and what became of the packets."""
    table = coverage_table(comparison)
    table[0][0] = f"share of calm at {load:g} L"
    own = [[run for run in runs if run["variant"] == name] for name in comparison["variants"]]
    for kind, title in LOSSES.items():
        shares = (format_spread(loss_spreads(one)[kind], ".2%") for one in own)
        table.append([f"packets {title}", "", *shares])
    spools = [spread(run["spool_bytes"] / run["memory"] for run in valid(one)) for one in own]
    cells = (format_spread(one, ".0%") if one and one["max"] > 0.01 else "-" for one in spools)
    table.append(["spool used", "", *cells])
    table.append(["valid runs", "", *(f"{len(valid(one))} of {len(one)}" for one in own)])
    return table


def finding(verdicts: Verdicts) -> str:
    """Each target for each of scap's captures, with what fails it."""
    ours = [name for name in verdicts if name not in (STOCK, TUNED)]
    sentences = [
        f"{title}: {'; '.join(_outcome(name, verdicts[name][target]) for name in ours)}."
        for target, title in TARGETS.items()
        if ours
    ]
    edges = [f"{name}: {edge_text(v['highest'])}" for name, v in verdicts.items() if v["highest"]]
    if edges:
        sentences.append(f"The highest load at which the second holds: {'; '.join(edges)}.")
    return " ".join(sentences) or "No capture with scap was run."


def _outcome(variant: str, verdict: Record) -> str:
    worst: dict[str, str] = {}
    for failure in sorted(verdict["failures"], key=lambda failure: failure["share"]["median"]):
        if "group" in failure:
            title = row_title(failure)
            worst.setdefault(title, f"{title} {percent(failure['share']['median'])}%")
        else:
            worst[str(failure["load"])] = f"{format_share(failure['share'])} of the packets"
    named = list(worst.values())
    if len(named) > MOST_NAMED:
        named[MOST_NAMED:] = [f"{len(named) - MOST_NAMED} more"]
    return f"for {variant}, {verdict_text(verdict)}" + f" ({', '.join(named)})" * bool(named)
