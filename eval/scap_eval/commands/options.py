"""The options that several commands take."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..engines.engine import ENGINES, default_work_dir
from ..rig.limit import DEFAULT_REPLAYS, DEFAULT_TOLERANCE
from .parser import Parser
from .values import (
    memory_size,
    positive_count,
    positive_number,
    readable_file,
    scap_option,
    slowing,
)


def add_against_calm(parser: Parser, engines: Sequence[str] = ENGINES) -> None:
    add_one_engine(parser, labels=True, engines=engines)
    add_search(parser)
    add_slow(parser)
    add_number(parser, "--limit", "take this many Mbit/s for L instead of searching")
    add_file(parser, "--calm-alerts", "the log of an earlier calm run, in place of a new one")


def add_file(parser: Parser, flag: str, summary: str, required: bool = False) -> None:
    parser.add_argument(flag, type=readable_file, required=required, metavar="FILE", help=summary)


def add_number(parser: Parser, flag: str, summary: str, default: float | None = None) -> None:
    summary += "" if default is None else f"; default: {default}"
    parser.add_argument(flag, type=positive_number, default=default, metavar="N", help=summary)


def add_numbers(parser: Parser, flag: str, summary: str, default: list[float]) -> None:
    summary += f"; default: {' '.join(map(str, default))}"
    parser.add_argument(
        flag, type=positive_number, nargs="+", default=default, metavar="N", help=summary
    )


def add_count(parser: Parser, flag: str, summary: str, default: int) -> None:
    summary += f"; default: {default}"
    parser.add_argument(flag, type=positive_count, default=default, metavar="N", help=summary)


def add_rules(parser: Parser, flag: str, required: bool, purpose: str = "") -> None:
    parser.add_argument(
        flag,
        type=readable_file,
        action="extend",
        nargs="+",
        required=required,
        metavar="FILE",
        help=purpose or "rule files, plain or gzipped; may be repeated",
    )


def add_rules_of_each(parser: Parser) -> None:
    """For the commands that run every engine for which there are rules."""
    for name in ENGINES:
        add_rules(parser, f"--{name}-rules", required=False)


def add_search(parser: Parser) -> None:
    add_number(parser, "--tolerance", "stop when L is known within this share", DEFAULT_TOLERANCE)
    add_count(parser, "--replays", "the most replays that the search may take", DEFAULT_REPLAYS)


def add_slow(parser: Parser, default: str = "1") -> None:
    summary = f"slow the engine's core N times during each replay; default: {default}"
    parser.add_argument("--slow", type=slowing, metavar="N", help=summary)


def add_generated(parser: Parser) -> None:
    """For the commands that generate their own traces."""
    add = parser.add_argument
    add("--seed", type=int, default=1, metavar="N", help="of the traces; default: 1")
    add(
        "--test-data",
        type=Path,
        default=os.environ.get("SCAP_TEST_DATA") or "../shared",
        metavar="DIR",
        help="real sessions and rules, used if there; default: $SCAP_TEST_DATA, then ../shared",
    )


def add_engine_and_rules(parser: Parser, engines: Sequence[str] = ENGINES) -> None:
    default = engines[0]
    parser.add_argument("--engine", choices=engines, default=default, help=f"default: {default}")
    add_rules(parser, "--rules", required=True)


def add_one_engine(parser: Parser, labels: bool, engines: Sequence[str] = ENGINES) -> None:
    add_engine_and_rules(parser, engines)
    add_file(parser, "--trace", "pcap or pcapng", required=True)
    if labels:
        add_file(parser, "--labels", "JSON Lines or CSV")
    else:
        parser.set_defaults(labels=None)
    add_set_up(parser)


def add_set_up(parser: Parser, sets_memory: bool = False, memory: str = "32M") -> None:
    add = parser.add_argument_group("set-up").add_argument
    parser.set_defaults(slow=None)
    if sets_memory:
        parser.set_defaults(memory=0)
    else:
        add("--memory", type=memory_size, default="32M", metavar="SIZE", help=f"default: {memory}")
    add(
        "--scap-option",
        type=scap_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="passed to scap; may be repeated",
    )
    add("--stage", type=Path, metavar="DIR", help="default: build/stage, then scapctl's prefix")
    add("--suricata", metavar="PROGRAM", help="default: the stage's, $SURICATA, then PATH")
    add("--snort", metavar="PROGRAM", help="default: $SNORT, then PATH")
    add("--snort3", metavar="PROGRAM", help="default: $SNORT3, then a snort of version 3 on PATH")
    add("--suricata-config", type=readable_file, metavar="FILE", help="default: its own")
    add("--snort-config", type=readable_file, metavar="FILE", help="default: the project's")
    add("--snort3-config", type=readable_file, metavar="FILE", help="default: the project's")
    add("--home-net", metavar="NETS", help="Suricata's HOME_NET; Snort's is in its configuration")
    add("--work-dir", type=Path, default=default_work_dir(), metavar="DIR", help="for caches")
    add("--keep", type=Path, metavar="DIR", help="keep each run's logs under this directory")
