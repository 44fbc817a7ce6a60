"""Finds L: the highest rate at which stock capture drops under 0.01% of a trace."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import EvalError

DROP_THRESHOLD = 1e-4
DEFAULT_TOLERANCE = 0.1
DEFAULT_REPLAYS = 8
MAX_INVALID_IN_A_ROW = 2


@dataclass(frozen=True)
class Probe:
    mbps: float
    drop_share: float
    invalid: str | None = None

    @property
    def passed(self) -> bool:
        return self.drop_share < DROP_THRESHOLD


@dataclass(frozen=True)
class Limit:
    mbps: float  # the highest rate that passed
    failed_mbps: float | None  # the lowest that did not; None makes mbps a lower bound only
    probes: list[Probe]


def find_limit(
    probe: Callable[[float], Probe],
    estimate: float,
    tolerance: float = DEFAULT_TOLERANCE,
    max_replays: int = DEFAULT_REPLAYS,
) -> Limit:
    """Steps away from the estimate in growing strides until L is bracketed, then bisects."""
    probes: list[Probe] = []
    passed: float | None = None
    failed: float | None = None
    rate, stride, invalid_in_a_row = estimate, 1 + tolerance, 0
    while len(probes) < max_replays and invalid_in_a_row < MAX_INVALID_IN_A_ROW:
        result = probe(rate)
        probes.append(result)
        if result.invalid:
            invalid_in_a_row += 1
            continue
        invalid_in_a_row = 0
        passed, failed = (rate, failed) if result.passed else (passed, rate)
        if passed and failed:
            if failed / passed <= 1 + tolerance + 1e-9:
                break
            rate = math.sqrt(passed * failed)
        else:
            # The share that got through says roughly how far off this rate was.
            through = max(1 - result.drop_share, 0.25)
            rate = rate * stride if result.passed else rate * through / stride
            stride = min(stride * stride, 2)
    if passed is None:
        last = probes[-1]
        cause = last.invalid or f"it still dropped {last.drop_share:.2%} at {last.mbps:.0f} Mbit/s"
        remedy = (
            "give the engine more rules, or more --slow" if last.invalid else "allow more --replays"
        )
        raise EvalError(f"found no rate that stock capture sustains: {cause}; {remedy}")
    return Limit(passed, failed, probes)
