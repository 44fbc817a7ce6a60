"""The Scap library (chapter 7). Its programs are in the source tree's bench package."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...errors import EvalError
from ...formats.jsonl import Record, parse_record
from ...report.sections import skipped
from ...terminal import progress
from .journal import digest_files
from .lab import Lab

PARTS = ("delivery", "matching", "workers", "connections", "priorities", "feed")
PROGRAMS = Path("build/bench")
APPLICATIONS = Path("build/stage/bin")
CLEAN_UP_SECONDS = 30


def library(lab: Lab) -> Iterator[Record]:
    if not (PROGRAMS / "delivery_scap").exists() or not Path("bench/sections.py").exists():
        yield skipped("The library", "it needs the source tree; run make eval there")
        return
    trace = lab.bench(lab.engines[0]).trace.path
    programs = sorted(
        [*Path("bench").glob("*.[ch]"), *Path("bench").glob("*.py"), *APPLICATIONS.glob("scap-*")]
    )
    for part in PARTS:
        command = [sys.executable, "-m", "bench.sections", part, str(trace), str(lab.repeats)]
        command += ["--quick"] * lab.quick
        key = ["library", part, lab.repeats, digest_files(programs)]
        yield from lab.journal.step(key, partial(_run, part, command))["sections"]


def _run(part: str, command: list[str]) -> Record:
    progress(f"library: {part}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as child:
        try:
            output, _ = child.communicate()
        except BaseException:
            # Not killed, so that it deletes its test bed.
            child.terminate()
            child.wait(CLEAN_UP_SECONDS)
            raise
    if child.returncode != 0:
        raise EvalError(f"the library's {part} experiment failed")
    result = parse_record(output.decode())
    return result | {"invalid": [why for made in result["sections"] for why in made["invalid"]]}
