"""The steps that experiments share: each run announced, scored and turned into a record."""

import statistics
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..engines.engine import MIB, Engine
from ..engines.runs import Run, estimate_capacity, run_file, run_live
from ..errors import EvalError
from ..formats.jsonl import Record
from ..formats.labels import Label
from ..formats.rules import index_rules
from ..rig.free_memory import keep_backed
from ..rig.limit import Limit, Probe, find_limit
from ..terminal import progress
from ..trace import Trace
from .accounting import account, send_time
from .calm import Calm, confirmed, make_calm
from .coverage import coverage
from .matching import Score, score

SUSTAINED_FACTOR = 10
# A calm replay has half of the estimated capacity, and a ring in which no pause loses a packet.
CALM_REPLAY_LOAD, CALM_REPLAY_MOST_MBPS, CALM_REPLAY_MEMORY = 0.5, 1000, 512 * MIB
CALM_REPLAY_TRIES = 3
BACKED_PER_TRACE_BYTE = 6  # enough for an engine with a full rule set, its flows and its logs


@dataclass(frozen=True)
class Baseline:
    """What the stock engine does with the trace when nothing hurries it."""

    run: Run
    score: Calm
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
        slowed = f", slowed {engine.slow:g} times" * (engine.slow > 1)
        progress(f"{engine}: replaying at {mbps:.0f} Mbit/s{slowed}, about {seconds:.0f} s")
        keep_backed(BACKED_PER_TRACE_BYTE * self.trace.size)
        run = run_live(engine, self.trace, mbps, self.directory(engine, f"{mbps:.0f}"))
        note = f"; INVALID: {run.invalid()}" if run.invalid() else ""
        progress(f"{engine}: {run.describe_loss()}{note}")
        return run

    def calm(self, engine: Engine) -> Baseline:
        return self.baseline(self.read_file(engine.using("stock")))

    def baseline(self, run: Run) -> Baseline:
        if run.invalid():
            raise EvalError(f"{run.engine}: {run.invalid()} in {self.trace.path}")
        if failed := run.outcome.counts.rules_failed:
            progress(f"{run.engine}: {failed} rules did not load; --keep DIR saves its log")
        rules = index_rules(run.engine.rules)
        calm = make_calm(self.labels, run.outcome.alerts, rules, run.outcome.logs)
        return Baseline(run, calm, estimate_capacity(run, self.trace))

    def confirm(self, baseline: Baseline) -> Baseline:
        """Narrows the reference to what the stock engine also finds in a calm replay."""
        stock = baseline.run.engine
        memory = max(stock.memory, min(CALM_REPLAY_MEMORY, 4 * self.trace.size // MIB * MIB))
        engine = replace(stock, slow=1, memory=memory, variant="calm")
        mbps = min(CALM_REPLAY_LOAD * baseline.estimate_mbps, CALM_REPLAY_MOST_MBPS)
        for _ in range(CALM_REPLAY_TRIES):
            run = self.replay(engine, mbps)
            # A replayer that falls short of its rate leaves the run as calm as it was.
            if run.sent == self.trace.packets and run.outcome.counts.decoded and not run.dropped:
                outcome, rules = run.outcome, index_rules(stock.rules)
                calm = confirmed(baseline.score, outcome.alerts, rules, outcome.logs)
                return replace(baseline, score=calm)
            mbps /= 2
        raise EvalError(f"{stock} lost packets even at {2 * mbps:.0f} Mbit/s; is the machine idle?")

    def limit(self, engine: Engine, estimate: float, tolerance: float, replays: int) -> Limit:
        """The estimate is for a core at full speed, and L for the engine's slowing."""

        def probe(mbps: float) -> Probe:
            run = self.replay(engine.using("stock"), mbps)
            return Probe(mbps, run.drop_share, run.invalid())

        estimate /= engine.slow
        progress(f"{engine.name}: searching for L from an estimate of {estimate:.0f} Mbit/s")
        return find_limit(probe, estimate, tolerance, replays)

    def record(self, run: Run, reference: Score | None = None) -> Record:
        outcome = run.outcome
        record: Record = {
            "engine": run.engine.name,
            "capture": run.engine.capture,
            "variant": run.engine.title,
            "memory": run.engine.memory,
            "slow": run.engine.slow if run.replay else 1,
            "invalid": run.invalid(),
            "sent": run.sent,
            "decoded": outcome.counts.decoded,
            "dropped": run.dropped,
            "drop_share": run.drop_share,
            "alerts": len(outcome.alerts),
            "rules_failed": outcome.counts.rules_failed,
            "cpu_seconds": outcome.cpu_seconds,
            "replay": asdict(run.replay) if run.replay else None,
            "spool_bytes": run.spool_bytes,
            "score": None,
            "coverage": None,
            "accounting": None,
        }
        labels = reference.labels if reference else self.labels
        misses: list[Label] = []
        if labels is not None:
            result = score(labels, outcome.alerts)
            record["score"] = result.to_record(reference)
            misses = result.missed(reference)
        if isinstance(reference, Calm):
            rules = index_rules(run.engine.rules)
            record["coverage"] = coverage(reference, outcome.alerts, rules, outcome.logs)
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
