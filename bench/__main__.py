"""The command line."""

import argparse
import sys
from pathlib import Path

from scap_eval.errors import EvalError

from . import delivery, loss, scale


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("benchmark", choices=["delivery", "loss", "scale"])
    parser.add_argument("--trace", type=Path, default=Path("build/trace/trace.pcap"))
    parser.add_argument("--rounds", type=int, help="repetitions; 11 for delivery, otherwise 3")
    parser.add_argument("--connections", type=int, default=10_000_000, help="for scale")
    options = parser.parse_args()
    try:
        if options.benchmark == "delivery":
            delivery.run(options.trace, options.rounds or 11)
        elif options.benchmark == "loss":
            loss.run(options.trace, options.rounds or 3)
        else:
            scale.run(options.connections, options.rounds or 3)
    except EvalError as error:
        sys.exit(f"bench: {error}")


main()
