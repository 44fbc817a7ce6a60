"""The command that assesses an operator's own sensor."""

import time
from argparse import Namespace

from ..engines.engine import MIB
from ..experiments.assess import assess, captures, describe
from ..formats.jsonl import Record
from ..report.assessment import print_assessment, write_assessment
from ..report.machine import describe_machine, engine_version
from ..report.page import require_plots
from ..report.sections import has_every_variant
from .options import add_against_calm, add_count, add_numbers
from .parser import Parser
from .shared import find_reference, make_bench, make_result, the_engine
from .values import output_file


def assess_options(parser: Parser) -> None:
    add_against_calm(parser)
    add_numbers(parser, "--load", "the rates, as multiples of L", [1, 2, 3])
    add_count(parser, "--repeats", "runs of each capture at each rate", 3)
    parser.add_argument("--html", type=output_file, metavar="FILE", help="also write a page")


def assess_command(options: Namespace) -> Record:
    if options.html:
        require_plots()
    engine = the_engine(options)
    bench = make_bench(options, captures(engine))
    calm, mbps, search = find_reference(options, bench, engine, options.limit, confirms=True)
    result = describe(assess(bench, engine, calm, mbps, search, options.load, options.repeats))
    version, trace = engine_version(engine), bench.trace
    result["about"] = [
        ("Written", time.strftime("%Y-%m-%d %H:%M %Z")),
        ("Machine", describe_machine()),
        ("Engine", f"{engine.name} {version}, one worker, {engine.memory // MIB} MiB"),
        ("Rules", ", ".join(map(str, engine.rules))),
        ("Options", ", ".join(engine.scap_options) or "scap's defaults"),
        ("Capture", f"{options.trace}, {trace.packets:,} packets, {trace.size / MIB:,.0f} MiB"),
        ("Replay", "at a constant rate, over a virtual link"),
        ("Calm run", f"finds {len(calm.found)} of {len(calm.labels)} labels"),
        ("Runs", f"{options.repeats} for each capture and load"),
    ]
    print_assessment(result)
    if options.html:
        write_assessment(options.html, result)
    return make_result(bench, has_every_variant(result["sections"][0]), **result)
