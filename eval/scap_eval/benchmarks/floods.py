"""The cost of each flood at one size and at ten times that, to the feed and to the library."""

import tempfile
from pathlib import Path

from scap_traces.floods import KINDS, flood
from scap_traces.pcap import write_pcap

from .measure import Run, measure, row

FEW, TIMES = 100_000, 10


def _feed(path: Path) -> Run:
    return measure("feed_client", "feed", f"interface=file:{path},memory=32M")


def _library(path: Path) -> Run:
    return measure("delivery_scap", f"file:{path}", "strict")


def run(rounds: int) -> None:
    print(f"CPU and peak memory for {TIMES * FEW:,} frames over those for {FEW:,}; {rounds} rounds")
    with tempfile.TemporaryDirectory(prefix="scap-floods-") as directory:
        few, many = Path(directory, "few.pcap"), Path(directory, "many.pcap")
        for kind in KINDS:
            write_pcap(few, flood(kind, FEW))
            write_pcap(many, flood(kind, TIMES * FEW))
            for name, read in (("feed", _feed), ("library", _library)):
                pairs = [(read(few), read(many)) for _ in range(rounds)]
                small, large = (run.peak_bytes >> 20 for run in pairs[0])
                ratios = (after.cpu_seconds / before.cpu_seconds for before, after in pairs)
                cost = pairs[0][1].cpu_seconds * 1e9 / (TIMES * FEW)
                note = f"{cost:.0f} ns a frame; {small} MiB, then {large}"
                row(f"{kind}, {name}", ratios, ".1f", note)
