"""What the experiments share: the scale, the traces, and each engine's calm run and limit."""

import math
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

import scap_traces
from scap_traces.generate import LABELS_NAME, TRACE_NAME, generate

from ...engines.engine import MIB, Engine
from ...engines.locate import SPD_LIBRARY, find_stage, with_spd
from ...formats.jsonl import Record
from ...formats.labels import read_labels
from ...report.sections import skipped
from ...rig.limit import DEFAULT_TOLERANCE
from ...scoring.measure import Bench
from ...terminal import progress
from ...trace import Trace
from .journal import Journal, digest, digest_files
from .subject import (
    ESTIMATE_ERROR,
    REACH_SHARE,
    Subject,
    measure_limit,
    measure_top,
    rough_limit,
    slowings,
    stored_calm,
)

T = TypeVar("T")

# MiB of trace and of memory. Both are smaller for a slower engine.
FULL_SIZES = {"suricata": (330, 32), "snort": (84, 8), "snort3": (168, 16)}
QUICK_SIZES = (42, 4)
ROOMY_MEMORY = 512 * MIB  # for experiments that are not about running out of it
QUICK_TOLERANCE = 0.25
LOAD_AXIS = ("load", "load, in L")
USUAL_HIGHEST_LOAD = 5
SENSOR_MIX = "sensor"
SENSOR_MARGIN = 1.04  # this mix comes out a little under the size that is asked for
SESSIONS = "traffic/sessions.pcap.gz"  # in SCAP_TEST_DATA
MOST_OF_TOP = 0.85  # past this share of the replayer's top rate, the core is slowed once more


class Lab:
    def __init__(self, options: Namespace, engines: Sequence[Engine], journal: Journal) -> None:
        self.options = options
        self.quick: bool = options.quick
        self.repeats: int = options.repeats or self.pick(3, 1)
        self.journal = journal
        self.engines = [
            replace(engine, memory=options.memory or self._sizes(engine)[1] * MIB, slow=1)
            for engine in engines
        ]
        self.subjects: dict[tuple[str, str, float], Subject] = {}  # by engine, mix and slowing
        self.benches: dict[tuple[str, int], Bench] = {}  # by mix and size
        self._calms: dict[tuple[str, str], Record] = {}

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
        """The engine with the preprocessor, if it is Snort 2.9 and that is built."""
        if engine.name != "snort" or not (find_stage(self.options) / SPD_LIBRARY).exists():
            return None
        return with_spd(engine, self.options, spd_options)

    def bench(self, engine: Engine, mix: str = "web") -> Bench:
        usual_size, usual_memory = self._sizes(engine)
        scale = (self.options.memory or usual_memory * MIB) / (usual_memory * MIB)
        size = math.ceil(usual_size * scale * (SENSOR_MARGIN if mix == SENSOR_MIX else 1))
        seed = self.options.seed
        if (mix, size) not in self.benches:
            weave = sessions(self.options) if mix == SENSOR_MIX else []
            inputs = digest([generator_digest(), digest_files(weave)])
            directory: Path = self.options.out / "traces" / f"{mix}-{size}M-seed{seed}-{inputs}"
            if not (directory / LABELS_NAME).exists():
                progress(f"generating {size} MiB of the {mix} mix")
                generate(directory, seed=seed, size=size * MIB, mix=mix, weave=weave)
            labels = read_labels(directory / LABELS_NAME)
            self.benches[mix, size] = Bench(
                Trace(directory / TRACE_NAME), labels, self.options.keep
            )
        return self.benches[mix, size]

    def subject(
        self,
        engine: Engine,
        mix: str = "web",
        highest_load: float = USUAL_HIGHEST_LOAD,
        bench: Bench | None = None,
    ) -> Subject:
        """With its core slowed no more than the replayer needs to offer the highest load."""
        engine, key = replace(engine, slow=1), (engine.name, mix)
        bench = bench or self.bench(engine, mix)
        if key not in self._calms:
            fresh = self.options.fresh and not self.options.only
            self._calms[key] = stored_calm(bench, engine, mix == SENSOR_MIX, fresh)
        calm = self._calms[key]
        slow, limit_mbps, top_mbps = self._pace(bench, engine, key, calm["estimate"], highest_load)
        slowed = replace(engine, slow=slow)
        subject = Subject(
            slowed, bench, mix, calm["calm"], limit_mbps, top_mbps, calm["rules_failed"]
        )
        return self.subjects.setdefault((*key, slow), subject)

    def measure(self, key: Sequence[object], run: Callable[[], Record]) -> Record:
        """One stored run. A pause of the machine spoils a replay, so an invalid one is redone."""
        result = self.journal.step(key, run)
        return self.journal.step(key, run) if result.get("invalid") else result

    def sweep(
        self, name: Sequence[str], measure: Callable[..., Record], **axes: Sequence[object]
    ) -> list[Record]:
        """Measures every combination."""
        cases = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        return self.in_turns(name, measure, cases)

    def in_turns(
        self, name: Sequence[str], measure: Callable[..., Record], cases: Sequence[Record]
    ) -> list[Record]:
        """Each case once and then all again, so that the machine's drift hits all alike."""
        runs = []
        for number, (repeat, case) in enumerate(product(range(self.repeats), cases), 1):

            def run(case: Record = case, number: int = number) -> Record:
                progress(f"{' '.join(name)}: run {number} of {self.repeats * len(cases)}")
                return measure(**case)

            runs.append(self.measure([*name, case, repeat], run) | case)
        return runs

    def _pace(
        self, bench: Bench, engine: Engine, key: Sequence[str], estimate: float, highest_load: float
    ) -> tuple[float, float, float | None]:
        """The slowing, L at that slowing, and the replayer's top rate if that was needed."""

        def basis(measure: Callable[[], Record], *name: object) -> float:
            return float(self.journal.basis([*name, *key], measure)["mbps"])

        def limit(slow: float, start: float) -> float:
            tolerance = self.pick(DEFAULT_TOLERANCE, QUICK_TOLERANCE)
            search = partial(measure_limit, bench, replace(engine, slow=slow), start, tolerance)
            return basis(search, "limit", slow)

        if self.options.limit or self.options.slow:
            given = self.options.slow or 1
            return given, self.options.limit or limit(given, estimate), None
        top = basis(partial(measure_top, bench, engine), "top")
        if highest_load * ESTIMATE_ERROR * estimate > REACH_SHARE * top:
            estimate = basis(partial(rough_limit, bench, engine, estimate, top), "rough limit")
        for slow in slowings(estimate, highest_load, top):
            mbps = limit(slow, estimate)
            if highest_load * mbps <= MOST_OF_TOP * top:
                break
        return slow, mbps, top

    def _sizes(self, engine: Engine) -> tuple[int, int]:
        return self.pick(FULL_SIZES[engine.name], QUICK_SIZES)


def sessions(options: Namespace) -> list[Path]:
    """The real sessions to weave in, if the test data is there."""
    path: Path = options.test_data / SESSIONS
    return [path] if path.exists() else []


def generator_digest() -> str:
    return digest_files(sorted(Path(scap_traces.__file__).parent.rglob("*.py")))
