"""Searching streams for literals, whole and up to a cutoff, against the same on libnids."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scap_traces.attacks import KINDS
from scap_traces.load_rules import load_rules

from ..errors import EvalError
from ..formats.jsonl import Record
from ..trace import Trace
from .delivery import write_ipv4_tcp
from .measure import measure

LITERALS = 2120  # as in the dissertation
SHORTEST = 12  # a single ordinary word would make matches the main cost
WHOLE = (1 << 31) - 1


def write_literals(path: Path) -> None:
    """The attacks' markers, and fast patterns of generated rules."""
    rules = "\n".join(load_rules("suricata", 4 * LITERALS, seed=1))
    patterns = re.findall(rf'content:"([^"|]{{{SHORTEST},}})"; nocase; fast_pattern', rules)
    literals = [*(kind.marker.decode() for kind in KINDS), *patterns][:LITERALS]
    path.write_text("".join(f"{literal}\n" for literal in literals))


def compare(trace: Trace, cutoffs: Sequence[int], rounds: int) -> list[Record]:
    """cutoffs are in bytes. Each run's cost is for a byte of the trace."""
    runs = []
    with tempfile.TemporaryDirectory(prefix="scap-bench-") as directory:
        subset, literals = Path(directory, "ipv4-tcp.pcap"), Path(directory, "literals")
        write_ipv4_tcp(trace.path, subset)
        write_literals(literals)
        size = Trace(subset).size
        for cutoff in [*cutoffs] * rounds:
            pair = {
                "libnids": measure("delivery_libnids", subset, literals, cutoff),
                "scap": measure("delivery_scap", f"file:{subset}", "fast", literals, cutoff),
            }
            counts = {name: run.counts for name, run in pair.items()}
            if counts["scap"]["matches"] != counts["libnids"]["matches"]:
                raise EvalError(f"the libraries led to different matches: {counts}")
            runs += [
                {"variant": name, "cutoff": cutoff, "ns": run.counts["cpu_ns"] / size} | run.counts
                for name, run in pair.items()
            ]
    return runs
