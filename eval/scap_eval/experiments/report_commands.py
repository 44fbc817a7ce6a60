"""The commands that write an HTML report. As in commands.py, each returns its result record."""

from argparse import Namespace
from collections.abc import Callable

from ..bed import require_bed
from ..engines.engine import MIB
from ..formats.jsonl import Record
from ..report.machine import describe_machine, engine_version
from ..report.page import require_plots, write_page
from ..terminal import say, table
from .assess import assess, captures
from .commands import calm_and_limit, make_bench, make_result, present_engines, the_engine
from .paging_commands import require_generator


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


def suite_command(options: Namespace) -> Record:
    require_bed()
    require_plots()
    require_generator()
    from .suite.run import run_suite

    engines, absent = present_engines(options)
    for engine in engines:
        engine.using("scap").check()
    return run_suite(options, engines, absent)


COMMANDS: dict[str, Callable[[Namespace], Record]] = {
    "assess": assess_command,
    "suite": suite_command,
}
