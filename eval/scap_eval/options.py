"""The command line."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .arguments import Parser
from .engines.engine import CAPTURES, default_work_dir
from .experiments.suite import EXPERIMENT_NAMES
from .experiments.triage import VARIANTS
from .rig.limit import DEFAULT_REPLAYS, DEFAULT_TOLERANCE
from .values import (
    memory_size,
    output_file,
    positive_count,
    positive_number,
    readable_file,
    scap_option,
    source_count,
)

ENGINES = ("suricata", "snort")
SHAPES = ("connection", "connections", "sources")


def build_parser() -> Parser:
    parser = Parser(
        prog="scap-eval", description="Measure what Suricata and Snort miss under overload."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Parser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("--json", type=output_file, metavar="FILE", help="also write JSON")
        return sub

    sub = command("score", "score an alert log against labels")
    _file(sub, "--alerts", "EVE JSON or fast alerts", required=True)
    _file(sub, "--labels", "JSON Lines or CSV", required=True)
    _file(sub, "--calm-alerts", "count only the attacks that this log of a calm run has")

    sub = command("label", "make labels from a calm run on your capture and rules")
    _one_engine(sub, labels=False)
    sub.add_argument("--out", type=output_file, required=True, metavar="FILE", help="the labels")

    sub = command("run", "run one engine with one capture, live or from the file")
    _one_engine(sub, labels=True)
    sub.add_argument("--capture", choices=CAPTURES, default="stock", help="default: stock")
    _number(sub, "--rate", "replay at this many Mbit/s; default: read the file")

    sub = command("limit", "find L, the highest rate at which stock capture drops under 1 in 10000")
    _one_engine(sub, labels=False)
    _search(sub)

    sub = command("overload", "compare stock capture and scap at a multiple of L")
    _one_engine(sub, labels=True)
    _search(sub)
    _number(sub, "--limit", "take this many Mbit/s for L instead of searching")
    _number(sub, "--load", "the rate as a multiple of L", 2)
    _count(sub, "--repeats", "runs of each capture", 3)
    sub.add_argument("--tuned", action="store_true", help="also run the tuned stock engine")

    sub = command("cost", "compare the CPU and memory of scap and stock capture on a calm link")
    _one_engine(sub, labels=False)
    _number(sub, "--rate", "Mbit/s; default: a quarter of the estimated capacity")
    _count(sub, "--repeats", "runs of the pair", 3)
    _number(sub, "--idle-seconds", "how long to watch the idle link in each repeat", 5)

    sub = command("share", "the share of an overloaded engine's core that scap takes")
    _one_engine(sub, labels=False)
    _number(sub, "--capacity", "Mbit/s at which stock capture fills a core; default: an estimate")
    _number(sub, "--load", "the rate as a multiple of the capacity", 1.5)
    _count(sub, "--repeats", "runs of each capture", 3)
    sub.add_argument("--perf", action="store_true", help="also sample the stacks, with perf")

    sub = command("speedup", "compare the CPU and alerts of deliver=streams with stock, on a file")
    _one_engine(sub, labels=True)
    _count(sub, "--repeats", "runs of the pair", 3)

    sub = command("demo", "overload each engine briefly, stock and then with scap")
    _file(sub, "--trace", "pcap or pcapng", required=True)
    _file(sub, "--labels", "JSON Lines or CSV", required=True)
    _rules(sub, "--suricata-rules", required=True)
    _rules(sub, "--snort-rules", required=False)
    _number(sub, "--load", "the rate as a multiple of the estimated capacity", 2)
    _set_up(sub)

    _paging_commands(command)
    _watchdog_commands(command)
    _discarding_commands(command)
    _report_commands(command)
    return parser


def _report_commands(command: Callable[[str, str], Parser]) -> None:
    sub = command("assess", "what your sensor misses at which load, and which settings help")
    _against_calm(sub)
    _numbers(sub, "--load", "the rates, as multiples of L", [1, 2, 3])
    _count(sub, "--repeats", "runs of each capture at each rate", 3)
    sub.add_argument("--html", type=output_file, metavar="FILE", help="also write a report")

    sub = command("suite", "run the dissertation's experiments and write a report")
    _rules(sub, "--suricata-rules", required=True)
    _rules(sub, "--snort-rules", required=False)
    add = sub.add_argument
    add("--out", type=Path, default="build/eval", metavar="DIR", help="default: %(default)s")
    add("--only", choices=EXPERIMENT_NAMES, nargs="+", help="default: all")
    add("--quick", action="store_true", help="small traces, few points and single runs")
    add("--fresh", action="store_true", help="measure again what an earlier run has measured")
    add("--repeats", type=positive_count, metavar="N", help="default: 3, or 1 with --quick")
    add("--seed", type=int, default=1, metavar="N", help="of the traces; default: 1")
    add("--slow-rules", type=Path, metavar="DIR", help="default: the project's rules")
    _set_up(sub, sets_memory=True)


def _paging_commands(command: Callable[[str, str], Parser]) -> None:
    sub = command("burst", "compare stock capture and paging on a burst between calm traffic")
    _against_calm(sub)
    _numbers(sub, "--load", "the burst's rates, as multiples of L", [3])
    _count(sub, "--repeats", "runs of each capture at each rate", 1)
    sub.add_argument("--no-stock", action="store_true", help="run only scap")

    sub = command("paging", "find the highest rate that is paged whole, against the disk's")
    _one_engine(sub, labels=False)
    _file(sub, "--feeder", "build/bench/pager_feed, to measure the pager without engine or link")
    _count(sub, "--loops", "how often the feeder goes through the trace", 3)
    _number(sub, "--rate", "the first rate to try, in Mbit/s; default: 0.8 of the disk's")
    _count(sub, "--replays", "the most rates to try", 6)

    sub = command("soak", "one long run with bursts, slow packets, reloads and link flaps")
    _engine_and_rules(sub)
    _number(sub, "--minutes", "how long it lasts, in three rounds at least", 30)
    _number(sub, "--round-seconds", "how often a round begins, if the last has ended", 45)
    _number(sub, "--load", "a burst's rate as a multiple of the estimated capacity", 3)
    _set_up(sub)


def _watchdog_commands(command: Callable[[str, str], Parser]) -> None:
    sub = command("pcre", "send crafted slow packets beside the trace, to stock capture and scap")
    _against_calm(sub)
    _number(sub, "--rate", "the trace's rate in Mbit/s; default: 0.3 L")
    _number(sub, "--cost-ms", "about what a crafted packet costs the engine", 20)
    _number(sub, "--threshold", "crafted packets a second at which stock misses; default: search")
    _number(sub, "--times", "scap's crafted rate as a multiple of that", 100)
    sub.add_argument("--shape", choices=SHAPES, nargs="+", default=SHAPES, help="default: all")
    sub.add_argument("--sources", type=source_count, default=200, metavar="N", help="default: 200")
    sub.add_argument(
        "--hidden-packet",
        type=positive_count,
        metavar="N",
        help="the crafted packet that holds an attack; default: 100 after the marks are due",
    )
    _number(sub, "--wait", "the most seconds to wait for that attack after the replay", 60)

    sub = command("watchdog", "time to detection: equations, a simulation and the real engine")
    _engine_and_rules(sub)
    _count(sub, "--low", "the timer's shortest interval, in microseconds", 50)
    _count(sub, "--high", "its longest", 1000)
    _numbers(sub, "--cost-us", "about what a slow packet costs", [200, 400, 800, 2000])
    _count(sub, "--flows", "trials for each cost", 200)
    _set_up(sub)

    sub = command("watchdog-cost", "the watchdog's CPU, and the flows it defers, on benign traffic")
    _one_engine(sub, labels=False)
    _number(sub, "--rate", "Mbit/s; default: a quarter of the estimated capacity")
    _count(sub, "--repeats", "runs of the pair", 1)
    sub.add_argument("--busy", action="store_true", help="run a busy process on the engines' core")


def _discarding_commands(command: Callable[[str, str], Parser]) -> None:
    def overloaded(
        name: str, summary: str, load: float, engines: Sequence[str] = ENGINES
    ) -> Parser:
        sub = command(name, summary)
        _against_calm(sub, engines)
        _number(sub, "--load", "the rate as a multiple of L", load)
        _count(sub, "--repeats", "runs of each capture", 3)
        return sub

    sub = overloaded(
        "spd", "compare stock Snort and its SPD preprocessor, then go calm", 2, ["snort"]
    )
    _file(sub, "--light-trace", "other traffic, without attacks, for the calm", required=True)
    _number(sub, "--light-load", "its rate as a multiple of L", 0.3)
    _number(sub, "--light-seconds", "how long it lasts", 15)
    _number(sub, "--settle", "seconds of overload that do not count as settled", 5)
    sub.add_argument("--spd-options", default="", metavar="TEXT", help="as in snort.conf")

    sub = overloaded("heads", "the share of attacks in flow heads that scap finds", 3)
    sub.add_argument("--no-stock", action="store_true", help="run only scap")
    sub.add_argument(
        "--ceiling",
        action="store_true",
        help="search for the highest load at which it finds 99%% of them",
    )
    _count(sub, "--steps", "the most loads that this search may try, the first included", 7)

    sub = overloaded(
        "triage", "deep and keep-alive attacks: stock, cutoff, renewed heads, triage", 2
    )
    sub.add_argument(
        "--variant", choices=VARIANTS, nargs="+", default=list(VARIANTS), help="default: all"
    )


def _against_calm(parser: Parser, engines: Sequence[str] = ENGINES) -> None:
    _one_engine(parser, labels=True, engines=engines)
    _search(parser)
    _number(parser, "--limit", "take this many Mbit/s for L instead of searching")
    _file(parser, "--calm-alerts", "the log of an earlier calm run, in place of a new one")


def _file(parser: Parser, flag: str, summary: str, required: bool = False) -> None:
    parser.add_argument(flag, type=readable_file, required=required, metavar="FILE", help=summary)


def _number(parser: Parser, flag: str, summary: str, default: float | None = None) -> None:
    summary += "" if default is None else f"; default: {default}"
    parser.add_argument(flag, type=positive_number, default=default, metavar="N", help=summary)


def _numbers(parser: Parser, flag: str, summary: str, default: list[float]) -> None:
    summary += f"; default: {' '.join(map(str, default))}"
    parser.add_argument(
        flag, type=positive_number, nargs="+", default=default, metavar="N", help=summary
    )


def _count(parser: Parser, flag: str, summary: str, default: int) -> None:
    summary += f"; default: {default}"
    parser.add_argument(flag, type=positive_count, default=default, metavar="N", help=summary)


def _rules(parser: Parser, flag: str, required: bool) -> None:
    parser.add_argument(
        flag,
        type=readable_file,
        action="extend",
        nargs="+",
        required=required,
        metavar="FILE",
        help="rule files, plain or gzipped; may be repeated",
    )


def _search(parser: Parser) -> None:
    _number(parser, "--tolerance", "stop when L is known within this share", DEFAULT_TOLERANCE)
    _count(parser, "--replays", "the most replays that the search may take", DEFAULT_REPLAYS)


def _engine_and_rules(parser: Parser, engines: Sequence[str] = ENGINES) -> None:
    default = engines[0]
    parser.add_argument("--engine", choices=engines, default=default, help=f"default: {default}")
    _rules(parser, "--rules", required=True)


def _one_engine(parser: Parser, labels: bool, engines: Sequence[str] = ENGINES) -> None:
    _engine_and_rules(parser, engines)
    _file(parser, "--trace", "pcap or pcapng", required=True)
    if labels:
        _file(parser, "--labels", "JSON Lines or CSV")
    else:
        parser.set_defaults(labels=None)
    _set_up(parser)


def _set_up(parser: Parser, sets_memory: bool = False) -> None:
    add = parser.add_argument_group("set-up").add_argument
    if sets_memory:
        parser.set_defaults(memory=0)
    else:
        add("--memory", type=memory_size, default="32M", metavar="SIZE", help="default: 32M")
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
    add("--suricata-config", type=readable_file, metavar="FILE", help="default: its own")
    add("--snort-config", type=readable_file, metavar="FILE", help="default: the project's")
    add("--home-net", metavar="NETS", help="Suricata's HOME_NET; Snort's is in its configuration")
    add("--work-dir", type=Path, default=default_work_dir(), metavar="DIR", help="for caches")
    add("--keep", type=Path, metavar="DIR", help="keep each run's logs under this directory")
