"""The commands for paging and the watchdog."""

from argparse import Namespace
from collections.abc import Sequence

from ..bed import require_bed
from ..errors import EvalError
from ..experiments.benign import watchdog_cost
from ..experiments.burst import burst
from ..experiments.cost import CALM_LOAD
from ..experiments.crafting import BACKGROUND_LOAD, with_limit_lifted
from ..experiments.paging_rate import paging_rate
from ..formats.jsonl import Record
from ..report import paging as report
from ..scoring.measure import Bench
from ..trace import Trace
from .options import (
    add_against_calm,
    add_count,
    add_engine_and_rules,
    add_file,
    add_number,
    add_numbers,
    add_one_engine,
    add_set_up,
)
from .parser import Parser
from .shared import calm_and_limit, make_bench, make_result, the_engine
from .values import positive_count, source_count

SHAPES = ("connection", "connections", "sources")
SOAK_COST_MS = 20


def burst_options(parser: Parser) -> None:
    add_against_calm(parser)
    add_numbers(parser, "--load", "the burst's rates, as multiples of L", [3])
    add_count(parser, "--repeats", "runs of each capture at each rate", 1)
    parser.add_argument("--no-stock", action="store_true", help="run only scap")


def burst_command(options: Namespace) -> Record:
    engine = the_engine(options)
    engines = [engine.using("scap")] if options.no_stock else [engine, engine.using("scap")]
    bench = make_bench(options, engines)
    calm, limit_mbps = calm_and_limit(options, bench, engine, options.limit)
    result = burst(bench, engines, calm, limit_mbps, options.load, options.repeats)
    report.print_burst(result)
    return make_result(bench, _all_valid(result["runs"]), **result)


def paging_options(parser: Parser) -> None:
    add_one_engine(parser, labels=False)
    add_file(
        parser, "--feeder", "build/bench/pager_feed, to measure the pager without engine or link"
    )
    add_count(parser, "--loops", "how often the feeder goes through the trace", 3)
    add_number(parser, "--rate", "the first rate to try, in Mbit/s; default: 0.8 of the disk's")
    add_count(parser, "--replays", "the most rates to try", 6)


def paging_command(options: Namespace) -> Record:
    engine = the_engine(options).using("scap")
    bench = Bench(Trace(options.trace)) if options.feeder else make_bench(options, [engine])
    result = paging_rate(
        bench, engine, options.feeder, options.loops, options.rate, options.replays
    )
    report.print_paging_rate(result)
    return make_result(bench, result["paged_mbps"] is not None, **result)


def pcre_options(parser: Parser) -> None:
    add_against_calm(parser)
    add_number(parser, "--rate", "the trace's rate in Mbit/s; default: 0.3 L")
    add_number(parser, "--cost-ms", "about what a crafted packet costs the engine", 20)
    add_number(
        parser, "--threshold", "crafted packets a second at which stock misses; default: search"
    )
    add_number(parser, "--times", "scap's crafted rate as a multiple of that", 100)
    parser.add_argument("--shape", choices=SHAPES, nargs="+", default=SHAPES, help="default: all")
    parser.add_argument(
        "--sources", type=source_count, default=200, metavar="N", help="default: 200"
    )
    parser.add_argument(
        "--hidden-packet",
        type=positive_count,
        metavar="N",
        help="the crafted packet that holds an attack; default: 100 after the marks are due",
    )
    add_number(parser, "--wait", "the most seconds to wait for that attack after the replay", 60)


def pcre_command(options: Namespace) -> Record:
    engine = with_limit_lifted(the_engine(options), options.cost_ms)
    from ..experiments.pcre import Experiment, pcre, shapes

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


def watchdog_options(parser: Parser) -> None:
    add_engine_and_rules(parser)
    add_count(parser, "--low", "the timer's shortest interval, in microseconds", 50)
    add_count(parser, "--high", "its longest", 1000)
    add_numbers(parser, "--cost-us", "about what a slow packet costs", [200, 400, 800, 2000])
    add_count(parser, "--flows", "trials for each cost", 200)
    add_set_up(parser)


def watchdog_command(options: Namespace) -> Record:
    if not options.low < min(options.high, *options.cost_us):
        raise EvalError("--high and each --cost-us must be above --low")
    engine = with_limit_lifted(the_engine(options), max(options.cost_us) / 1000)
    from ..experiments.detection import detection

    require_bed()
    engine.using("scap").check()
    costs, flows = options.cost_us, options.flows
    result = detection(engine, options.low, options.high, costs, flows, options.keep)
    report.print_detection(result)
    return {"valid": _all_valid(result["runs"])} | result


def watchdog_cost_options(parser: Parser) -> None:
    add_one_engine(parser, labels=False)
    add_number(parser, "--rate", "Mbit/s; default: a quarter of the estimated capacity")
    add_count(parser, "--repeats", "runs of the pair", 1)
    parser.add_argument(
        "--busy", action="store_true", help="run a busy process on the engines' core"
    )


def watchdog_cost_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine.using("scap")])
    mbps = options.rate or CALM_LOAD * bench.calm(engine).estimate_mbps
    result = watchdog_cost(bench, engine, mbps, options.repeats, options.busy)
    report.print_watchdog_cost(result)
    return make_result(bench, result["cpu_ratio"] is not None, **result)


def soak_options(parser: Parser) -> None:
    add_engine_and_rules(parser)
    add_number(parser, "--minutes", "how long it lasts, in three rounds at least", 30)
    add_number(parser, "--round-seconds", "how often a round begins, if the last has ended", 45)
    add_number(parser, "--load", "a burst's rate as a multiple of the estimated capacity", 3)
    add_set_up(parser)


def soak_command(options: Namespace) -> Record:
    engine = with_limit_lifted(the_engine(options), SOAK_COST_MS).using("scap")
    from ..experiments.soak import Soak, print_soak

    require_bed()
    engine.check()
    soak = Soak(engine, options.load, SOAK_COST_MS)
    result = soak.run(options.minutes * 60, options.round_seconds, options.keep)
    print_soak(result)
    return {"valid": all(result["checks"].values())} | result


def _all_valid(runs: Sequence[Record]) -> bool:
    return not any(run["invalid"] for run in runs)
