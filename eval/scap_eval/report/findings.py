"""What an assessment means: the answer in plain words, and every reason to doubt it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ..engines.engine import MIB, PROPER_NAMES
from ..formats.jsonl import Record
from ..rig.limit import DROP_THRESHOLD, Limit
from ..scoring.comparison import compare_coverage
from ..scoring.coverage import ALL, LOG
from ..scoring.measure import SUSTAINED_FACTOR, spread
from .coverage import percent, row_title
from .losses import was_absorbed
from .sections import valid

STOCK, TUNED, SCAP, PAGING = "stock", "tuned", "scap", "scap, paging"
LASTING_SECONDS = 5
WIDE_SEARCH = 1.25  # between the rate that passed and the one that did not
MOST_NAMED = 3  # in a caveat; the tables have the rest
CLEAR_DROP_SHARE = 0.01  # at L itself, a few drops are chance


@dataclass(frozen=True)
class Assessment:
    """All that was measured. Each run has its "load", as a multiple of limit_mbps."""

    engine: str
    memory: int
    slow: float
    trace_bytes: int
    limit_mbps: float
    search: Limit | None  # None if the user gave L
    labels: int
    calm_found: int
    unsteady: int
    shares_core: bool  # with the replayer
    runs: Sequence[Record]
    trials: Sequence[Record]  # of other settings

    @property
    def loads(self) -> list[float]:
        return sorted({run["load"] for run in self.runs})

    def at(self, load: float) -> list[Record]:
        return [run for run in self.runs if run["load"] == load]

    def valid(self, variant: str, load: float) -> list[Record]:
        return [run for run in valid(self.at(load)) if run["variant"] == variant]

    def found(self, variant: str, load: float) -> Record | None:
        return spread(run["score"]["all"]["share"] for run in self.valid(variant, load))


class WorseRule(NamedTuple):
    """The misses are the means of the runs."""

    sid: int
    message: str
    variant: str
    load: float
    ours: float
    stock: float


def mean_misses(runs: Sequence[Record]) -> dict[tuple[int, str], float]:
    """By each rule's sid and message. The runs are valid, and of one capture at one load."""
    missed = Counter[tuple[int, str]]()
    for run in runs:
        for rule in run["coverage"]["missed_rules"]:
            missed[rule["sid"], rule["message"]] += rule["missed"]
    return {rule: count / len(runs) for rule, count in missed.items()}


def worse_rules(assessed: Assessment) -> list[WorseRule]:
    """Wherever scap missed more of a rule than stock did, the largest difference first."""
    found = []
    for load in assessed.loads:
        if not (theirs := assessed.valid(STOCK, load)):
            continue
        stock = mean_misses(theirs)
        for variant in (SCAP, PAGING):
            found += [
                WorseRule(*rule, variant, load, ours, stock.get(rule, 0))
                for rule, ours in mean_misses(assessed.valid(variant, load)).items()
                if ours > stock.get(rule, 0)
            ]
    return sorted(found, key=lambda rule: (rule.stock - rule.ours, rule.sid))


def findings(assessed: Assessment, advised: str | None) -> list[Record]:
    """The one list from which both the page and the terminal are written."""
    losses = [*_rules_worse_than_stock(assessed), *_coverage_worse_than_stock(assessed)]
    doubts = (_of_limit, _of_rules, _of_duration, _of_false_alerts, _of_runs, _of_set_up)
    caveats = [*losses, *(text for check in doubts for text in check(assessed))]
    answer = list(_answer(assessed, advised))
    if losses:
        answer.append("In some respects scap does worse than stock capture: see the first caveats.")
    if caveats:
        answer.append(f"Read the {_counted(len(caveats), 'caveat')} before you rely on this.")
    texts = {"answer": answer, "caveat": caveats}
    return [{"kind": kind, "text": text} for kind in texts for text in texts[kind]]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(loads: Sequence[float]) -> str:
    *others, last = (f"{load:g}" for load in loads)
    return f"{', '.join(others)} and {last} L" if others else f"{last} L"


