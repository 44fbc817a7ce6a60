"""The guest's side. Arguments: the rounds, or 0 for the defaults, and the parts to run."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from ...errors import EvalError
from ...formats.labels import read_labels
from ...trace import Trace
from ..measure import ROOT
from . import REPLAY_CPU, cost, overload

INPUT = ROOT / "build/trace/kmod"


def main(rounds: int, parts: list[str]) -> None:
    os.sched_setaffinity(0, {REPLAY_CPU})
    # In the guest's memory, so that no run waits for the host's files.
    tempfile.tempdir = "/run"
    trace = Trace(Path(shutil.copy(INPUT / "trace.pcap", tempfile.tempdir)))
    print(f"The trace: {trace.packets:,} packets, {trace.size:,} bytes", flush=True)
    for part in parts:
        if part == "cost":
            cost.run(trace, rounds or 3)
        elif engine := overload.find_engine(part):
            overload.run(engine, trace, read_labels(INPUT / "labels.jsonl"), rounds or 1)
        else:
            print(f"Overload, {part}: skipped, because it is not installed", flush=True)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2:])
    except EvalError as error:
        sys.exit(f"bench: {error}")
