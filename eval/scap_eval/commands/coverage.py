"""The command that runs the coverage experiment alone, in whole or in part."""

from argparse import Namespace
from pathlib import Path

from ..bed import require_bed
from ..engines.engine import ENGINES, Engine
from ..engines.locate import find_rules, make_engine, why_absent
from ..errors import EvalError
from ..experiments.crafting import require_generator
from ..formats.jsonl import Record
from ..formats.rules import read_rules
from ..report.sections import has_every_variant
from ..rig.scratch import scratch
from ..terminal import say, table
from .options import (
    add_count,
    add_file,
    add_generated,
    add_number,
    add_rules,
    add_set_up,
    add_slow,
)
from .parser import Parser
from .shared import make_bench, say_skipped
from .values import positive_number

CAPTURES = ("stock", "tuned", "no-spool", "full-spool")
# Emerging Threats Open and Snort 3's community rules, in SCAP_TEST_DATA.
PUBLIC_RULES = {
    "suricata": "rules/et-open-2023-suricata.rules.gz",
    "snort": "rules/et-open-snort.rules.gz",
    "snort3": "rules/snort3-community.rules.gz",
}
NEEDS_SSL_PREPROCESSOR = (b"ssl_version", b"ssl_state")  # which rules/snort.conf does not load


def coverage_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--engine", choices=ENGINES, help="default: all that are installed")
    add("--capture", choices=CAPTURES, nargs="+", default=CAPTURES, help="default: all")
    add("--load", type=positive_number, nargs="+", metavar="N", help="in L; default: 0.8 1 2 5 10")
    add_count(parser, "--repeats", "runs of each capture at each load", 3)
    add("--search", action="store_true", help="with --load, still search for the highest load")
    add_slow(parser, "the least that the loads need, or 1 with --limit")
    add_number(parser, "--limit", "take this many Mbit/s for L, at that slowing")
    add_rules(parser, "--rules", required=False)
    add_file(parser, "--trace", "pcap or pcapng; default: the sensor mix")
    add_file(parser, "--labels", "those of --trace")
    add("--fresh", action="store_true", help="make the calm run again")
    add_generated(parser)
    add_set_up(parser, memory="32M for Suricata, 8M for Snort 2.9 and 16M for Snort 3")
    parser.set_defaults(memory=0, quick=False, only=None)


def coverage_command(options: Namespace) -> Record:
    if (options.limit or options.rules) and not options.engine:
        raise EvalError("--limit and --rules belong to one engine; name it with --engine")
    if options.labels and not options.trace:
        raise EvalError("--labels needs --trace; the sensor mix has its own")
    require_bed()
    require_generator()
    from ..experiments.suite import coverage
    from ..experiments.suite.journal import Journal
    from ..experiments.suite.lab import Lab

    absent = {} if options.engine else {name: why_absent(name, options) for name in ENGINES}
    names = [options.engine] if options.engine else [name for name in absent if not absent[name]]
    engines = [_engine(name, options) for name in names]
    for engine in engines:
        engine.using("scap").check()
    own = make_bench(options, engines) if options.trace else None
    variants = [
        v for v, name in zip(coverage.VARIANTS, CAPTURES, strict=True) if name in options.capture
    ]
    loads = sorted(set(options.load or coverage.LOADS))
    sections = []
    # Only the trace and the calm run are kept. All else is to show the build as it is now.
    with scratch(options.work_dir) as steps:
        lab = Lab(Namespace(**vars(options), out=options.work_dir), engines, Journal(steps, None))
        for engine in lab.engines:
            engine = engine if own else coverage.with_class_rules(lab, engine)
            subjects = coverage.subjects_for(lab, engine, loads, own)
            search = options.search or not options.load
            part = coverage.measure_coverage(lab, subjects, variants, search)
            part["notes"] += [] if own else [coverage.describe_traffic(lab)]
            sections.append(part)
            _print(part)
    say_skipped({name: reason for name, reason in absent.items() if reason})
    return {"valid": all(map(has_every_variant, sections)), "sections": sections}


def _engine(name: str, options: Namespace) -> Engine:
    own = find_rules(options) / f"{name}.rules"
    if not options.rules and not own.exists():
        raise EvalError(f"{own} was not found; pass --engine and --rules, or --stage DIR")
    return make_engine(name, options.rules or [own, *_public_rules(name, options)], options)


def _public_rules(name: str, options: Namespace) -> list[Path]:
    path: Path = options.test_data / PUBLIC_RULES[name]
    if not path.exists():
        return []
    if name != "snort":
        return [path]
    lines = read_rules(path).splitlines(keepends=True)
    loadable: Path = options.work_dir / path.stem
    loadable.parent.mkdir(parents=True, exist_ok=True)
    loadable.write_bytes(
        b"".join(line for line in lines if not any(word in line for word in NEEDS_SSL_PREPROCESSOR))
    )
    return [loadable]


def _print(part: Record) -> None:
    """The verdicts come last, where a terminal leaves them in view."""
    say()
    say(f"== {part['title']}")
    targets, classes, *by_load = part["tables"]
    for rows in (*by_load, classes, targets):
        table(rows)
    say()
    for line in (*part["notes"], *(f"INVALID: {why}" for why in part["invalid"]), part["finding"]):
        say(line)
