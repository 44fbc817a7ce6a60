"""The command that runs the sections of the registry into one report."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

from ..bed import require_bed
from ..experiments.crafting import require_generator
from ..formats.jsonl import Record
from ..report.page import require_plots
from .options import add_generated, add_rules, add_rules_of_each, add_set_up, add_slow
from .parser import Parser
from .shared import present_engines
from .values import positive_count


def suite_options(names: Sequence[str], parser: Parser) -> None:
    add_rules_of_each(parser)
    add_rules(
        parser,
        "--coverage-rules",
        False,
        "for Suricata in coverage and the archive; default: its others",
    )
    add = parser.add_argument
    add("--out", type=Path, default="build/eval", metavar="DIR", help="default: %(default)s")
    add("--only", choices=names, nargs="+", help="default: all")
    add("--quick", action="store_true", help="small traces, few points and single runs")
    add("--fresh", action="store_true", help="measure again what an earlier run has measured")
    add("--repeats", type=positive_count, metavar="N", help="default: 3, or 1 with --quick")
    add_generated(parser)
    add_slow(parser, "the least that each experiment's highest load needs")
    parser.set_defaults(limit=None)
    add("--slow-rules", type=Path, metavar="DIR", help="default: the project's rules")
    add_set_up(parser, sets_memory=True)


def suite_command(sections: Mapping[str, str], options: Namespace) -> Record:
    """sections has, for each name of --only, where its function is."""
    require_bed()
    require_plots()
    require_generator()
    from ..experiments.suite.run import run_suite

    engines, absent = present_engines(options)
    for engine in engines:
        engine.using("scap").check()
    experiments = {name: resolve_name(place) for name, place in sections.items()}
    return run_suite(options, experiments, engines, absent)
