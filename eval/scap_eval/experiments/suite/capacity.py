"""How much more load scap takes than the stock engine at its best, by two measures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ...engines.engine import Engine
from ...formats.jsonl import Record
from ...report.sections import plot, section, show
from ...rig.limit import DROP_THRESHOLD
from ...rig.search import search
from ..ceiling import TARGET_SHARE
from .lab import Lab, Subject

DETECTS, KEEPS_UP = "finds 99% of the attacks", "drops and sheds nothing"
CRITERIA: dict[str, Callable[[Record], bool]] = {
    DETECTS: lambda run: run["score"]["all"]["share"] >= TARGET_SHARE,
    KEEPS_UP: lambda run: run["drop_share"] < DROP_THRESHOLD,
}
PAGING, BYPASSING = "scap with its spool", "scap, tuned alike"
# Where each search begins, in L, and its first step.
SEARCHES = {
    (DETECTS, "stock"): (1.1, 1.2),  # tuning can itself miss over 1%
    (DETECTS, "tuned"): (1.1, 1.2),
    (DETECTS, "scap"): (3.3, 1.3),
    (DETECTS, PAGING): (8.0, 1.6),
    (KEEPS_UP, "tuned"): (1.1, 1.2),
    (KEEPS_UP, "scap"): (1.2, 1.2),
    (KEEPS_UP, BYPASSING): (1.4, 1.2),
}
TRIES = 6
LOWEST_LOAD = 0.4  # what fails there does not fail for its load, and slower replays take minutes


@dataclass(frozen=True)
class Trial:
    run: Record
    passed: bool

    @property
    def mbps(self) -> float:
        return float(self.run["replay"]["mbps"])

    @property
    def invalid(self) -> str | None:
        reason: str | None = self.run["invalid"]
        return reason


def capacity(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        title = f"The highest load: {subject.name}"
        yield lab.unless_quick(title) or _capacity(lab, subject, title)


def _engine(stock: Engine, criterion: str, variant: str) -> Engine:
    if variant == PAGING:
        return stock.using("scap")
    stock = stock.without_spool()
    if (criterion, variant) == (KEEPS_UP, "scap"):
        return stock.as_variant("scap", "deliver=streams", "bypass=no")
    if variant == BYPASSING:
        return stock.as_variant(BYPASSING, "deliver=streams").tuned_alike()
    return stock.using(variant)


def _highest(subject: Subject, criterion: str, variant: str) -> Record:
    engine, limit = _engine(subject.engine, criterion, variant), subject.limit_mbps

    def attempt(mbps: float) -> Trial:
        run = subject.replay(engine, mbps / limit) | {"load": mbps / limit}
        return Trial(run, not run["invalid"] and CRITERIA[criterion](run))

    start, stride = SEARCHES[criterion, variant]
    trials = search(attempt, start * limit, TRIES, stride, LOWEST_LOAD * limit)
    held = max((trial.run["load"] for trial in trials if trial.passed), default=None)
    valid = any(not trial.invalid for trial in trials)
    return {
        "invalid": None if valid else trials[-1].invalid,
        "load": held,
        "bounded": any(not t.invalid and t.run["load"] > (held or 0) for t in trials),
        "trials": [trial.run for trial in trials],
    }


def _pooled(run: Record, runs: Sequence[Record]) -> Record:
    """Tuning misses attacks by chance, so a search can fail at loads that the other one passes."""
    if (run["criterion"], run["variant"]) != (DETECTS, "tuned"):
        return run
    others = [other for other in runs if other["variant"] == "tuned" and other is not run]
    passed = [
        trial["load"]
        for other in others
        for trial in other["trials"]
        if other["criterion"] != DETECTS and not trial["invalid"] and CRITERIA[DETECTS](trial)
    ]
    return run | {"load": max([run["load"] or 0, *passed]) or None}


def _capacity(lab: Lab, subject: Subject, title: str) -> Record:
    runs = []
    for criterion in CRITERIA:
        runs += lab.sweep(
            ["capacity", subject.name],
            partial(_highest, subject),
            criterion=[criterion],
            variant=[variant for wanted, variant in SEARCHES if wanted == criterion],
        )
    runs = [_pooled(run, runs) for run in runs]
    loads = plot("Highest load", runs, ("criterion", "measure"), (lambda run: run["load"], "L"))
    held = {
        (point["x"], name): point["median"]
        for name, points in loads["series"].items()
        for point in points
    }
    sentences = []
    for criterion in CRITERIA:
        rival = max(("tuned", "stock"), key=lambda name: held.get((criterion, name), 0))
        ours, theirs = held.get((criterion, "scap")), held.get((criterion, rival))
        ratio = f": {ours / theirs:.2f} times as much" if ours and theirs else ""
        sentences.append(
            f"Without a spool, scap {criterion} up to {show(ours, '.2f', ' L')}, and the {rival} "
            f"engine up to {show(theirs, '.2f', ' L')}{ratio}."
        )
    sentences += dict.fromkeys(
        f"At no load tried is it true that {run['variant']} {run['criterion']}."
        for run in runs
        if not run["invalid"] and not run["load"]
    )
    sentences.append(
        f"With the same tuning, whose own skipping then counts for neither, scap {KEEPS_UP} up to "
        f"{show(held.get((KEEPS_UP, BYPASSING)), '.2f', ' L')}."
    )
    sentences.append(
        f"While its spool has room, scap {DETECTS} up to "
        f"{show(held.get((DETECTS, PAGING)), '.2f', ' L')}, many of them late."
    )
    if not all(run["bounded"] for run in runs):
        sentences.append("Some searches found no valid rate that failed, and so are lower bounds.")
    return section(title, " ".join(sentences), runs, [loads])
