"""One stock engine on one trace: its calm run, its slowing, and L at that slowing."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ... import formats, scoring
from ...engines.engine import MIB, Engine
from ...engines.rule_files import loaded_lists
from ...engines.runs import run_live
from ...errors import EvalError
from ...formats.jsonl import Record
from ...report.machine import describe_machine
from ...rig.limit import DEFAULT_REPLAYS
from ...rig.slowing import MOST_SLOWING, least_slowing
from ...scoring.calm import Calm, calm_from_record, calm_to_record
from ...scoring.measure import Bench
from ...terminal import progress
from .journal import Journal, digest_files

FLAT_OUT_MBPS = 100_000
# Of the replayer's top rate. scap's filter runs on its core too, and the machine's speed drifts.
REACH_SHARE = 0.75
ROUGH_TOLERANCE = 0.4
# The estimate from a file includes reading it, so L can be this many times higher.
ESTIMATE_ERROR = 2


class UnknownLimitError(EvalError):
    """Loads in multiples of a mere lower bound would be overstated."""


@dataclass(frozen=True)
class Subject:
    engine: Engine
    bench: Bench
    mix: str
    calm: Calm
    limit_mbps: float
    top_mbps: float | None = None  # the replayer's, if it was measured
    rules_failed: int = 0

    @property
    def name(self) -> str:
        return self.engine.proper_name

    @property
    def pace(self) -> str:
        slowed = f" with the core slowed {self.engine.slow:g} times" * (self.engine.slow > 1)
        return f"L is {self.limit_mbps:.0f} Mbit/s{slowed}"

    def can_reach(self, load: float) -> bool:
        return self.top_mbps is None or load * self.limit_mbps <= self.top_mbps

    def replay(self, engine: Engine, load: float) -> Record:
        run = self.bench.record(self.bench.replay(engine, load * self.limit_mbps), self.calm)
        del run["score"]["unexpected"]  # all that a real rule set raises, in each of 500 runs
        return run


def engine_files(engine: Engine) -> list[Path]:
    """What a run of the stock engine depends on."""
    files = [engine.binary, *engine.rules]
    files += [found for path in engine.rules for found in loaded_lists(path)]
    if engine.config:
        # What it includes is usually beside it.
        files += sorted(filter(Path.is_file, engine.config.absolute().parent.iterdir()))
    return files


def stored_calm(bench: Bench, engine: Engine, replayed: bool, fresh: bool) -> Record:
    """It does not depend on scap, so it outlasts a new build of that, in the work directory."""
    code = [Path(scoring.__file__).with_name(name) for name in ("calm.py", "matching.py")]
    code += sorted(Path(formats.__file__).parent.glob("*.py"))
    status = bench.trace.path.stat()
    set_up = [
        describe_machine(),
        digest_files([*engine_files(engine), *code]),
        getattr(engine, "home_net", None),
        [str(bench.trace.path), status.st_size, status.st_mtime_ns],
        [label.to_record() for label in bench.labels or ()],
    ]

    def measure() -> Record:
        baseline = bench.calm(engine)
        if replayed:
            baseline = bench.confirm(baseline)
        return {
            "calm": calm_to_record(baseline.score),
            "estimate": baseline.estimate_mbps,
            "rules_failed": baseline.run.outcome.counts.rules_failed,
        }

    journal = Journal(engine.work_dir / "calm", set_up)
    if fresh:
        journal.renew()
    record = journal.step(["calm", replayed], measure)
    return record | {"calm": calm_from_record(record["calm"])}


def measure_top(bench: Bench, engine: Engine) -> Record:
    """The replayer's top rate, into a ring that has room for each packet. Rules do not matter."""
    memory = (3 * bench.trace.size // (2 * MIB) + 4) * MIB
    run = run_live(
        replace(engine, rules=engine.rules[:1], memory=memory), bench.trace, FLAT_OUT_MBPS
    )
    assert run.replay
    progress(f"the replayer's top rate on this trace is {run.replay.mbps:.0f} Mbit/s")
    return {"mbps": run.replay.mbps}


def measure_limit(bench: Bench, engine: Engine, estimate: float, tolerance: float) -> Record:
    limit = bench.limit(engine, estimate, tolerance, DEFAULT_REPLAYS)
    if limit.failed_mbps is None:
        raise UnknownLimitError(
            f"stock {engine.name} dropped nothing at {limit.mbps:.0f} Mbit/s, the highest rate "
            "that was replayed, so L is unknown; give it more rules"
        )
    return asdict(limit)


def rough_limit(bench: Bench, engine: Engine, estimate: float, top_mbps: float) -> Record:
    """About what L would be on a core at full speed. It serves only to choose a slowing."""
    slow = least_slowing(ESTIMATE_ERROR * estimate, REACH_SHARE * top_mbps)
    limit = bench.limit(replace(engine, slow=slow), estimate, ROUGH_TOLERANCE, DEFAULT_REPLAYS)
    return {"mbps": slow * (limit.mbps * (limit.failed_mbps or limit.mbps)) ** 0.5}


def slowings(full_speed_mbps: float, highest_load: float, top_mbps: float) -> range:
    """From the least that should bring the highest load within the replayer's reach."""
    least = least_slowing(highest_load * full_speed_mbps, REACH_SHARE * top_mbps)
    return range(least, MOST_SLOWING + 1)
