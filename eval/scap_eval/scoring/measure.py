"""The steps that experiments share: each run announced, scored and turned into a record."""

import statistics
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..engines.engine import Engine
from ..engines.runs import Run, estimate_capacity, run_file, run_live
from ..errors import EvalError
from ..formats.jsonl import Record
from ..formats.labels import Label, labels_from_alerts
from ..rig.limit import Limit, Probe, find_limit
from ..terminal import progress
from ..trace import Trace
from .accounting import account, send_time
from .matching import Score, score

SUSTAINED_FACTOR = 10


@dataclass(frozen=True)
class Baseline:
    """What the stock engine does with the trace when nothing hurries it."""

    run: Run
    score: Score
    estimate_mbps: float


@dataclass(frozen=True)
class Bench:
    trace: Trace
    labels: Sequence[Label] | None = None  # None takes them from the calm run
    keep: Path | None = None

    def directory(self, engine: Engine, purpose: str) -> Path | None:
        return kept_directory(self.keep, engine, purpose)

    def is_sustained(self, engine: Engine) -> bool:
        return self.trace.size >= SUSTAINED_FACTOR * engine.memory

    def read_file(self, engine: Engine) -> Run:
        progress(f"{engine}: reading {self.trace.path.name} as a file")
        return run_file(engine, self.trace, self.directory(engine, "file"))

    def replay(self, engine: Engine, mbps: float) -> Run:
        seconds = self.trace.size * 8 / 1e6 / mbps
        progress(f"{engine}: replaying at {mbps:.0f} Mbit/s, about {seconds:.0f} s")
        run = run_live(engine, self.trace, mbps, self.directory(engine, f"{mbps:.0f}"))
        note = f"; INVALID: {run.invalid()}" if run.invalid() else ""
        progress(f"{engine}: dropped {run.drop_share:.2%}{note}")
        return run

    def calm(self, engine: Engine) -> Baseline:
        return self.baseline(self.read_file(engine.using("stock")))

    def baseline(self, run: Run) -> Baseline:
        if run.invalid():
            raise EvalError(f"{run.engine}: {run.invalid()} in {self.trace.path}")
        if failed := run.outcome.counts.rules_failed:
            progress(f"{run.engine}: {failed} rules did not load; --keep DIR saves its log")
        alerts = run.outcome.alerts
        labels = labels_from_alerts(alerts) if self.labels is None else self.labels
        return Baseline(run, score(labels, alerts), estimate_capacity(run, self.trace))

    def limit(self, engine: Engine, estimate: float, tolerance: float, replays: int) -> Limit:
        def probe(mbps: float) -> Probe:
            run = self.replay(engine.using("stock"), mbps)
            return Probe(mbps, run.drop_share, run.invalid())

        progress(f"{engine.name}: searching for L from an estimate of {estimate:.0f} Mbit/s")
        return find_limit(probe, estimate, tolerance, replays)

    def record(self, run: Run, reference: Score | None = None) -> Record:
        outcome = run.outcome
        record: Record = {
            "engine": run.engine.name,
            "capture": run.engine.capture,
            "variant": run.engine.title,
            "memory": run.engine.memory,
            "invalid": run.invalid(),
            "sent": run.sent,
            "decoded": outcome.counts.decoded,
            "dropped": run.dropped,
            "drop_share": run.drop_share,
            "alerts": len(outcome.alerts),
            "cpu_seconds": outcome.cpu_seconds,
            "replay": asdict(run.replay) if run.replay else None,
            "score": None,
            "accounting": None,
        }
        labels = reference.labels if reference else self.labels
        misses: list[Label] = []
        if labels is not None:
            result = score(labels, outcome.alerts)
            record["score"] = result.to_record(reference)
            misses = result.missed(reference)
        if outcome.stats and outcome.ledger:
            record["accounting"] = account(
                outcome.stats,
                outcome.ledger,
                run.sent,
                misses,
                lambda label: send_time(label, self.trace, run.replay),
            )
        return record


def kept_directory(keep: Path | None, engine: Engine, purpose: str) -> Path | None:
    """A new place for a run's files, if they are to be kept."""
    if keep is None:
        return None
    keep.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{engine.name}-{engine.title}-{purpose}-", dir=keep))


def spread(values: Iterable[float | None]) -> Record | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return {"median": statistics.median(known), "min": min(known), "max": max(known)}
