"""The command lines, scap-eval and python -m bench, both made from the registry."""

import io
import json
import os
import platform
import signal
import sys
import time
from argparse import RawDescriptionHelpFormatter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from .benchmarks.kmod import PARTS
from .commands.parser import Parser
from .commands.suite import suite_command, suite_options
from .commands.values import output_file, positive_count
from .errors import EvalError
from .registry import EXPERIMENTS, Command, Experiment
from .rig.process import unwind_on_signals
from .terminal import complain

SECTIONS = {one.section.name: one.section.place for one in EXPERIMENTS if one.section}
SUITE = Experiment(
    "run the dissertation's experiments and write a report",
    Command("suite", partial(suite_options, list(SECTIONS)), partial(suite_command, SECTIONS)),
)
COMMANDS = {one.command.name: one.command for one in (*EXPERIMENTS, SUITE) if one.command}
BENCHMARKS = {one.benchmark.name: one.benchmark for one in EXPERIMENTS if one.benchmark}
RESULT_VERSION = 1
EXIT_ERROR = 1
EXIT_INVALID = 3  # argparse has taken 2


def build_parser() -> Parser:
    parser = Parser(
        prog="scap-eval", description="Measure what Suricata and Snort miss under overload."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for one in (*EXPERIMENTS, SUITE):
        if one.command:
            sub = commands.add_parser(one.command.name, help=one.summary, description=one.summary)
            sub.add_argument("--json", type=output_file, metavar="FILE", help="also write JSON")
            one.command.add_options(sub)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a rule's message, in an ASCII locale
    options = build_parser().parse_args(arguments)
    header = {
        "version": RESULT_VERSION,
        "command": options.command,
        "arguments": list(arguments),
        "time": time.time(),
        "machine": {
            "kernel": platform.release(),
            "architecture": platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
        },
    }
    try:
        with unwind_on_signals():
            result = COMMANDS[options.command].run(options)
        if options.json:
            options.json.write_text(json.dumps(header | result, indent=1) + "\n")
    except BrokenPipeError:
        # The reader has gone; this keeps Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (EvalError, OSError) as error:
        complain(str(error))
        return EXIT_ERROR
    except KeyboardInterrupt:
        complain("interrupted")
        return 128 + signal.SIGINT
    return 0 if result["valid"] else EXIT_INVALID


def build_bench_parser() -> Parser:
    listed = (f"  {one.benchmark.name:<10}{one.summary}" for one in EXPERIMENTS if one.benchmark)
    parser = Parser(
        prog="python -m bench",
        description="\n".join(
            ["Run from the source tree, after make bench-programs.", "", *listed]
        ),
        formatter_class=RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("benchmark", choices=BENCHMARKS, metavar="BENCHMARK")
    add("--trace", type=Path, default=Path("build/trace/trace.pcap"))
    add("--rounds", type=positive_count, help="repetitions; by default from 3 to 11")
    add("--connections", type=positive_count, default=10_000_000, help="for scale")
    add("--kernels", nargs="+", default=["6.1", "6.12"], help="for kmod")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="for kmod")
    add("--rules", type=Path, nargs="+", default=[], help="for triage; plain or gzipped")
    return parser


def bench_main(arguments: Sequence[str] | None = None) -> int:
    options = build_bench_parser().parse_args(arguments)
    benchmark = BENCHMARKS[options.benchmark]
    given = [getattr(options, name) for name in benchmark.options]
    try:
        with unwind_on_signals():
            resolve_name(benchmark.place)(*given, options.rounds or benchmark.rounds)
    except (EvalError, OSError) as error:
        complain(str(error), "bench")
        return EXIT_ERROR
    return 0
