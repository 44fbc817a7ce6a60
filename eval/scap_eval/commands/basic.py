"""The commands that compare stock capture and scap as they are."""

from argparse import Namespace
from dataclasses import asdict

from ..engines.engine import CAPTURES
from ..errors import EvalError
from ..experiments.cost import CALM_LOAD, cost
from ..experiments.demo import demo, print_demo
from ..experiments.overload import overload
from ..experiments.share import print_share, share
from ..experiments.speedup import speedup
from ..formats.alerts import read_alerts
from ..formats.jsonl import Record
from ..formats.labels import read_labels, write_labels
from ..formats.rules import index_rules
from ..report import tables as report
from ..report.coverage import print_coverage
from ..rig.process import require_tool
from ..scoring.calm import make_calm
from ..scoring.comparison import compare_coverage
from ..scoring.coverage import coverage
from ..scoring.matching import score
from ..terminal import say
from .options import (
    add_count,
    add_file,
    add_number,
    add_one_engine,
    add_rules,
    add_rules_of_each,
    add_search,
    add_set_up,
    add_slow,
)
from .parser import Parser
from .shared import (
    each_capture_is_valid,
    make_bench,
    make_result,
    present_engines,
    say_skipped,
    the_engine,
)
from .values import output_file


def score_options(parser: Parser) -> None:
    add_file(parser, "--alerts", "EVE JSON or fast alerts", required=True)
    add_file(parser, "--labels", "JSON Lines or CSV", required=True)
    add_file(parser, "--calm-alerts", "count only the attacks that this log of a calm run has")
    add_rules(parser, "--rules", required=False)


def score_command(options: Namespace) -> Record:
    labels = read_labels(options.labels)
    alerts, rules, calm = read_alerts(options.alerts), index_rules(options.rules or []), None
    if options.calm_alerts:
        calm = make_calm(labels, read_alerts(options.calm_alerts), rules)
    result = score(labels, alerts).to_record(calm)
    report.print_score(result)
    run = {"variant": "found", "coverage": calm and coverage(calm, alerts, rules, None)}
    print_coverage(compare_coverage([run]))
    return {"valid": True, "score": result, "coverage": run["coverage"]}


def label_options(parser: Parser) -> None:
    add_one_engine(parser, labels=False)
    parser.add_argument("--out", type=output_file, required=True, metavar="FILE", help="the labels")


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


def run_options(parser: Parser) -> None:
    add_one_engine(parser, labels=True)
    parser.add_argument("--capture", choices=CAPTURES, default="stock", help="default: stock")
    add_number(parser, "--rate", "replay at this many Mbit/s; default: read the file")
    add_slow(parser)
    parser.add_argument(
        "--no-stock", action="store_true", help="do not replay to stock capture as well as to scap"
    )


def run_command(options: Namespace) -> Record:
    if options.slow and not options.rate:
        raise EvalError("--slow needs --rate, since a file is read as fast as the engine can")
    engine = the_engine(options).using(options.capture)
    bench = make_bench(options, [engine], live=bool(options.rate))
    # Without the calm run, what the engine never finds would count against the capture.
    is_calm_run = engine.capture == "stock" and not options.rate
    calm = bench.calm(engine) if bench.labels and not is_calm_run else None
    run = bench.replay(engine, options.rate) if options.rate else bench.read_file(engine)
    record = bench.record(run, calm.score if calm else None)
    report.print_run(record)
    runs = [record]
    if calm and engine.capture == "scap" and not options.no_stock:
        stock = bench.replay(engine.using("stock"), options.rate) if options.rate else calm.run
        runs.insert(0, bench.record(stock, calm.score))
    comparison = compare_coverage(runs)
    print_coverage(comparison)
    stock_record = runs[0] if len(runs) > 1 else None
    return make_result(
        bench, not run.invalid(), run=record, stock=stock_record, coverage=comparison
    )


def limit_options(parser: Parser) -> None:
    add_one_engine(parser, labels=False)
    add_search(parser)
    add_slow(parser)


