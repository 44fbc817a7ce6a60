"""CPU for each byte that reaches a callback, against libnids."""

import tempfile
from pathlib import Path

from scap_traces.packets import TCP
from scap_traces.pcap import PcapWriter, read_pcap

from ..errors import EvalError
from .measure import Run, measure, row

MODES = ("fast", "strict")


def write_ipv4_tcp(trace: Path, subset: Path) -> None:
    """libnids reassembles nothing else."""
    with subset.open("wb") as file:
        writer = PcapWriter(file)
        for seconds, frame in read_pcap(trace):
            if frame[12:14] == b"\x08\x00" and frame[23] == TCP:
                writer.write(round(seconds * 1e6), frame)


def one_round(subset: Path) -> dict[str, Run]:
    """Back to back on one core, so that all see the same machine."""
    runs = {"libnids": measure("delivery_libnids", subset)}
    runs |= {mode: measure("delivery_scap", f"file:{subset}", mode) for mode in MODES}
    if any(run.counts != runs["libnids"].counts for run in runs.values()):
        counts = {name: run.counts for name, run in runs.items()}
        raise EvalError(f"the libraries delivered different bytes: {counts}")
    return runs


def run(trace: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory(prefix="scap-bench-") as directory:
        subset = Path(directory, "ipv4-tcp.pcap")
        write_ipv4_tcp(trace, subset)
        one_round(subset)  # warms the caches
        results = [one_round(subset) for _ in range(rounds)]
    size = results[0]["libnids"].counts["bytes"]
    print(f"Stream delivery: {size:,} bytes, the same from each library; {rounds} rounds")
    for name in results[0]:
        row(f"{name}, CPU ns a byte", (r[name].cpu_seconds * 1e9 / size for r in results), ".3f")
    for mode in MODES:
        ratios = (r[mode].cpu_seconds / r["libnids"].cpu_seconds for r in results)
        row(f"{mode} / libnids", ratios, ".2f", "target 0.33")