def _answer(assessed: Assessment, advised: str | None) -> Iterator[str]:
    name, limit, search = PROPER_NAMES[assessed.engine], assessed.limit_mbps, assessed.search
    loads = [at for at in assessed.loads if assessed.found(STOCK, at) and assessed.found(SCAP, at)]
    if loads:
        yield from _outcome(assessed, loads[-1])
    else:
        yield "There is none: at no load did both stock capture and scap have a valid run."
    pace = "is taken to keep up with" if search is None else "keeps up with"
    bound = " at least" * bool(search and search.failed_mbps is None)
    yield (
        f"With its stock capture, {name} {pace}{bound} {limit:,.0f} Mbit/s of this traffic. That "
        f"limit is called L: the highest rate at which it drops under {DROP_THRESHOLD:.2%} of the "
        "packets." + (f" The figures above are for {loads[-1]:g} times L." if loads else "")
    )
    if advised:
        yield f"With the option {advised}, scap found more in every run than with its defaults."


def _outcome(assessed: Assessment, load: float) -> Iterator[str]:
    def median(shares: Record | None) -> str | None:
        return f"{percent(shares['median'])}%" if shares else None

    variants = (STOCK, SCAP, PAGING)
    stock, scap, paging = (median(assessed.found(name, load)) for name in variants)
    yield (
        f"At {load * assessed.limit_mbps:,.0f} Mbit/s of this traffic, "
        f"{PROPER_NAMES[assessed.engine]} with its stock capture finds {stock} of the attacks that "
        f"it finds when it has time. With scap it finds {scap}"
        + (f", or {paging} while a spool on disk can take the backlog." if paging else ".")
    )
    stock, scap, paging = (
        median(spread(map(_share_of_logs, assessed.valid(name, load)))) for name in variants
    )
    if stock and scap:
        yield (
            f"Of its log records, stock capture keeps {stock} and scap {scap}"
            + (f", or {paging} with the spool." if paging else ".")
        )


def _share_of_logs(run: Record) -> float | None:
    tallies = run["coverage"]["rows"][LOG].values()
    expected = sum(tally["expected"] for tally in tallies)
    return sum(tally["found"] for tally in tallies) / expected if expected else None


def _with_spool(variant: str) -> str:
    return " with a spool" * (variant == PAGING)


