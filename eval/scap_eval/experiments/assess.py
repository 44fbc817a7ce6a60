"""What an operator's sensor misses at which load, and the settings that were seen to help."""

import math
from collections import Counter
from collections.abc import Sequence

from ..engines.engine import MIB, Engine
from ..errors import EvalError
from ..formats.flows import TCP, UDP
from ..formats.jsonl import Record
from ..report.sections import dropped_percent, found_percent, median, plot, section, show, valid
from ..scoring.matching import Score
from ..scoring.measure import SUSTAINED_FACTOR, Bench
from ..terminal import complain

LOAD_AXIS = ("load", "load, in L")
MOST_RULES_LISTED = 25
MOST_NEVER_CUT = 8
PAGING = "scap, paging"


def captures(stock: Engine) -> list[Engine]:
    """Any spool outlasts a short capture, so scap is also run without."""
    paging = stock.as_variant(PAGING, "spool-size=auto")
    return [stock, stock.using("tuned"), stock.as_variant("scap", "spool-size=0"), paging]


def assess(
    bench: Bench, stock: Engine, calm: Score, limit: float, loads: Sequence[float], repeats: int
) -> list[Record]:
    def attempt(engine: Engine, load: float) -> Record:
        try:
            return bench.record(bench.replay(engine, load * limit), calm)
        except EvalError as error:
            complain(f"{engine}: {error}")  # the other runs are still worth having
            return {"variant": engine.title, "invalid": str(error)}

    def measure(engines: Sequence[Engine], at: Sequence[float]) -> list[Record]:
        return [
            attempt(engine, load) | {"load": load}
            for _ in range(repeats)
            for load in at
            for engine in engines
        ]

    runs = measure(captures(stock), sorted(set(loads)))
    reached = [run["load"] for run in valid(runs) if run["variant"] == "scap"]
    sections = [_by_load(runs, limit, bench.is_sustained(stock))]
    if reached:
        top = [run for run in runs if run["load"] == max(reached)]
        trials = [stock.as_variant(option, "spool-size=0", option) for option in remedies(top)]
        sections += [missed_rules(top), advice(top, measure(trials, [max(reached)]), limit)]
    return sections


def _by_load(runs: Sequence[Record], limit: float, sustained: bool) -> Record:
    variants = list(dict.fromkeys(run["variant"] for run in runs))
    rows: list[list[object]] = [["attacks found at", *variants]]
    for load in dict.fromkeys(run["load"] for run in runs):
        shares = (median(runs, found_percent, variant=name, load=load) for name in variants)
        cells = (show(share, unit="%") for share in shares)
        rows.append([f"{load:g} L, {load * limit:.0f} Mbit/s", *cells])
    finding = f"Loads are multiples of L, taken as {limit:.0f} Mbit/s."
    if not sustained:
        finding += (
            f" The capture is under {SUSTAINED_FACTOR} times the memory, so buffering hides part "
            "of the overload: give a longer one, or less --memory."
        )
    plots = [
        plot("Detection", runs, LOAD_AXIS, (found_percent, "attacks found, % of calm")),
        plot("Dropped or shed", runs, LOAD_AXIS, (dropped_percent, "packets, %")),
    ]
    return section("Detection by load", finding, runs, plots, [rows])


def missed_rules(runs: Sequence[Record]) -> Record:
    """The runs are all at one load."""
    usable = valid(runs)
    counts = Counter(run["variant"] for run in usable)
    misses: dict[tuple[int, str], Counter[str]] = {}
    for run in usable:
        for label in run["score"]["misses"]:
            misses.setdefault((label["sid"], label.get("kind", "")), Counter())[run["variant"]] += 1
    ranked = sorted(misses.items(), key=lambda item: (-item[1]["scap"], -item[1].total()))
    rows: list[list[object]] = [["sid", "rule", *counts]]
    for rule, missed in ranked[:MOST_RULES_LISTED]:
        rows.append([*rule, *(f"{missed[name] / counts[name]:.3g}" for name in counts)])
    finding = f"{len(misses)} rules missed an attack with some capture."
    if misses:
        finding += " The table has the mean misses a run, for the rules that scap misses most."
    return section(f"Misses at {runs[0]['load']:g} L", finding, tables=[rows] if misses else [])


def remedies(runs: Sequence[Record]) -> list[str]:
    """Options worth trying against what scap missed."""
    misses = [
        label for run in valid(runs) if run["variant"] == "scap" for label in run["score"]["misses"]
    ]
    if not misses:
        return []
    ports = Counter(label["dst_port"] for label in misses if label["proto"] in (TCP, UDP))
    listed = ",".join(str(port) for port, _ in sorted(ports.most_common(MOST_NEVER_CUT)))
    return [
        "head=64K",
        "head=4K",
        "triage-budget=25",
        *([f'never-cut="{listed}"'] if ports else []),
    ]


def advice(runs: Sequence[Record], trials: Sequence[Record], limit: float) -> Record:
    """Recommends only what beat the defaults in every run."""
    load = runs[0]["load"]
    best = max(found_percent(run) or 0 for run in valid(runs) if run["variant"] == "scap")
    found = median(runs, found_percent, variant="scap")
    lines = [f"At {load:g} L without a spool, scap's defaults find {show(found, unit='%')}."]
    rows: list[list[object]] = [["option", "attacks found"]]
    helpful = {}
    for option in dict.fromkeys(run["variant"] for run in trials):
        shares = [found_percent(run) or 0 for run in valid(trials) if run["variant"] == option]
        rows.append([option, show(median(trials, found_percent, variant=option), unit="%")])
        if shares and min(shares) > best:
            helpful[option] = min(shares)
    if helpful:
        option = max(helpful, key=lambda name: helpful[name])
        lines.append(f"Use {option}, which found at least {helpful[option]:.1f}%.")
    elif trials:
        lines.append("No option that was tried does better; for this load to last, add workers.")
    tuned = median(runs, found_percent, variant="tuned")
    if tuned is not None and tuned > max([best, *helpful.values()]):
        lines.append(f"The tuned stock engine finds more: {tuned:.1f}%.")
    if load > 1:
        minute = math.ceil((load - 1) * limit * 1e6 / 8 * 60 / MIB)
        lines.append(
            f"With paging it finds {show(median(runs, found_percent, variant=PAGING), unit='%')}; "
            f"each minute at this load needs up to {minute:,} MiB of spool-size."
        )
    return section("Settings", " ".join(lines), trials, tables=[rows] if trials else [])
