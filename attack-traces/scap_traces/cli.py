"""The `scap-traces` command."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .arguments import Parser
from .background import MIXES
from .generate import (
    DEFAULT_ATTACKS,
    DEFAULT_WEAVE_SHARE,
    LABELS_NAME,
    SENSOR_CLASS_ATTACKS,
    TRACE_NAME,
    generate,
)
from .load_rules import ENGINES, load_rules
from .network import NoSpareHostError
from .pcap import PcapError, write_pcap
from .sessions import USUAL_SENDER, Sender
from .small_flows import FRAME_SIZE, PROTOCOLS, small_flows
from .stats import measure
from .weave.recording import WeaveError
from .weave.weaver import WeaveSummary

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
# Well short of the size at which the clients would run out of ports.
_MAX_SIZE = 500 << 30
_MAX_ATTACKS = 100_000
_MAX_CLASS_ATTACKS = 5000  # Scans and thresholds take a spare address each.
_MAX_RULES = 899_999
_MAX_FLOWS = 10_000_000
_MAX_FLOW_PACKETS = 10_000
# Attacks that are sent as IP fragments must fit one segment.
_MIN_MSS, _MAX_MSS = 1200, 1460
_SMALL_FLOW_GAP_MICROSECONDS = 5


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.command == "generate" and args.weave_share and not args.weave:
        parser.error("--weave-share needs --weave")
    try:
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader (`| head`) has had enough; keep Python's last flush quiet as well.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (OSError, PcapError, WeaveError) as error:
        print(f"scap-traces: error: {error}", file=sys.stderr)
        return 1
    except NoSpareHostError as error:
        print(f"scap-traces: error: {error}; lower --weave-share or --size", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nscap-traces: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog="scap-traces", description="Traces with labelled, inert attacks for testing an IDS."
    )
    commands = parser.add_subparsers(required=True, dest="command")
    seeded = Parser(add_help=False)
    seeded.add_argument("--seed", type=int, default=1, help="fixes the output (default: 1)")

    command = commands.add_parser("generate", parents=[seeded], help="write a trace and its labels")
    command.add_argument(
        "--size", type=_size, default="330M", help="of the pcap, in K, M or G (default: 330M)"
    )
    command.add_argument(
        "--attacks",
        type=_count(0, _MAX_ATTACKS),
        default=DEFAULT_ATTACKS,
        metavar="N",
        help="attack sessions (default: %(default)s)",
    )
    command.add_argument(
        "--mix",
        choices=MIXES,
        default="web",
        help="the background: mostly clear text, mostly TLS, only short flows, "
        "or web with QUIC, gzip, SMB and attacks of every class (default: web)",
    )
    command.add_argument(
        "--class-attacks",
        type=_count(0, _MAX_CLASS_ATTACKS),
        metavar="N",
        help="attacks for each class of rule, such as address lists and JA3 "
        f"(default: {SENSOR_CLASS_ATTACKS} with --mix sensor, otherwise 0)",
    )
    command.add_argument(
        "--weave",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="captures whose sessions to readdress and mix in: pcap or pcapng, plain or gzipped",
    )
    command.add_argument(
        "--weave-share",
        type=_share,
        metavar="S",
        help=f"their share of --size (default: {DEFAULT_WEAVE_SHARE})",
    )
    for flag, place in (
        ("--deep", "205 KB to 10 MB into a flow"),
        ("--keepalive", "late in a keep-alive HTTP session"),
    ):
        command.add_argument(
            flag,
            type=_count(0, _MAX_ATTACKS),
            default=0,
            metavar="N",
            help=f"further attacks {place}, on top of --size (default: 0)",
        )
    command.add_argument(
        "--sender-mss",
        type=_count(_MIN_MSS, _MAX_MSS),
        default=USUAL_SENDER.mss,
        metavar="N",
        help="senders keep to this, whatever the SYNs offer (default: what they offer)",
    )
    command.add_argument("--always-push", action="store_true", help="set PSH on all TCP data")
    command.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help=f"for {TRACE_NAME} and {LABELS_NAME}"
    )
    command.add_argument("--quiet", action="store_true", help="show no progress")
    command.set_defaults(run=_generate)

    command = commands.add_parser(
        "small-flows", parents=[seeded], help=f"write many flows of {FRAME_SIZE}-byte frames"
    )
    command.add_argument("--protocol", choices=PROTOCOLS, default="udp", help="default: udp")
    for flag, most, default, summary in (
        ("--flows", _MAX_FLOWS, 200_000, "all open at once"),
        ("--packets", _MAX_FLOW_PACKETS, 5, "of each flow"),
    ):
        command.add_argument(
            flag,
            type=_count(1, most),
            default=default,
            metavar="N",
            help=f"{summary} (default: %(default)s)",
        )
    command.add_argument("--out", type=Path, required=True, metavar="FILE", help="the pcap")
    command.set_defaults(run=_small_flows)

    command = commands.add_parser("stats", help="print a capture's flow-size distribution")
    command.add_argument("trace", type=Path, help=f"a capture, or a directory with a {TRACE_NAME}")
    command.set_defaults(run=_stats)

    command = commands.add_parser(
        "load-rules", parents=[seeded], help="print rules that cost work and never match"
    )
    command.add_argument("--engine", choices=ENGINES, required=True, help="whose syntax to use")
    command.add_argument(
        "--count",
        type=_count(1, _MAX_RULES),
        default=15_000,
        metavar="N",
        help="rules (default: %(default)s)",
    )
    command.add_argument(
        "--costly-only", action="store_true", help="print only the few that benign traffic sets off"
    )
    command.set_defaults(run=_load_rules)
    return parser


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([KMG]?)", text.upper())
    size = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if not 0 < size <= _MAX_SIZE:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size such as 5M or 1.5G, above 0 and at most {_MAX_SIZE >> 30}G"
        )
    return size


def _share(text: str) -> float:
    if not (re.fullmatch(r"0?\.[0-9]+", text) and float(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.15")
    return float(text)


def _count(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {low} to {high}")
        return int(text)

    return parse


class _Progress:
    """One line that rewrites itself on a terminal; a line for each fifth in a log."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._terminal = sys.stderr.isatty()
        self._shown = 0

    def __call__(self, share: float) -> None:
        step = 1 if self._terminal else 20
        percent = int(share * 100) // step * step
        if percent > self._shown and not self._quiet:
            self._shown = percent
            end = "\r" if self._terminal and percent < 100 else "\n"
            print(f"generating: {percent:3}%", end=end, file=sys.stderr, flush=True)


