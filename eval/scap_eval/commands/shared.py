"""What the commands share: engines and a bench from the options, and the result record."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict

from ..bed import require_bed
from ..engines.engine import Engine
from ..engines.locate import find_binary, make_engine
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
from ..terminal import progress
from ..trace import Trace


def the_engine(options: Namespace) -> Engine:
    return make_engine(options.engine, options.rules, options)


def present_engines(options: Namespace) -> tuple[list[Engine], dict[str, str]]:
    """Suricata and, if it can run, Snort; otherwise the reason."""
    engines = [make_engine("suricata", options.suricata_rules, options)]
    skipped = {}
    if not options.snort_rules:
        skipped["snort"] = "no --snort-rules were given"
    elif find_binary("snort", options) is None:
        skipped["snort"] = "it is not installed (set SNORT, or put snort on PATH)"
    else:
        engines.append(make_engine("snort", options.snort_rules, options))
    return engines, skipped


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
