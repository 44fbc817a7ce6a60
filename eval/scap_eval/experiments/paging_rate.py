"""The highest rate that is paged with nothing shed or lost, against what the disk takes."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from ..bed import Bed
from ..engines.engine import Engine
from ..formats.jsonl import Record
from ..replay import PRELOAD_TIMEOUT, replay
from ..rig.process import Process, engine_core, wait_until
from ..rig.scratch import direct_write_mbps, scratch
from ..rig.search import search
from ..scoring.measure import Bench, spread
from ..sensor import Sensor
from ..terminal import progress

TARGET_SHARE = 0.8


@dataclass(frozen=True)
class Trial:
    target_mbps: float
    mbps: float
    paged_mbps: float  # the spool's size at the end, over the time of sending
    shed: int
    lost: int
    invalid: str | None = None

    @property
    def passed(self) -> bool:
        return not (self.invalid or self.shed or self.lost)


def paging_rate(
    bench: Bench, engine: Engine, feeder: Path | None, loops: int, start: float | None, tries: int
) -> Record:
    """With a feeder, the pager alone; otherwise the engine, which its rules must overwhelm."""
    size = bench.trace.size * (loops if feeder else 1)
    disk = [direct_write_mbps(engine.work_dir, size)]
    send = partial(_feed, feeder, loops) if feeder else _replay

    def attempt(mbps: float) -> Trial:
        trial = send(bench, engine, mbps)
        note = f"; INVALID: {trial.invalid}" if trial.invalid else ""
        progress(f"at {mbps:.0f} Mbit/s: shed {trial.shed}, lost {trial.lost}{note}")
        # In turn with the trials, because a shared disk drifts.
        disk.append(direct_write_mbps(engine.work_dir, size))
        return trial

    trials = search(attempt, start or TARGET_SHARE * disk[0], tries)
    best = max((trial.paged_mbps for trial in trials if trial.passed), default=None)
    disk_mbps = spread(disk)
    assert disk_mbps
    return {
        "subject": "the pager alone" if feeder else engine.name,
        "memory": engine.memory,
        "bytes": size,
        "disk_mbps": disk_mbps,
        "trials": [asdict(trial) for trial in trials],
        "paged_mbps": best,
        "share_of_disk": None if best is None else best / disk_mbps["median"],
        "sender_is_bound": not any(t.shed or t.lost for t in trials if not t.invalid),
    }


def _replay(bench: Bench, engine: Engine, mbps: float) -> Trial:
    directory = bench.directory(engine, f"paging-{mbps:.0f}")
    # The engine is killed with its backlog, which would take minutes to work off.
    with Bed(bench.trace.mtu) as bed, Sensor(engine, bed, directory) as sensor:
        sent = replay(bed, bench.trace, mbps)
        # Losses are booked a quarter of a second late.
        stats = sensor.stats_after(sent.start + sent.seconds + 0.3)
    paged_mbps = stats["spool_bytes"] * 8 / 1e6 / sent.seconds
    return Trial(mbps, sent.mbps, paged_mbps, stats["shed"], stats["lost"], sent.shortfall())


def _feed(feeder: Path, loops: int, bench: Bench, engine: Engine, mbps: float) -> Trial:
    megabits = bench.trace.size * loops * 8 / 1e6
    with scratch(engine.work_dir) as directory:
        options = ",".join(f'{key}="{value}"' for key, value in engine.scap_settings(directory))
        command = [str(feeder.absolute()), str(bench.trace.path), str(loops), str(mbps), options]
        with Process(command, directory / "output.log", engine_core()) as process:
            timeout = PRELOAD_TIMEOUT + megabits / mbps
            wait_until(lambda: process.status() is not None, timeout, f"{feeder} to end")
            if process.status() != 0:
                raise process.failure(f"{feeder} failed")
            counts = json.loads(process.output().splitlines()[-1])
    paged_mbps = counts["spool_bytes"] * 8 / 1e6 / (megabits / counts["mbps"])
    return Trial(mbps, counts["mbps"], paged_mbps, counts["shed"], counts["lost"])
