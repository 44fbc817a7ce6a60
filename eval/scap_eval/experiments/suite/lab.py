"""What the experiments share: the scale, the traces, and each engine's calm run and limit."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import TypeVar

import scap_traces
from scap_traces.generate import LABELS_NAME, TRACE_NAME, generate

from ...engines.engine import MIB, Engine
from ...engines.locate import SPD_LIBRARY, find_stage, with_spd
from ...errors import EvalError
from ...formats.jsonl import Record
from ...formats.labels import read_labels
from ...report.sections import skipped
from ...rig.limit import DEFAULT_REPLAYS, DEFAULT_TOLERANCE
from ...scoring.matching import Score
from ...scoring.measure import Bench
from ...terminal import progress
from ...trace import Trace
from .journal import Journal, digest_files

T = TypeVar("T")

# MiB of trace and of memory. Snort is ten times slower, so both are smaller for it.
FULL_SIZES = {"suricata": (330, 32), "snort": (84, 8)}
QUICK_SIZES = (42, 4)
ROOMY_MEMORY = 512 * MIB  # for experiments that are not about running out of it
QUICK_TOLERANCE = 0.25
LOAD_AXIS = ("load", "load, in L")


class UnknownLimitError(EvalError):
    """Loads in multiples of a mere lower bound would be overstated."""


@dataclass(frozen=True)
class Subject:
    """One stock engine on one trace."""

    engine: Engine
    bench: Bench
    mix: str
    calm: Score
    limit_mbps: float

    @property
    def name(self) -> str:
        return self.engine.name.capitalize()

    def replay(self, engine: Engine, load: float) -> Record:
        return self.bench.record(self.bench.replay(engine, load * self.limit_mbps), self.calm)


class Lab:
    def __init__(self, options: Namespace, engines: Sequence[Engine], journal: Journal) -> None:
        self.options = options
        self.quick: bool = options.quick
        self.repeats: int = options.repeats or self.pick(3, 1)
        self.journal = journal
        self.engines = [replace(engine, memory=self._sizes(engine)[1] * MIB) for engine in engines]
        self.subjects: dict[tuple[str, str], Subject] = {}

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def unless_quick(self, title: str) -> Record | None:
        """The section that stands for an experiment which a quick run has no time for."""
        if not self.quick or self.options.only:
            return None
        return skipped(title, "it is too slow for a quick run, unless --only names it")

    def each(self, quick: str = "suricata") -> list[Subject]:
        """Every engine on the usual trace. A quick run takes one, if possible this one."""
        return [self.subject(engine) for engine in self.pick(self.engines, [self.prefer(quick)])]

    def prefer(self, name: str) -> Engine:
        return next((engine for engine in self.engines if engine.name == name), self.engines[0])

    def spd(self, engine: Engine, spd_options: str = "") -> Engine | None:
        """The engine with the preprocessor, if it is Snort and that is built."""
        if engine.name != "snort" or not (find_stage(self.options) / SPD_LIBRARY).exists():
            return None
        return with_spd(engine, self.options, spd_options)

    def bench(self, engine: Engine, mix: str = "web") -> Bench:
        size, seed = self._sizes(engine)[0], self.options.seed
        name = f"{mix}-{size}M-seed{seed}-{generator_digest()}"
        directory: Path = self.options.out / "traces" / name
        if not (directory / LABELS_NAME).exists():
            progress(f"generating {size} MiB of the {mix} mix")
            generate(directory, seed=seed, size=size * MIB, mix=mix)
        labels = read_labels(directory / LABELS_NAME)
        return Bench(Trace(directory / TRACE_NAME), labels, self.options.keep)

    def subject(self, engine: Engine, mix: str = "web") -> Subject:
        key = (engine.name, mix)
        if key not in self.subjects:
            bench = self.bench(engine, mix)
            tolerance = self.pick(DEFAULT_TOLERANCE, QUICK_TOLERANCE)
            calm = self.journal.basis(["calm", *key], lambda: _calm(bench, engine))
            limit = self.journal.basis(
                ["limit", *key], lambda: _limit(bench, engine, calm["estimate"], tolerance)
            )
            score = Score(bench.labels or [], frozenset(calm["found"]), [])
            self.subjects[key] = Subject(engine, bench, mix, score, limit["mbps"])
        return self.subjects[key]

    def sweep(
        self, name: Sequence[str], measure: Callable[..., Record], **axes: Sequence[object]
    ) -> list[Record]:
        """Measures every combination, in turns, so that the machine's drift hits all alike."""
        cases = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        runs = []
        for number, (repeat, case) in enumerate(product(range(self.repeats), cases), 1):

            def run(case: Record = case, number: int = number) -> Record:
                progress(f"{' '.join(name)}: run {number} of {self.repeats * len(cases)}")
                return measure(**case)

            runs.append(self.journal.step([*name, case, repeat], run) | case)
        return runs

    def _sizes(self, engine: Engine) -> tuple[int, int]:
        return self.pick(FULL_SIZES[engine.name], QUICK_SIZES)


def _calm(bench: Bench, engine: Engine) -> Record:
    baseline = bench.calm(engine)
    return {"found": sorted(baseline.score.found), "estimate": baseline.estimate_mbps}


def _limit(bench: Bench, engine: Engine, estimate: float, tolerance: float) -> Record:
    limit = bench.limit(engine, estimate, tolerance, DEFAULT_REPLAYS)
    if limit.failed_mbps is None:
        raise UnknownLimitError(
            f"stock {engine.name} dropped nothing at {limit.mbps:.0f} Mbit/s, the highest rate "
            "that was replayed, so L is unknown; give it more rules"
        )
    return asdict(limit)


def generator_digest() -> str:
    return digest_files(sorted(Path(scap_traces.__file__).parent.rglob("*.py")))
