"""The command that assesses an operator's own sensor."""

from argparse import Namespace

from ..engines.engine import MIB
from ..experiments.assess import assess, captures
from ..formats.jsonl import Record
from ..report.machine import describe_machine, engine_version
from ..report.page import require_plots, write_page
from ..terminal import say, table
from .options import add_against_calm, add_count, add_numbers
from .parser import Parser
from .shared import calm_and_limit, make_bench, make_result, the_engine
from .values import output_file


def assess_options(parser: Parser) -> None:
    add_against_calm(parser)
    add_numbers(parser, "--load", "the rates, as multiples of L", [1, 2, 3])
    add_count(parser, "--repeats", "runs of each capture at each rate", 3)
    parser.add_argument("--html", type=output_file, metavar="FILE", help="also write a report")


def assess_command(options: Namespace) -> Record:
    if options.html:
        require_plots()
    engine = the_engine(options)
    bench = make_bench(options, captures(engine))
    calm, limit_mbps = calm_and_limit(options, bench, engine, options.limit)
    sections = assess(bench, engine, calm, limit_mbps, options.load, options.repeats)
    for section in sections:
        say()
        say(f"== {section['title']}")
        say(section["finding"])
        for rows in section["tables"]:
            table(rows, text_columns=2 if rows[0][0] == "sid" else 1)
        for reason in section["invalid"]:
            say(f"INVALID: {reason}")
    about = [
        ("Machine", describe_machine()),
        (
            "Engine",
            f"{engine.name} {engine_version(engine)}, one worker, {engine.memory // MIB} MiB",
        ),
        ("Rules", ", ".join(map(str, engine.rules))),
        ("Capture", f"{options.trace}, {bench.trace.packets:,} packets"),
        ("Calm run", f"finds {len(calm.found)} of {len(calm.labels)} labels"),
        ("Points", f"the median and range of {options.repeats} runs"),
    ]
    measured = {run["variant"] for run in sections[0]["runs"] if not run["invalid"]}
    complete = len(measured) == len(captures(engine))
    result = make_result(bench, complete, limit_mbps=limit_mbps, about=about, sections=sections)
    if options.html:
        write_page(options.html, "Sensor assessment", result)
    return result
