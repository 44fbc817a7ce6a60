"""The commands for selective discarding."""

from argparse import Namespace
from collections.abc import Sequence

from ..engines.engine import ENGINES, Engine
from ..engines.locate import with_spd
from ..errors import EvalError
from ..experiments.ceiling import Step, find_ceiling
from ..experiments.overload import comparison, take_turns
from ..experiments.spd import plan_light, run_spd
from ..experiments.triage import VARIANTS, variant, work_done
from ..formats.jsonl import Record
from ..formats.labels import PLACEMENTS
from ..report import discarding as report
from ..scoring.matching import Score
from ..scoring.measure import Bench
from ..trace import Trace
from .options import add_against_calm, add_count, add_file, add_number
from .parser import Parser
from .shared import calm_and_limit, each_capture_is_valid, make_bench, make_result, the_engine


def spd_options(parser: Parser) -> None:
    _add_overloaded(parser, 2, ["snort"])
    add_file(parser, "--light-trace", "other traffic, without attacks, for the calm", required=True)
    add_number(parser, "--light-load", "its rate as a multiple of L", 0.3)
    add_number(parser, "--light-seconds", "how long it lasts", 15)
    add_number(parser, "--settle", "seconds of overload that do not count as settled", 5)
    parser.add_argument("--spd-options", default="", metavar="TEXT", help="as in snort.conf")


def spd_command(options: Namespace) -> Record:
    stock = the_engine(options)
    spd = with_spd(stock, options, options.spd_options)
    bench, light_trace = make_bench(options, [stock, spd]), Trace(options.light_trace)
    calm, limit_mbps = calm_and_limit(options, bench, stock, options.limit)
    light = plan_light(light_trace, options.light_load * limit_mbps, options.light_seconds)
    mbps, runs = options.load * limit_mbps, []
    for _ in range(options.repeats):
        runs.append(bench.record(bench.replay(stock, mbps), calm))
        runs.append(run_spd(bench, spd, calm, mbps, light, options.settle))
    result = _compare(options, bench, [stock, spd], calm, limit_mbps, runs)
    result |= {"settle_seconds": options.settle, "light_seconds": options.light_seconds}
    report.print_spd(result)
    return make_result(bench, each_capture_is_valid(result), **result)


def heads_options(parser: Parser) -> None:
    _add_overloaded(parser, 3)
    parser.add_argument("--no-stock", action="store_true", help="run only scap")
    parser.add_argument(
        "--ceiling",
        action="store_true",
        help="search for the highest load at which it finds 99%% of them",
    )
    add_count(parser, "--steps", "the most loads that this search may try, the first included", 7)


def heads_command(options: Namespace) -> Record:
    stock = the_engine(options).without_spool()
    scap = stock.using("scap")
    engines = [scap] if options.no_stock else [stock, scap]
    bench = make_bench(options, engines)
    if not any(label.position == "head" for label in bench.labels or ()):
        raise EvalError("this command needs --labels with the position head, as scap-traces writes")
    calm, limit_mbps = calm_and_limit(options, bench, stock, options.limit)
    if not calm.tally("head")["found"]:
        raise EvalError("the calm run found no attack in a flow head; check the rules and labels")
    mbps = options.load * limit_mbps
    runs = take_turns(bench, engines, calm, mbps, options.repeats)
    result = _compare(options, bench, engines, calm, limit_mbps, runs)
    report.print_heads(result)
    ceiling = None
    if options.ceiling:
        ceiling = find_ceiling(
            lambda rate: take_turns(bench, [scap], calm, rate, options.repeats),
            Step(mbps, [run for run in runs if run["capture"] == "scap"]),
            options.steps,
        )
        report.print_ceiling(ceiling, limit_mbps)
    return make_result(bench, each_capture_is_valid(result), ceiling=ceiling, **result)


def triage_options(parser: Parser) -> None:
    _add_overloaded(parser, 2)
    parser.add_argument(
        "--variant", choices=VARIANTS, nargs="+", default=list(VARIANTS), help="default: all"
    )


def triage_command(options: Namespace) -> Record:
    stock = the_engine(options).without_spool()
    engines = [variant(stock, name) for name in dict.fromkeys(options.variant)]
    bench = make_bench(options, engines)
    if not any(label.placement in PLACEMENTS for label in bench.labels or ()):
        raise EvalError(
            "this command needs --labels with a placement; "
            "use scap-traces generate --deep N --keepalive N"
        )
    calm, limit_mbps = calm_and_limit(options, bench, stock, options.limit)
    runs = take_turns(bench, engines, calm, options.load * limit_mbps, options.repeats)
    result = _compare(options, bench, engines, calm, limit_mbps, runs) | {"work": work_done(runs)}
    report.print_triage(result)
    return make_result(bench, each_capture_is_valid(result), **result)


def _compare(
    options: Namespace,
    bench: Bench,
    engines: Sequence[Engine],
    calm: Score,
    limit_mbps: float,
    runs: Sequence[Record],
) -> Record:
    return comparison(bench, engines, options.load * limit_mbps, runs) | {
        "load": options.load,
        "limit_mbps": limit_mbps,
        "calm": {"score": calm.to_record()},
    }


def _add_overloaded(parser: Parser, load: float, engines: Sequence[str] = ENGINES) -> None:
    add_against_calm(parser, engines)
    add_number(parser, "--load", "the rate as a multiple of L", load)
    add_count(parser, "--repeats", "runs of each capture", 3)
