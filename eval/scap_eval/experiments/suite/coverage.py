"""Coverage under sustained load, by class of rule and kind of log, judged by its three targets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from ...engines.engine import MIB, Engine
from ...engines.locate import find_rules
from ...errors import EvalError
from ...formats.jsonl import Record
from ...report.coverage import LEGEND, NO_LOGS, trailing
from ...report.sections import dropped_percent, plot, section, valid
from ...report.targets import classes_table, finding, load_table, loads_text, targets_table
from ...scoring.comparison import STOCK, compare_coverage
from ...scoring.coverage import ALL_ALERTS, CLASS_GROUPS
from ...scoring.measure import SUSTAINED_FACTOR, Bench
from ...scoring.targets import (
    FULL_LOAD,
    OVERLOAD_FROM,
    full_coverage,
    has_full_coverage,
    never_worse,
    nothing_shed,
    spool_filled,
)
from .highest import FULL_SPOOL, NO_SPOOL, contender, highest
from .lab import LOAD_AXIS, SENSOR_MIX, Lab, sessions
from .subject import Subject

VARIANTS = (STOCK, "tuned", NO_SPOOL, FULL_SPOOL)
LOADS = (0.8, 1, 2, 5, 10)
QUICK_LOADS = (2,)


def coverage(lab: Lab) -> Iterator[Record]:
    loads = lab.pick(LOADS, QUICK_LOADS)
    for engine in lab.pick(lab.engines, [lab.prefer("suricata")]):
        own = lab.options.coverage_rules if engine.name == "suricata" else None
        whole = with_class_rules(lab, replace(engine, rules=own or engine.rules))
        part = measure_coverage(lab, subjects_for(lab, whole, loads), VARIANTS, not lab.quick)
        yield part | {"notes": [describe_traffic(lab), *part["notes"]]}


def subjects_for(
    lab: Lab, engine: Engine, loads: Sequence[float], bench: Bench | None = None
) -> dict[float, Subject]:
    """A slowed core flatters the disk and prolongs each replay, so low loads get their own."""
    light = [load for load in loads if load <= FULL_LOAD]
    return {
        load: lab.subject(engine, SENSOR_MIX, max(light if load in light else loads), bench)
        for load in sorted(loads)
    }


def with_class_rules(lab: Lab, engine: Engine) -> Engine:
    path = find_rules(lab.options) / f"{engine.name}-classes.rules"
    if not path.exists():
        raise EvalError(f"{path} was not found; run this in the source tree, or pass --stage DIR")
    given = any(other.samefile(path) for other in engine.rules)
    return engine if given else replace(engine, rules=[*engine.rules, path])


def describe_traffic(lab: Lab) -> str:
    if woven := sessions(lab.options):
        return f"The generated {SENSOR_MIX} mix is woven with the real sessions of {woven[0].name}."
    return "All of the traffic is generated: SCAP_TEST_DATA has no real sessions to weave in."


def measure_coverage(
    lab: Lab, subjects: Mapping[float, Subject], variants: Sequence[str], search: bool
) -> Record:
    """subjects has one for each load."""
    loads, subject = list(subjects), subjects[min(subjects)]
    if not subject.calm.expected:
        raise EvalError("the calm run raised no alert; check the rules, labels and HOME_NET")
    runs = lab.in_turns(
        ["coverage", subject.name],
        lambda load, variant, **_: subjects[load].replay(
            contender(subjects[load].engine, variant), load
        ),
        [
            {"load": load, "variant": variant, "slow": subjects[load].engine.slow}
            for load, variant in product(loads, variants)
        ],
    )
    by_load = {load: [run for run in runs if run["load"] == load] for load in loads}
    comparisons = {load: one for load, own in by_load.items() if (one := compare_coverage(own))}

    def judge(variant: str) -> Record:
        edge = _highest(lab, subjects, variant, runs) if search and variant != STOCK else None
        return {
            "never_worse": never_worse(comparisons, variant),
            "full_coverage": full_coverage(comparisons, variant),
            "nothing_shed": nothing_shed(runs, variant),
            "highest": edge,
        }

    verdicts = {variant: judge(variant) for variant in variants}
    part = section(
        f"Coverage: {subject.name}",
        " ".join([finding(verdicts), *_caveats(subject, runs)]),
        runs,
        [
            plot("All alerts", runs, LOAD_AXIS, (_all_alerts, "% of calm")),
            plot("The worst class", runs, LOAD_AXIS, (_worst_class, "% of calm")),
            plot("Dropped or shed", runs, LOAD_AXIS, (dropped_percent, "packets, %")),
        ],
        [
            targets_table(verdicts),
            classes_table(verdicts, comparisons),
            *(load_table(load, one, by_load[load]) for load, one in comparisons.items()),
        ],
    )
    flags = [f"At {at:g} L, {text}" for at, one in comparisons.items() for text in trailing(one)]
    return part | {
        "notes": [*flags, *_notes(subjects), *part["notes"]],
        "engine": subject.engine.name,
        "targets": verdicts,
        "coverage": [
            {"load": at, "slow": subjects[at].engine.slow, "limit_mbps": subjects[at].limit_mbps}
            | one
            for at, one in comparisons.items()
        ],
    }


def _highest(
    lab: Lab, subjects: Mapping[float, Subject], variant: str, runs: Sequence[Record]
) -> Record:
    """Goes on to the slower core only if the replayer ends the search on the faster."""
    start: float = FULL_LOAD
    for slow, subject in {own.engine.slow: own for own in subjects.values()}.items():
        known = [run for run in runs if (run["variant"], run["slow"]) == (variant, slow)]
        engine = contender(subject.engine, variant)
        edge = highest(lab, subject, engine, has_full_coverage, start, min(LOADS), known)
        if not edge["out_of_reach"]:
            break
        start = edge["held"] or start
    return edge


def _all_alerts(run: Record) -> float:
    group, name = ALL_ALERTS
    return float(100 * run["coverage"]["rows"][group][name]["share"])


def _worst_class(run: Record) -> float:
    tallies = (tally for group in CLASS_GROUPS for tally in run["coverage"]["rows"][group].values())
    return float(100 * min(tally["share"] for tally in tallies if tally["expected"]))


def _caveats(subject: Subject, runs: Sequence[Record]) -> list[str]:
    """What would make the verdicts look better than they are."""
    caveats = []
    if not subject.bench.is_sustained(subject.engine):
        caveats.append(f"NOT sustained: the trace is under {SUSTAINED_FACTOR} times the memory.")
    paged = [r for r in valid(runs) if r["variant"] == FULL_SPOOL and r["load"] >= OVERLOAD_FROM]
    if roomy := [run["load"] for run in paged if not spool_filled(run)]:
        caveats.append(
            f"The spool did NOT fill in {len(roomy)} of {len(paged)} runs under overload, "
            f"at {loads_text(roomy)}."
        )
    points = {(run["load"], run["variant"]) for run in runs}
    if lacking := points - {(run["load"], run["variant"]) for run in valid(runs)}:
        caveats.append(f"A capture has no valid run at {loads_text(load for load, _ in lacking)}.")
    return caveats


def _notes(subjects: Mapping[float, Subject]) -> list[str]:
    subject = subjects[min(subjects)]
    engine, calm = subject.engine, subject.calm
    paces: dict[str, list[float]] = {}
    for load, own in subjects.items():
        paces.setdefault(own.pace, []).append(load)
    notes = [
        *(f"For {loads_text(loads)}, {pace}." for pace, loads in paces.items()),
        f"The trace has {subject.bench.trace.size // MIB} MiB, for "
        f"{engine.memory // MIB} MiB of memory. The rules are "
        f"{', '.join(path.name for path in engine.rules)}"
        + f", of which {subject.rules_failed} did not load" * bool(subject.rules_failed)
        + ".",
        f"The calm run is what the stock engine finds both in the file and in a calm replay: "
        f"{len(calm.expected)} alerts, with {len(calm.found)} of the {len(calm.labels)} labels. "
        f"{calm.unsteady} more came in only one of the two, and count neither way.",
        LEGEND,
    ]
    return notes + [NO_LOGS] * (calm.logs is None)