def limit_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine])
    estimate = bench.calm(engine).estimate_mbps
    limit = asdict(bench.limit(engine, estimate, options.tolerance, options.replays))
    report.print_limit(limit)
    valid = limit["failed_mbps"] is not None
    return make_result(
        bench, valid, engine=engine.name, slow=engine.slow, estimate_mbps=estimate, limit=limit
    )


def overload_options(parser: Parser) -> None:
    add_one_engine(parser, labels=True)
    add_search(parser)
    add_slow(parser)
    add_number(parser, "--limit", "take this many Mbit/s for L instead of searching")
    add_number(parser, "--load", "the rate as a multiple of L", 2)
    add_count(parser, "--repeats", "runs of each capture", 3)
    parser.add_argument("--tuned", action="store_true", help="also run the tuned stock engine")


def overload_command(options: Namespace) -> Record:
    engine = the_engine(options)
    captures = ("stock", "tuned", "scap") if options.tuned else ("stock", "scap")
    engines = [engine.using(capture) for capture in captures]
    bench = make_bench(options, engines)
    calm = bench.calm(engine)
    if not calm.score.found:
        raise EvalError("the calm run found no attack; check the rules, labels and HOME_NET")
    calm = bench.confirm(calm)
    limit, mbps, basis = None, options.limit, "the L that was given"
    if mbps is None:
        limit = asdict(bench.limit(engine, calm.estimate_mbps, options.tolerance, options.replays))
        report.print_limit(limit)
        mbps, basis = limit["mbps"], "L" if limit["failed_mbps"] else "a lower bound of L"
    result = overload(bench, engines, calm, options.load * mbps, options.repeats)
    result |= {"load": options.load, "limit_mbps": mbps, "limit": limit}
    report.print_overload(result, basis + f", slowed {engine.slow:g} times" * (engine.slow > 1))
    print_coverage(result["coverage"])
    return make_result(bench, each_capture_is_valid(result), **result)


def cost_options(parser: Parser) -> None:
    add_one_engine(parser, labels=False)
    add_number(parser, "--rate", "Mbit/s; default: a quarter of the estimated capacity")
    add_count(parser, "--repeats", "runs of the pair", 3)
    add_number(parser, "--idle-seconds", "how long to watch the idle link in each repeat", 5)


def cost_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine, engine.using("scap")])
    mbps = options.rate or CALM_LOAD * bench.calm(engine).estimate_mbps
    result = cost(bench, engine, mbps, options.repeats, options.idle_seconds)
    report.print_cost(result)
    return make_result(bench, result["cpu_ratio"] is not None, **result)


def share_options(parser: Parser) -> None:
    add_one_engine(parser, labels=False)
    add_number(
        parser, "--capacity", "Mbit/s at which stock capture fills a core; default: an estimate"
    )
    add_number(parser, "--load", "the rate as a multiple of the capacity", 1.5)
    add_count(parser, "--repeats", "runs of each capture", 3)
    parser.add_argument("--perf", action="store_true", help="also sample the stacks, with perf")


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


def speedup_options(parser: Parser) -> None:
    add_one_engine(parser, labels=True)
    add_count(parser, "--repeats", "runs of the pair", 3)


def speedup_command(options: Namespace) -> Record:
    engine = the_engine(options)
    bench = make_bench(options, [engine, engine.using("scap")], live=False)
    result = speedup(bench, engine, options.repeats)
    report.print_speedup(result)
    return make_result(bench, True, **result)


def demo_options(parser: Parser) -> None:
    add_file(parser, "--trace", "pcap or pcapng", required=True)
    add_file(parser, "--labels", "JSON Lines or CSV", required=True)
    add_rules_of_each(parser)
    add_number(parser, "--load", "the rate as a multiple of the estimated capacity", 2)
    add_set_up(parser)


def demo_command(options: Namespace) -> Record:
    engines, skipped = present_engines(options)
    bench = make_bench(options, [engine.using("scap") for engine in engines])
    results = demo(bench, engines, options.load)
    for result in results:
        print_demo(result)
    say_skipped(skipped)
    valid = all(map(each_capture_is_valid, results))
    return make_result(bench, valid, engines=results, skipped=skipped)
