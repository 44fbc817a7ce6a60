"""The Scap library (chapter 7), measured with the C programs of the source tree."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...benchmarks import sections
from ...benchmarks.measure import PROGRAMS
from ...formats.jsonl import Record
from ...report.sections import skipped
from ...terminal import progress
from ...trace import Trace
from .journal import digest_files
from .lab import Lab


def library(lab: Lab) -> Iterator[Record]:
    if not (PROGRAMS / "delivery_scap").exists():
        yield skipped("The library", "it needs the source tree; run make eval there")
        return
    trace = lab.bench(lab.engines[0]).trace
    # The commands of make bench leave their results beside the programs.
    programs = [path for path in PROGRAMS.iterdir() if not path.suffix]
    programs += [
        *sections.APPLICATIONS.glob("scap-*"),
        *Path(sections.__file__).parent.glob("*.py"),
    ]
    digest = digest_files(sorted(filter(Path.is_file, programs)))
    for part in sections.PARTS:
        key = ["library", part, lab.repeats, digest]
        yield from lab.journal.step(key, partial(_measure, lab, part, trace))["sections"]


def _measure(lab: Lab, part: str, trace: Trace) -> Record:
    progress(f"library: {part}")
    made = list(sections.PARTS[part](trace, lab.repeats, lab.quick))
    return {"sections": made, "invalid": [why for one in made for why in one["invalid"]]}
