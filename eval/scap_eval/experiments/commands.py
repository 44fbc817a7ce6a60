"""One function for each command. Each prints its tables and returns its result record."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict

from ..bed import require_bed
from ..engines.engine import Engine
from ..engines.locate import find_binary, make_engine
from ..errors import EvalError
from ..formats.alerts import read_alerts
from ..formats.jsonl import Record
from ..formats.labels import labels_from_alerts, read_labels, write_labels
from ..replay import require_replayable
from ..report import tables as report
from ..rig.process import engine_core, replayer_core, require_tool
from ..scoring.matching import Score, score
from ..scoring.measure import Bench
from ..terminal import progress, say
from ..trace import Trace
from .cost import CALM_LOAD, cost
from .demo import demo
from .overload import overload
from .share import print_share, share
from .speedup import speedup


def score_command(options: Namespace) -> Record:
    labels = read_labels(options.labels)
    calm = score(labels, read_alerts(options.calm_alerts)) if options.calm_alerts else None
    result = score(labels, read_alerts(options.alerts)).to_record(calm)
    report.print_score(result)
    return {"valid": True, "score": result}


def label_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine], live=False)
    calm = bench.calm(engine)
    labels = calm.score.labels
    if not labels:
        raise EvalError("the calm run raised no alert to label; check the rules and HOME_NET")
    write_labels(options.out, labels)
    say(f"Wrote {len(labels)} labels from {len(calm.run.outcome.alerts)} alerts to {options.out}.")
    return make_result(bench, True, labels=len(labels), run=bench.record(calm.run))


def run_command(options: Namespace) -> Record:
    engine = the_engine(options).using(options.capture)
    bench = make_bench(options, [engine], live=bool(options.rate))
    # Without the calm run, what the engine never finds would count against the capture.
    is_calm_run = engine.capture == "stock" and not options.rate
    calm = bench.calm(engine) if bench.labels and not is_calm_run else None
    run = bench.replay(engine, options.rate) if options.rate else bench.read_file(engine)
    record = bench.record(run, calm.score if calm else None)
    report.print_run(record)
    return make_result(bench, not run.invalid(), run=record)


def limit_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine])
    estimate = bench.calm(engine).estimate_mbps
    limit = asdict(bench.limit(engine, estimate, options.tolerance, options.replays))
    report.print_limit(limit)
    valid = limit["failed_mbps"] is not None
    return make_result(bench, valid, engine=engine.name, estimate_mbps=estimate, limit=limit)


def overload_command(options: Namespace) -> Record:
    engine = the_engine(options)
    captures = ("stock", "tuned", "scap") if options.tuned else ("stock", "scap")
    engines = [engine.using(capture) for capture in captures]
    bench = make_bench(options, engines)
    calm = bench.calm(engine)
    if not calm.score.found:
        raise EvalError("the calm run found no attack; check the rules, labels and HOME_NET")
    limit, mbps, basis = None, options.limit, "the L that was given"
    if mbps is None:
        limit = asdict(bench.limit(engine, calm.estimate_mbps, options.tolerance, options.replays))
        report.print_limit(limit)
        mbps, basis = limit["mbps"], "L" if limit["failed_mbps"] else "a lower bound of L"
    result = overload(bench, engines, calm, options.load * mbps, options.repeats)
    result |= {"load": options.load, "limit_mbps": mbps, "limit": limit}
    report.print_overload(result, basis)
    return make_result(bench, each_capture_is_valid(result), **result)


def cost_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine, engine.using("scap")])
    mbps = options.rate or CALM_LOAD * bench.calm(engine).estimate_mbps
    result = cost(bench, engine, mbps, options.repeats, options.idle_seconds)
    report.print_cost(result)
    return make_result(bench, result["cpu_ratio"] is not None, **result)


def share_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine, engine.using("scap")])
    if options.perf:
        require_tool("perf")
    capacity = options.capacity or bench.calm(engine).estimate_mbps
    result = share(bench, engine, options.load * capacity, options.repeats, options.perf)
    result |= {"load": options.load, "capacity_mbps": capacity}
    print_share(result)
    return make_result(bench, each_capture_is_valid(result), **result)


def speedup_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine, engine.using("scap")], live=False)
    result = speedup(bench, engine, options.repeats)
    report.print_speedup(result)
    return make_result(bench, True, **result)


def demo_command(options: Namespace) -> Record:
    engines, skipped = present_engines(options)
    bench = make_bench(options, [engine.using("scap") for engine in engines])
    results = demo(bench, engines, options.load)
    for result in results:
        basis = f"its estimated capacity of {result['estimate_mbps']:.0f} Mbit/s"
        report.print_overload(result, basis, brief=True)
    for name, reason in skipped.items():
        say()
        say(f"== {name} was skipped: {reason}.")
    valid = all(map(each_capture_is_valid, results))
    return make_result(bench, valid, engines=results, skipped=skipped)


COMMANDS: dict[str, Callable[[Namespace], Record]] = {
    "score": score_command,
    "label": label_command,
    "run": run_command,
    "limit": limit_command,
    "overload": overload_command,
    "cost": cost_command,
    "share": share_command,
    "speedup": speedup_command,
    "demo": demo_command,
}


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
    """Runs only what the command line does not supply."""
    if options.calm_alerts and limit_mbps:
        alerts = read_alerts(options.calm_alerts)
        calm = score(bench.labels or labels_from_alerts(alerts), alerts)
    elif options.calm_alerts:
        raise EvalError("--calm-alerts needs --limit, since the search starts from a calm run")
    else:
        baseline = bench.calm(engine)
        calm = baseline.score
        if not limit_mbps:
            estimate = baseline.estimate_mbps
            limit = bench.limit(engine, estimate, options.tolerance, options.replays)
            report.print_limit(asdict(limit))
            limit_mbps = limit.mbps
    if not calm.found:
        raise EvalError("the calm run found no attack; check the rules, labels and HOME_NET")
    return calm, limit_mbps


def each_capture_is_valid(result: Record) -> bool:
    return all(summary["valid"] for summary in result["summary"].values())


def make_result(bench: Bench, valid: bool, **fields: object) -> Record:
    trace = {"path": str(bench.trace.path), "packets": bench.trace.packets}
    return {"valid": valid, "trace": trace | {"bytes": bench.trace.size}} | fields
