"""Whole runs of one engine: from a file, or live on a fresh test bed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from ..bed import Bed
from ..replay import Replay, replay
from ..sensor import Outcome, Sensor
from ..trace import Trace
from .engine import Engine

SPOOL_POLL_SECONDS = 0.25  # an empty spool is truncated only after a second without a write


@dataclass(frozen=True)
class Run:
    engine: Engine
    outcome: Outcome
    sent: int
    replay: Replay | None = None  # None for a file
    spool_bytes: int = 0  # the most that the spool held during the replay

    @property
    def dropped(self) -> int:
        """Packets given up for lack of time or room; not those filtered or bypassed by choice."""
        stats = self.outcome.stats
        return int(stats["shed"] + stats["lost"]) if stats else self.outcome.counts.dropped

    @property
    def drop_share(self) -> float:
        return self.dropped / max(self.sent, 1)

    def describe_loss(self) -> str:
        if not (stats := self.outcome.stats):
            return f"dropped {self.drop_share:.2%}"
        shed, lost = (stats[name] / max(self.sent, 1) for name in ("shed", "lost"))
        return f"shed {shed:.2%} and lost {lost:.2%} in the ring"

    def invalid(self) -> str | None:
        """Why this run says nothing about the engine, if it does not."""
        if self.outcome.counts.decoded == 0:
            return "the engine decoded nothing"
        return self.replay.shortfall() if self.replay else None

    def not_calm(self) -> str | None:
        """As invalid, for an experiment that needs every packet inspected."""
        if self.dropped and not self.invalid():
            verb = "shed or lost" if self.outcome.stats else "dropped"
            return f"{self.engine} {verb} {self.dropped} packets, so it was not calm; lower --rate"
        return self.invalid()


def run_file(engine: Engine, trace: Trace, directory: Path | None = None) -> Run:
    with Sensor(engine, trace.path, directory) as sensor:
        return Run(engine, sensor.wait(), trace.packets)


def replay_watching_spool(
    bed: Bed, sensor: Sensor, trace: Trace, mbps: float
) -> tuple[Replay, int]:
    """A spool can fill and be empty again before the replay is over."""
    over = Event()

    def peak() -> int:
        most = 0
        while not over.wait(SPOOL_POLL_SECONDS):
            most = max(most, sensor.spool_bytes())
        return max(most, sensor.spool_bytes())

    with ThreadPoolExecutor(1) as pool:
        watch = pool.submit(peak)
        try:
            sent = replay(bed, trace, mbps)
        finally:
            over.set()
        return sent, watch.result()


def run_live(engine: Engine, trace: Trace, mbps: float, directory: Path | None = None) -> Run:
    with Bed(trace.mtu) as bed, Sensor(engine, bed, directory) as sensor:
        sent, spool_bytes = replay_watching_spool(bed, sensor, trace, mbps)
        sensor.wait_drained()
        return Run(engine, sensor.stop(), sent.packets, sent, spool_bytes)


def estimate_capacity(calm: Run, trace: Trace) -> float:
    """The rate in Mbit/s at which the CPU time of a file run would fill one core."""
    return trace.size * 8 / 1e6 / max(calm.outcome.cpu_seconds, 1e-3)
