"""What the commands share: engines and a bench from the options, and the result record."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ..bed import require_bed
from ..engines.engine import ENGINES, Engine
from ..engines.locate import make_engine, why_absent
from ..errors import EvalError
from ..formats.alerts import read_alerts
from ..formats.jsonl import Record
from ..formats.labels import read_labels
from ..formats.rules import index_rules
from ..replay import require_replayable
from ..report import tables as report
from ..rig.limit import Limit
from ..rig.process import engine_core, replayer_core
from ..rig.slowing import require_slowing
from ..scoring.calm import Calm, make_calm
from ..scoring.matching import Score
from ..scoring.measure import Bench
from ..terminal import progress, say
from ..trace import Trace


def the_engine(options: Namespace) -> Engine:
    return make_engine(options.engine, options.rules, options)


def present_engines(options: Namespace) -> tuple[list[Engine], dict[str, str]]:
    """The engines that have rules and can run, and the reason for each of the others."""
    engines, skipped = [], {}
    for name in ENGINES:
        rules = getattr(options, f"{name}_rules")
        if reason := why_absent(name, options) if rules else f"no --{name}-rules were given":
            skipped[name] = reason
        else:
            engines.append(make_engine(name, rules, options))
    if not engines:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in skipped.items())
        raise EvalError(f"no engine can run; {reasons}")
    return engines, skipped


def say_skipped(reasons: Mapping[str, str]) -> None:
    for name, reason in reasons.items():
        say()
        say(f"== {name} was skipped: {reason}.")


def make_bench(options: Namespace, engines: Sequence[Engine], live: bool = True) -> Bench:
    """Checks all that can be checked before the first run."""
    if live:
        require_bed()
    for engine in engines:
        engine.check()
        if live and engine.slow > 1:
            require_slowing(engine.slow, engine_core())
    labels = read_labels(options.labels) if options.labels else None
    trace = Trace(options.trace)
    if live:
        require_replayable(trace)
        if engine_core() == replayer_core():
            progress("only one core is available: the replayer will take CPU from the engine")
    return Bench(trace, labels, options.keep)


def calm_and_limit(
    options: Namespace, bench: Bench, engine: Engine, limit_mbps: float | None
) -> tuple[Score, float]:
    calm, limit_mbps, search = find_reference(options, bench, engine, limit_mbps)
    if search:
        report.print_limit(asdict(search))
    return calm, limit_mbps


def find_reference(
    options: Namespace,
    bench: Bench,
    engine: Engine,
    limit_mbps: float | None,
    confirms: bool = False,
) -> tuple[Calm, float, Limit | None]:
    """The calm run, L and the search for it. Runs only what the command line does not supply."""
    search = None
    if options.calm_alerts and limit_mbps:
        alerts = read_alerts(options.calm_alerts)
        calm = make_calm(bench.labels, alerts, index_rules(engine.rules))
    elif options.calm_alerts:
        raise EvalError("--calm-alerts needs --limit, since the search starts from a calm run")
    else:
        baseline = bench.calm(engine)
        if confirms and baseline.score.found:
            baseline = bench.confirm(baseline)
        calm = baseline.score
        if not limit_mbps:
            search = bench.limit(engine, baseline.estimate_mbps, options.tolerance, options.replays)
            limit_mbps = search.mbps
    if not calm.found:
        raise EvalError("the calm run found no attack; check the rules, labels and HOME_NET")
    return calm, limit_mbps, search


def each_capture_is_valid(result: Record) -> bool:
    return all(summary["valid"] for summary in result["summary"].values())


def make_result(bench: Bench, valid: bool, **fields: object) -> Record:
    trace = {"path": str(bench.trace.path), "packets": bench.trace.packets}
    return {"valid": valid, "trace": trace | {"bytes": bench.trace.size}} | fields