def _generate(args: argparse.Namespace) -> None:
    summary = generate(
        args.out,
        seed=args.seed,
        size=args.size,
        attacks=args.attacks,
        deep=args.deep,
        keepalive=args.keepalive,
        mix=args.mix,
        sender=Sender(args.sender_mss, args.always_push),
        class_attacks=args.class_attacks,
        weave=args.weave,
        weave_share=args.weave_share or DEFAULT_WEAVE_SHARE,
        progress=_Progress(args.quiet),
    )
    if not summary.background_flows:
        what = "the attacks and woven sessions" if summary.woven else "the attacks alone"
        print(
            f"scap-traces: warning: {what} exceed --size ({summary.size:,} bytes "
            "written), so there is no background traffic; raise --size or lower --attacks",
            file=sys.stderr,
        )
    print(
        f"{args.out / TRACE_NAME}: {summary.size:,} bytes, {summary.packets:,} packets, "
        f"{summary.background_flows:,} background flows, {summary.attacks:,} attacks"
    )
    if summary.woven:
        _print_woven(summary.woven, summary.size)


def _print_woven(woven: WeaveSummary, trace_size: int) -> None:
    print(
        f"woven: {woven.sessions:,} sessions, {woven.size:,} bytes "
        f"({woven.size / trace_size:.1%} of the trace), {woven.copies:,.2f} times the captures"
    )
    for reason, packets in woven.left_out.items():
        print(f"packets left out: {packets:,} ({reason})")


def _small_flows(args: argparse.Namespace) -> None:
    frames = small_flows(args.protocol, args.flows, args.packets, args.seed)
    write_pcap(args.out, frames, _SMALL_FLOW_GAP_MICROSECONDS)
    print(f"{args.out}: {args.flows * args.packets:,} packets, {args.flows:,} flows")


def _stats(args: argparse.Namespace) -> None:
    path = args.trace / TRACE_NAME if args.trace.is_dir() else args.trace
    print(*measure(path).report(), sep="\n")


def _load_rules(args: argparse.Namespace) -> None:
    for rule in load_rules(args.engine, args.count, args.seed, args.costly_only):
        print(rule)
