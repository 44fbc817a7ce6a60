"""Reads the SPD preprocessor's statistics, and judges its controller by them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from ..errors import EvalError
from .jsonl import Record, check_version, count, optional, parse_lines, parse_record, seconds

VERSION = 1


@dataclass(frozen=True)
class Sample:
    time: float
    limit: int | None  # packets of a flow
    packets: int
    skipped: int
    dropped: int


def read_samples(path: Path) -> list[Sample]:
    samples = parse_lines(path, _parse) if path.exists() else []
    if not samples:
        raise EvalError("the SPD preprocessor wrote no statistics; --keep DIR saves Snort's log")
    return samples


def judge(samples: Sequence[Sample], settled: float, calm: float, end: float) -> Record:
    """The overload counts from `settled` until `calm`, and light traffic lasts until `end`."""
    return _under_load(_window(samples, settled, calm)) | _recovery(
        _window(samples, calm, end), calm
    )


def _parse(line: str) -> Sample:
    record = parse_record(line)
    check_version(record, VERSION)
    counters = (count(record, name) for name in ("packets", "skipped", "dropped"))
    return Sample(seconds(record, "time"), optional(count, record, "limit"), *counters)


def _window(samples: Sequence[Sample], start: float, end: float) -> list[Sample]:
    """Begins with the sample that was in force at the start."""
    if end <= start:
        return []
    before = [sample for sample in samples if sample.time <= start]
    return before[-1:] + [sample for sample in samples if start < sample.time <= end]


def _under_load(samples: Sequence[Sample]) -> Record:
    dropped = samples[-1].dropped - samples[0].dropped if samples else 0
    arrived = dropped + (samples[-1].packets - samples[0].packets if samples else 0)
    limits = [limit for limit, _ in groupby(sample.limit or math.inf for sample in samples)]
    finite = [limit for limit in limits if limit < math.inf]
    rises = [after > before for before, after in pairwise(limits)]
    return {
        "settled_drop_share": dropped / arrived if arrived else None,
        "lowest_limit": min(finite, default=None),
        "highest_limit": max(finite, default=None),
        "reversals": sum(a != b for a, b in pairwise(rises)) if samples else None,
        "lifts": limits[1:].count(math.inf) if samples else None,
    }


def _recovery(samples: Sequence[Sample], calm: float) -> Record:
    # The first sample of each stretch with a limit, or without one.
    stretches = [next(group) for _, group in groupby(samples, lambda item: item.limit is None)]
    recovered = bool(stretches) and stretches[-1].limit is None
    return {
        "recovery_seconds": max(stretches[-1].time - calm, 0.0) if recovered else None,
        "relapses": sum(sample.limit is not None for sample in stretches[1:]),
    }
