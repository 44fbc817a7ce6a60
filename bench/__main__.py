"""The command line."""

import sys
from pathlib import Path

from scap_eval.arguments import Parser
from scap_eval.errors import EvalError

from . import delivery, feed, floods, loss, scale, scale_workers, shards, triage
from .kmod import PARTS, launch


def main() -> None:
    parser = Parser(prog="python -m bench")
    parser.add_argument(
        "benchmark",
        choices=[
            "delivery",
            "feed",
            "floods",
            "kmod",
            "loss",
            "scale",
            "shards",
            "triage",
            "workers",
        ],
    )
    parser.add_argument("--trace", type=Path, default=Path("build/trace/trace.pcap"))
    parser.add_argument("--rounds", type=int, help="repetitions; by default from 3 to 11")
    parser.add_argument("--connections", type=int, default=10_000_000, help="for scale")
    parser.add_argument("--kernels", nargs="+", default=["6.1", "6.12"], help="for kmod")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="for kmod")
    parser.add_argument("--rules", type=Path, nargs="+", default=[], help="for triage")
    options = parser.parse_args()
    try:
        if options.benchmark == "delivery":
            delivery.run(options.trace, options.rounds or 11)
        elif options.benchmark == "feed":
            feed.run(options.trace, options.rounds or 5)
        elif options.benchmark == "floods":
            floods.run(options.rounds or 3)
        elif options.benchmark == "kmod":
            launch.run(options.kernels, options.parts, options.rounds)
        elif options.benchmark == "loss":
            loss.run(options.trace, options.rounds or 3)
        elif options.benchmark == "shards":
            shards.run(options.trace, options.rounds or 3)
        elif options.benchmark == "triage":
            triage.run(options.trace, options.rules, options.rounds or 3)
        elif options.benchmark == "workers":
            scale_workers.run(options.trace, options.rounds or 5)
        else:
            scale.run(options.connections, options.rounds or 3)
    except EvalError as error:
        sys.exit(f"bench: {error}")


main()
