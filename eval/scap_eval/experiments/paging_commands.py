"""The commands for paging and the watchdog. As in commands.py, each returns its result record."""

import importlib.util
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..bed import require_bed
from ..engines.engine import Engine
from ..errors import EvalError
from ..formats.jsonl import Record
from ..report import paging as report
from ..scoring.measure import Bench
from ..trace import Trace
from .benign import watchdog_cost
from .burst import burst
from .commands import calm_and_limit, make_bench, make_result, the_engine
from .cost import CALM_LOAD
from .paging_rate import paging_rate

BACKGROUND_LOAD = 0.3
SOAK_COST_MS = 20


def burst_command(options: Namespace) -> Record:
    engine = the_engine(options)
    engines = [engine.using("scap")] if options.no_stock else [engine, engine.using("scap")]
    bench = make_bench(options, engines)
    calm, limit_mbps = calm_and_limit(options, bench, engine, options.limit)
    result = burst(bench, engines, calm, limit_mbps, options.load, options.repeats)
    report.print_burst(result)
    return make_result(bench, _all_valid(result["runs"]), **result)


def paging_command(options: Namespace) -> Record:
    engine = the_engine(options).using("scap")
    bench = Bench(Trace(options.trace)) if options.feeder else make_bench(options, [engine])
    result = paging_rate(
        bench, engine, options.feeder, options.loops, options.rate, options.replays
    )
    report.print_paging_rate(result)
    return make_result(bench, result["paged_mbps"] is not None, **result)


def pcre_command(options: Namespace) -> Record:
    engine = with_limit_lifted(the_engine(options), options.cost_ms)
    from .pcre import Experiment, pcre, shapes

    bench = make_bench(options, [engine, engine.using("scap")])
    given = options.rate / BACKGROUND_LOAD if options.rate else options.limit
    calm, limit_mbps = calm_and_limit(options, bench, engine, given)
    mbps = BACKGROUND_LOAD * limit_mbps
    experiment = Experiment(
        bench, engine, calm, mbps, options.cost_ms, options.wait, options.hidden_packet
    )
    search, threshold = None, options.threshold
    if threshold is None:
        # Where the crafted packets alone would fill the core.
        search = experiment.find_threshold(1000 / options.cost_ms, options.replays)
        report.print_threshold(search)
        threshold = search["missed"]
    if threshold is None:
        raise EvalError(
            "stock capture missed nothing; is the slow rule loaded? Allow more --replays"
        )
    chosen = [shapes(options.sources)[name] for name in options.shape]
    result = {
        "engine": engine.name,
        "mbps": mbps,
        "cost_ms": options.cost_ms,
        "search": search,
        "threshold": threshold,
        "times": options.times,
        "runs": pcre(experiment, threshold, options.times, chosen),
    }
    report.print_pcre(result)
    return make_result(bench, _all_valid(result["runs"]), **result)


def watchdog_command(options: Namespace) -> Record:
    if not options.low < min(options.high, *options.cost_us):
        raise EvalError("--high and each --cost-us must be above --low")
    engine = with_limit_lifted(the_engine(options), max(options.cost_us) / 1000)
    from .detection import detection

    require_bed()
    engine.using("scap").check()
    costs, flows = options.cost_us, options.flows
    result = detection(engine, options.low, options.high, costs, flows, options.keep)
    report.print_detection(result)
    return {"valid": _all_valid(result["runs"])} | result


def watchdog_cost_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine.using("scap")])
    mbps = options.rate or CALM_LOAD * bench.calm(engine).estimate_mbps
    result = watchdog_cost(bench, engine, mbps, options.repeats, options.busy)
    report.print_watchdog_cost(result)
    return make_result(bench, result["cpu_ratio"] is not None, **result)


def soak_command(options: Namespace) -> Record:
    engine = with_limit_lifted(the_engine(options), SOAK_COST_MS).using("scap")
    from .soak import Soak, print_soak

    require_bed()
    engine.check()
    soak = Soak(engine, options.load, SOAK_COST_MS)
    result = soak.run(options.minutes * 60, options.round_seconds, options.keep)
    print_soak(result)
    return {"valid": all(result["checks"].values())} | result


COMMANDS: dict[str, Callable[[Namespace], Record]] = {
    "burst": burst_command,
    "paging": paging_command,
    "pcre": pcre_command,
    "soak": soak_command,
    "watchdog": watchdog_command,
    "watchdog-cost": watchdog_cost_command,
}


def _all_valid(runs: Sequence[Record]) -> bool:
    return not any(run["invalid"] for run in runs)


def require_generator() -> None:
    """Only the commands that craft traffic need scap-traces, so it is imported late."""
    if importlib.util.find_spec("scap_traces") is None:
        raise EvalError("this command crafts traffic; run: pip install ./attack-traces")


def with_limit_lifted(engine: Engine, cost_ms: float) -> Engine:
    require_generator()
    from scap_traces import crafted

    if cost_ms > crafted.MAX_COST_MS:
        raise EvalError(f"a crafted packet can cost at most {crafted.MAX_COST_MS:g} ms")
    if engine.name != "suricata":
        return engine
    return replace(engine, extra_arguments=crafted.SURICATA_ARGUMENTS)
