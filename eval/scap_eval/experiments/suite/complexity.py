"""Crafted slow packets (section 6.4.2), and the timer that catches them (section 6.2)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scap_traces import crafted

from ...engines.engine import Engine
from ...engines.locate import find_slow_rules
from ...engines.runs import run_file
from ...formats.jsonl import Record
from ...report.sections import buffers_plot, found_percent, median, plot, section, show, skipped
from ...rig.scratch import scratch
from ...trace import write_trace
from ..crafting import BACKGROUND_LOAD, with_limit_lifted
from ..detection import detection
from ..pcre import ONE_CONNECTION, Experiment
from .discarding import FOUND
from .lab import ROOMY_MEMORY, Lab
from .subject import Subject

COST_MS = 20
RATES = (30, 1000)  # crafted packets a second: under a core's worth, and twenty
LEAST_SECONDS = 6  # of background traffic
LOW_US, HIGH_US = 50, 1000
TIMER_COLUMNS = {"equations": "printed_us", "simulation": "simulated_packet_end_us"}
LIMITED = "stock, limit on"


def _slow_rules(lab: Lab, engine: Engine) -> Path:
    return find_slow_rules(engine.name, lab.options)


def _lifted(lab: Lab, engine: Engine) -> Engine:
    rules = [*engine.rules, _slow_rules(lab, engine)]
    return with_limit_lifted(replace(engine, rules=rules), COST_MS)


def _limited(lab: Lab, engine: Engine) -> Engine:
    """The same rule without /O, so that the engine's usual match limit applies."""
    path = lab.options.out / f"{engine.name}-limited.rules"
    path.write_text(_slow_rules(lab, engine).read_text().replace('/O"', '/"'))
    return replace(engine, rules=[*engine.rules, path], variant=LIMITED)


def _loss(run: Record) -> float:
    """What is still deferred when a run is stopped has not been lost."""
    dropped = run["shed"] + run["lost"] if run["capture"] == "scap" else run["dropped"]
    return float(100 * dropped / run["sent"])


def _matches_late(engine: Engine) -> Record:
    """Whether the slow rule alerts on a payload that matches only after the backtracking."""
    payload = crafted.with_match(crafted.slow_payload(engine.name, COST_MS))
    with scratch(engine.work_dir) as directory:
        trace = write_trace(directory / "match.pcap", crafted.connection([payload]).frames)
        run = run_file(engine, trace)
    alerted = any(alert.sid == crafted.SLOW_SID for alert in run.outcome.alerts)
    return {"invalid": run.invalid(), "alerted": alerted}


def pcre(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        title = f"PCRE backtracking: {subject.name}"
        if _slow_rules(lab, subject.engine).exists():
            yield _pcre(lab, subject, title)
        else:
            yield skipped(title, "the slow rules were not found; pass --slow-rules DIR")


def _pcre(lab: Lab, subject: Subject, title: str) -> Record:
    # The crafted packets make the overload here, and their cost is that of a core at full speed.
    stock = replace(subject.engine, slow=1)
    lifted = _lifted(lab, stock)
    engines = {
        "stock": lifted,
        "tuned": lifted.using("tuned"),
        LIMITED: _limited(lab, stock),
        "scap": lifted.using("scap").with_defaults("drain-time=0s"),
    }
    most_mbps = subject.bench.trace.size * 8e-6 / LEAST_SECONDS
    mbps = min(BACKGROUND_LOAD * subject.limit_mbps * subject.engine.slow, most_mbps)
    experiment = Experiment(subject.bench, lifted, subject.calm, mbps, COST_MS, lab.pick(60, 5))
    cases = [{"rate": RATES[0], "variant": name} for name in ("stock", "scap")]
    runs = lab.in_turns(
        ["pcre", subject.name],
        lambda rate, variant: experiment.run(engines[variant], ONE_CONNECTION, rate),
        [*cases, *({"rate": RATES[-1], "variant": name} for name in engines)],
    )

    def fate(variant: str) -> str:
        key = ["late match", subject.name, variant]
        result = lab.journal.step(key, lambda: _matches_late(engines[variant]))
        return "not measured" if result["invalid"] else "found" if result["alerted"] else "missed"

    shares = "; ".join(
        f"{name} {show(median(runs, found_percent, variant=name, rate=RATES[-1]), unit='%')}"
        for name in engines
    )
    axis = ("rate", f"crafted packets a second, nominally {COST_MS} ms each")
    return section(
        title,
        f"Attacks found at {RATES[-1]:,} crafted packets a second: {shares}. One that matches only "
        f"after the backtracking is {fate(LIMITED)} with the limit on and {fate('stock')} without.",
        runs,
        [
            plot("Dropped or shed", runs, axis, (_loss, "packets, %"), "x"),
            plot("Detection", runs, axis, FOUND, "x"),
            buffers_plot(
                "Buffers at the highest rate, until the run is stopped",
                [run for run in runs if run["rate"] == RATES[-1]],
            ),
        ],
        paper="Figures 6.4 to 6.6: stock Snort misses attacks from about 100 crafted packets a "
        "minute, and all at 100,000. Paging misses none up to a million. Today's engines have a "
        "match limit by default, so this holds only for rules that lift it.",
    )


def watchdog(lab: Lab) -> Iterator[Record]:
    for engine in lab.pick(lab.engines, [lab.prefer("snort")]):
        title = f"Time to catch a slow flow: {engine.proper_name}"
        if _slow_rules(lab, engine).exists():
            # A run that loses a packet is invalid, and a small ring overflows in any short pause.
            roomy = replace(engine, rules=[], memory=ROOMY_MEMORY)
            yield _watchdog(lab, _lifted(lab, roomy), title)
        else:
            yield skipped(title, "the slow rules were not found; pass --slow-rules DIR")


def _watchdog(lab: Lab, engine: Engine, title: str) -> Record:
    def measure(cost: float) -> Record:
        result = detection(engine, LOW_US, HIGH_US, [cost], lab.pick(200, 60), lab.options.keep)
        return {"variant": "measured", **result["runs"][0]}

    costs = lab.pick([200, 400, 800, 2000], [400, 800])
    runs = lab.sweep(["watchdog", engine.name], measure, cost=costs)
    points = []
    for run in runs:
        if not run["invalid"]:
            times = {name: run["predicted"][field] for name, field in TIMER_COLUMNS.items()}
            times["measured"] = run["measured"]["packets"] * run["measured"]["cost_us"]
            points += [{"variant": k, "cost": run["cost"], "ms": v / 1e3} for k, v in times.items()]
    milliseconds = (lambda point: point["ms"], "mean ms of the engine's CPU")
    figures = ", ".join(
        f"{name} {show(median(points, milliseconds[0], variant=name, cost=400), '.2f', ' ms')}"
        for name in (*TIMER_COLUMNS, "measured")
    )
    return section(
        title,
        f"For packets of about 400 µs and a timer from {LOW_US} to {HIGH_US} µs: {figures}.",
        runs,
        [plot("Time to detection", points, ("cost", "a packet's intended cost, µs"), milliseconds)],
        paper="Figure 6.3: packets of 200 µs are caught within 10 ms, and the simulation agrees "
        "with the equations.",
    )
