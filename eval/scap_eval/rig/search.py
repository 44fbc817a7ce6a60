"""Searches for the highest rate at which a trial passes."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

from ..replay import RATE_TOLERANCE

STRIDE = 2


class Trial(Protocol):
    @property
    def mbps(self) -> float:
        """The rate that the sender reached."""

    @property
    def invalid(self) -> str | None: ...

    @property
    def passed(self) -> bool: ...


T = TypeVar("T", bound=Trial)


def search(
    attempt: Callable[[float], T],
    start: float,
    tries: int,
    stride: float = STRIDE,
    lowest: float = 0,
) -> list[T]:
    """Brackets the highest rate that passes, and bisects. A sender that falls short caps it.

    A short first stride saves tries if the start is a good guess, and grows if it is not.
    It gives up rather than go under the lowest rate.
    """
    trials: list[T] = []
    low: float | None = None
    high: float | None = None
    rate = start
    for _ in range(tries):
        trial = attempt(rate)
        trials.append(trial)
        if trial.passed:
            low = rate
        else:
            high = min(rate, trial.mbps) if trial.invalid else rate
        if low and high:
            if high <= low / RATE_TOLERANCE:
                break
            rate = math.sqrt(low * high)
        elif high:
            rate = high * RATE_TOLERANCE if trial.invalid else high / stride
        else:
            rate *= stride
        if rate < lowest:
            break
        stride = min(stride * stride, STRIDE)
    return trials
