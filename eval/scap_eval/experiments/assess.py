"""What an operator's sensor misses at which load, and the settings that were seen to help."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ..engines.engine import MIB, Engine
from ..errors import EvalError
from ..formats.flows import TCP, UDP
from ..formats.jsonl import Record
from ..report.coverage import FLAG, LEGEND, NO_LOGS, coverage_table, format_share, percent
from ..report.findings import PAGING, SCAP, Assessment, findings, mean_misses, worse_rules
from ..report.losses import LOSSES, loss_spreads
from ..report.sections import dropped_percent, found_percent, median, plot, section, valid
from ..report.tables import format_spread, limit_finding, limit_table
from ..rig.limit import Limit
from ..rig.process import engine_core, replayer_core
from ..scoring.calm import Calm
from ..scoring.comparison import compare_coverage
from ..scoring.measure import Bench
from ..terminal import complain

LOAD_AXIS = ("load", "load, in L")
MOST_RULES_LISTED = 25
MOST_NEVER_CUT = 8


def captures(stock: Engine) -> list[Engine]:
    """Any spool outlasts a short capture, so scap is also run without."""
    paging = stock.as_variant(PAGING, "spool-size=auto")
    return [stock, stock.using("tuned"), stock.as_variant(SCAP, "spool-size=0"), paging]


def assess(
    bench: Bench,
    stock: Engine,
    calm: Calm,
    limit: float,
    search: Limit | None,
    loads: Sequence[float],
    repeats: int,
) -> Assessment:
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

    runs, trials = measure(captures(stock), sorted(set(loads))), []
    if top := _at_highest_load(runs):
        others = [stock.as_variant(option, "spool-size=0", option) for option in remedies(top)]
        trials = measure(others, [top[0]["load"]])
    return Assessment(
        engine=stock.name,
        memory=stock.memory,
        slow=stock.slow,
        trace_bytes=bench.trace.size,
        limit_mbps=limit,
        search=search,
        labels=len(calm.labels),
        calm_found=len(calm.found),
        unsteady=calm.unsteady,
        shares_core=engine_core() == replayer_core(),
        runs=runs,
        trials=trials,
    )


def describe(assessed: Assessment) -> Record:
    """The findings, and the sections with the figures behind them."""
    sections, advised = [_by_load(assessed)], None
    if top := _at_highest_load(assessed.runs):
        settings = advice(top, assessed.trials, assessed.limit_mbps)
        sections += [missed_rules(top), settings]
        advised = settings["advised"]
    sections += [*_worse_rules(assessed), *_coverage(assessed)]
    search = asdict(assessed.search) if assessed.search else None
    if search:
        sections += [
            section("The search for L", limit_finding(search), [], [], [limit_table(search)])
        ]
    return {
        "limit_mbps": assessed.limit_mbps,
        "limit": search,
        "findings": findings(assessed, advised),
        "sections": sections,
    }


def _at_highest_load(runs: Sequence[Record]) -> list[Record]:
    """The highest, that is, at which scap has a valid run."""
    load = max((run["load"] for run in valid(runs) if run["variant"] == SCAP), default=None)
    return [run for run in runs if run["load"] == load]


def _by_load(assessed: Assessment) -> Record:
    runs = assessed.runs
    variants = list(dict.fromkeys(run["variant"] for run in runs))
    found: list[list[object]] = [["attacks found at", *variants]]
    missing: list[list[object]] = [["packets", *variants]]
    for load in assessed.loads:
        cells = (format_share(assessed.found(name, load)) for name in variants)
        found.append([f"{load:g} L, {load * assessed.limit_mbps:,.0f} Mbit/s", *cells])
        losses = [loss_spreads(assessed.valid(name, load)) for name in variants]
        for kind, words in LOSSES.items():
            cells = (format_spread(one[kind], ".1%") for one in losses)
            missing.append([f"{words} at {load:g} L", *cells])
    plots = [
        plot("Detection", runs, LOAD_AXIS, (found_percent, "attacks found, % of calm")),
        plot(
            "Dropped by stock; shed or lost by scap",
            runs,
            LOAD_AXIS,
            (dropped_percent, "packets, %"),
        ),
    ]
    finding = "Each figure is the median of the valid runs, with their range if they differ."
    return section("Detection by load", finding, runs, plots, [found, missing])


def missed_rules(runs: Sequence[Record]) -> Record:
    """The runs are all at one load."""
    misses = {
        name: mean_misses([run for run in valid(runs) if run["variant"] == name])
        for name in dict.fromkeys(run["variant"] for run in valid(runs))
    }
    totals = Counter[tuple[int, str]]()
    for own in misses.values():
        totals.update(own)
    ranked = sorted(totals, key=lambda rule: (-misses[SCAP].get(rule, 0), -totals[rule]))
    rows: list[list[object]] = [["sid", "rule", *misses]]
    for rule in ranked[:MOST_RULES_LISTED]:
        rows.append([*rule, *(f"{own.get(rule, 0):.4g}" for own in misses.values())])
    finding = f"Rules that missed an alert with some capture: {len(ranked)}."
    if ranked:
        finding += " The table has the mean misses a run, for the rules that scap misses most."
    return section(f"Misses at {runs[0]['load']:g} L", finding, tables=[rows] if ranked else [])


def _worse_rules(assessed: Assessment) -> Iterator[Record]:
    if not (rules := worse_rules(assessed)):
        return
    rows: list[list[object]] = [["sid", "rule", "capture", "load", "its misses", "stock's"]]
    for rule in rules[:MOST_RULES_LISTED]:
        misses = (f"{count:.4g}" for count in (rule.ours, rule.stock))
        rows.append([rule.sid, rule.message, rule.variant, f"{rule.load:g} L", *misses])
    finding = "The table has the mean misses a run, with the largest difference first."
    if len(rules) > MOST_RULES_LISTED:
        finding += f" It leaves out {len(rules) - MOST_RULES_LISTED} rows; --json has every miss."
    yield section("Rules on which scap missed more than stock", finding, tables=[rows])


def _coverage(assessed: Assessment) -> Iterator[Record]:
    for load in reversed(assessed.loads):
        if comparison := compare_coverage(assessed.at(load)):
            finding = f"{LEGEND} {FLAG} marks a capture whose best run is under stock's worst."
            finding += f" {NO_LOGS}" * (not comparison["has_logs"])
            title = f"By class of rule, severity and log at {load:g} L"
            tables = [coverage_table(comparison)]
            yield section(title, finding, tables=tables) | {"coverage": comparison}


def remedies(runs: Sequence[Record]) -> list[str]:
    """Options worth trying against what scap missed."""
    misses = [
        label for run in valid(runs) if run["variant"] == SCAP for label in run["score"]["misses"]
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


def _found(runs: Sequence[Record], variant: str) -> str:
    found = median(runs, found_percent, variant=variant)
    return "(no valid run)" if found is None else f"{percent(found / 100)}%"


def advice(runs: Sequence[Record], trials: Sequence[Record], limit: float) -> Record:
    """Recommends only what beat the defaults in every run."""
    load = runs[0]["load"]
    best = max(found_percent(run) or 0 for run in valid(runs) if run["variant"] == SCAP)
    lines = [f"At {load:g} L without a spool, scap's defaults find {_found(runs, SCAP)}."]
    rows: list[list[object]] = [["option", "attacks found"]]
    helpful = {}
    for option in dict.fromkeys(run["variant"] for run in trials):
        shares = [found_percent(run) or 0 for run in valid(trials) if run["variant"] == option]
        rows.append([option, _found(trials, option)])
        if shares and min(shares) > best:
            helpful[option] = min(shares)
    if advised := max(helpful, key=lambda name: helpful[name], default=None):
        lines.append(f"Use {advised}, which found at least {percent(helpful[advised] / 100)}%.")
    elif trials:
        lines.append("No option that was tried does better; for this load to last, add workers.")
    tuned = median(runs, found_percent, variant="tuned")
    if tuned is not None and tuned > max([best, *helpful.values()]):
        lines.append(f"The tuned stock engine finds more: {tuned:.1f}%.")
    if load > 1:
        minute = math.ceil((load - 1) * limit * 1e6 / 8 * 60 / MIB)
        lines.append(
            f"With paging it finds {_found(runs, PAGING)}; "
            f"each minute at this load needs up to {minute:,} MiB of spool-size."
        )
    tables = [rows] if trials else []
    return section("Settings", " ".join(lines), trials, tables=tables) | {"advised": advised}