def _first_few(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return "; ".join([*names[:MOST_NAMED], *[f"and {more} more"] * (more > 0)])


def _rules_worse_than_stock(assessed: Assessment) -> Iterator[str]:
    worst: dict[int, WorseRule] = {}
    for rule in worse_rules(assessed):
        worst.setdefault(rule.sid, rule)
    named = [
        f"sid {rule.sid}, {rule.message} ({rule.ours:.4g} misses a run against {rule.stock:.4g}, "
        f"at {rule.load:g} L{_with_spool(rule.variant)})"
        for rule in worst.values()
    ]
    if named:
        yield f"scap missed more than stock on {_counted(len(named), 'rule')}: {_first_few(named)}."


def _coverage_worse_than_stock(assessed: Assessment) -> Iterator[str]:
    for load, variant in product(reversed(assessed.loads), (SCAP, PAGING)):
        comparison = compare_coverage(assessed.at(load)) or {"trails": []}
        rows = [
            (row["share"]["median"], row["stock_share"]["median"], row_title(row))
            for row in comparison["trails"]
            if row["variant"] == variant
        ]
        named = [
            f'"{title}" ({percent(ours)}% against {percent(stock)}%)'
            for ours, stock, title in sorted(rows, key=lambda row: row[0] - row[1])
        ]
        if named:
            yield f"At {load:g} L{_with_spool(variant)}, scap trails stock in {_first_few(named)}."


def _of_limit(assessed: Assessment) -> Iterator[str]:
    search = assessed.search
    if search is None:
        yield "L was given, not measured. If it is wrong, so is every multiple of it."
    elif search.failed_mbps is None:
        yield (
            "L is only a lower bound: no valid replay was fast enough to make stock capture drop. "
            "The true L is higher, so each load is a smaller multiple of it than stated. Use "
            "--slow, or more --replays."
        )
    elif search.failed_mbps > WIDE_SEARCH * search.mbps:
        yield (
            f"L is only known to lie between {search.mbps:,.0f} and {search.failed_mbps:,.0f} "
            "Mbit/s, and the lower rate was taken. Allow more --replays."
        )
    drops = {
        load: shares["median"]
        for load in assessed.loads
        if (shares := spread(run["drop_share"] for run in assessed.valid(STOCK, load)))
    }
    if unloaded := [load for load in drops if load > 1 and drops[load] < DROP_THRESHOLD]:
        yield f"Stock capture dropped nothing at {_listed(unloaded)}, so that was no overload."
    if overrun := [load for load in drops if load <= 1 and drops[load] > CLEAR_DROP_SHARE]:
        yield (
            f"Stock capture dropped {drops[overrun[0]]:.1%} at {overrun[0]:g} L, where it should "
            "keep up. L is too high, or something else was using the machine."
        )


def _of_rules(assessed: Assessment) -> Iterator[str]:
    if failed := max((run.get("rules_failed", 0) for run in assessed.runs), default=0):
        yield (
            f"{_counted(failed, 'rule')} did not load. What they would find, and what they would "
            "cost, is in no figure here. --keep DIR saves the engine's log, which names them."
        )
    if unfound := assessed.labels - assessed.calm_found:
        yield (
            f"Even when calm, the engine misses {unfound:,} of the {assessed.labels:,} labelled "
            "attacks, or finds them only at some pace. No share counts those."
        )
    if assessed.unsteady:
        yield (
            f"{_counted(assessed.unsteady, 'alert')} came in only one of two calm runs at "
            "different paces, as those of thresholds can. They count as neither missed nor false."
        )


def _of_duration(assessed: Assessment) -> Iterator[str]:
    overloads = [load for load in assessed.loads if load > 1]
    seconds = {
        load: min(run["replay"]["seconds"] for run in runs)
        for load in overloads
        if (runs := valid(assessed.at(load)))
    }
    if short := [load for load in seconds if seconds[load] < LASTING_SECONDS]:
        times = ", ".join(f"{seconds[load]:.2g} s" for load in short)
        yield (
            f"The load of {_listed(short)} lasted only {times}. That is a burst, and a lasting "
            "overload can cost more. Give a longer capture, or use --slow."
        )
    if (memories := assessed.trace_bytes / assessed.memory) < SUSTAINED_FACTOR:
        yield (
            f"The traffic is only {int(10 * memories) / 10:.1f} times the "
            f"{assessed.memory // MIB} MiB of memory, so buffering hides part of the overload. "
            f"For {SUSTAINED_FACTOR} times, give a longer capture or less --memory."
        )
    spooled = {load: assessed.valid(PAGING, load) for load in overloads}
    if paged := [
        load for load in overloads if any(r["accounting"]["stats"]["paged"] for r in spooled[load])
    ]:
        whole = all(was_absorbed(run) for load in paged for run in spooled[load])
        yield (
            f"The spool absorbed {'' if whole else 'part of '}the load of {_listed(paged)}, so "
            "the figures with a spool hold for a burst of this size. For an overload that lasts, "
            "read those without one."
        )


def _of_false_alerts(assessed: Assessment) -> Iterator[str]:
    most = Counter[str]()
    for run in valid(assessed.runs):
        false = run["coverage"]["rows"][ALL]["alerts"]["false"]
        most[run["capture"]] = max(most[run["capture"]], false)
    if most[SCAP]:
        yield (
            f"scap raised up to {_counted(most[SCAP], 'false alert')} in a run, which the calm run "
            f"does not have. Stock capture raised up to {most[STOCK]:,}."
        )


def _of_runs(assessed: Assessment) -> Iterator[str]:
    cases = dict.fromkeys((run["variant"], run["load"]) for run in assessed.runs)
    counts = {case: len(assessed.valid(*case)) for case in cases}
    runs = [*assessed.runs, *assessed.trials]
    if invalid := [run for run in runs if run["invalid"]]:
        lacking = [f"{name} at {load:g} L" for (name, load), count in counts.items() if not count]
        yield (
            f"{len(invalid)} of the {len(runs)} runs are invalid and left out, the first because "
            f"{invalid[0]['invalid']}."
            + f" There is no result for {'; '.join(lacking)}."
            * bool(lacking)
        )
    if 1 in counts.values():
        yield "Figures that rest on a single run have no range, and a small difference is chance."
    accounts = [run["accounting"] for run in valid(runs) if run["accounting"]]
    if wrong := sum(not (one["counters_add_up"] and one["seen_equals_sent"]) for one in accounts):
        yield f"In {_counted(wrong, 'run')}, scap's counters did not account for every packet sent."


def _of_set_up(assessed: Assessment) -> Iterator[str]:
    if assessed.slow > 1:
        yield (
            f"The engine's core was slowed {assessed.slow:g} times for every capture alike. The "
            "rates in Mbit/s are those of the slowed core."
        )
    if assessed.shares_core:
        yield "The machine has one core, so the replayer took CPU from the engine."
