"""The burst experiment: calm traffic, most of the trace at a multiple of L, and calm again."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..bed import Bed
from ..engines.engine import Engine
from ..engines.runs import Run
from ..engines.watch import Watch
from ..errors import EvalError
from ..formats.jsonl import Record
from ..replay import replay
from ..rig.scratch import scratch
from ..scoring.latency import waits_by_position
from ..scoring.matching import Score
from ..scoring.measure import SUSTAINED_FACTOR, Bench
from ..sensor import Sensor
from ..terminal import progress
from ..trace import Trace, write_trace

CALM_LOAD = 0.5
CALM_SECONDS = 2
MOST_CALM_SHARE = 0.1  # of the trace, at each end


class Phases(NamedTuple):
    before: Trace
    burst: Trace
    after: Trace


def split(
    trace: Trace, calm_bytes: float, directory: Path, most_share: float = MOST_CALM_SHARE
) -> Phases:
    """Three traces that follow on from each other, so that flows run across the edges."""
    calm_bytes = min(calm_bytes, most_share * trace.size)
    first = trace.packets_within(calm_bytes)
    last = trace.packets_within(trace.size - calm_bytes)
    if not 0 < first < last < trace.packets:
        raise EvalError(f"{trace.path} has too few packets for a burst")
    frames = trace.frames()
    return Phases(
        write_trace(directory / "before.pcap", islice(frames, first)),
        write_trace(directory / "burst.pcap", islice(frames, last - first)),
        write_trace(directory / "after.pcap", frames),
    )


def burst(
    bench: Bench,
    engines: Sequence[Engine],
    calm: Score,
    limit_mbps: float,
    loads: Sequence[float],
    repeats: int,
) -> Record:
    calm_mbps, memory = CALM_LOAD * limit_mbps, engines[0].memory
    with scratch(engines[0].work_dir) as directory:
        phases = split(bench.trace, calm_mbps * 1e6 / 8 * CALM_SECONDS, directory)
        runs = [
            run_burst(bench, engine, phases, calm, calm_mbps, load * limit_mbps) | {"load": load}
            for _ in range(repeats)
            for load in loads
            for engine in engines
        ]
    return {
        "engine": engines[0].name,
        "limit_mbps": limit_mbps,
        "memory": memory,
        "burst_bytes": phases.burst.size,
        "sustained": phases.burst.size >= SUSTAINED_FACTOR * memory,
        "runs": runs,
    }


def drain_seconds(stats: Sequence[Record], burst_end: float) -> float | None:
    """From the burst's end to the first statistics with no backlog, so up to a second too long."""
    for sample in stats:
        if sample["time"] >= burst_end and not (sample["step"] and sample["queued"]):
            return float(sample["time"] - burst_end)
    return None


def run_burst(
    bench: Bench, engine: Engine, phases: Phases, calm: Score, calm_mbps: float, mbps: float
) -> Record:
    progress(f"{engine}: a burst of {phases.burst.size >> 20} MiB at {mbps:.0f} Mbit/s")
    directory = bench.directory(engine, f"burst-{mbps:.0f}")
    with Bed(bench.trace.mtu) as bed, Sensor(engine, bed, directory) as sensor:
        with Watch(sensor) as watch:
            before = replay(bed, phases.before, calm_mbps)
            sent = replay(bed, phases.burst, mbps)
            after = replay(bed, phases.after, calm_mbps)
            sensor.wait_drained(release=False)
        run = Run(engine, sensor.stop(), before.packets + sent.packets + after.packets)
    invalid = run.invalid() or before.shortfall() or sent.shortfall() or after.shortfall()
    progress(f"{engine}: {run.describe_loss()}{f'; INVALID: {invalid}' if invalid else ''}")
    return bench.record(run, calm) | {
        "invalid": invalid,
        "replay": asdict(sent),
        "slow": engine.slow,
        "peak_spool_bytes": watch.peak("spool_bytes"),
        "longest_wait_seconds": watch.peak("backlog_ms") / 1000,
        "drain_seconds": drain_seconds(watch.stats, sent.start + sent.seconds),
        "alert_seconds": waits_by_position(calm, watch.alerts),
        "timeline": watch.timeline(sent.start),
    }
