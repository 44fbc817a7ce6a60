"""How soon a randomized timer catches slow packets: the dissertation's section 6.3, and a
simulation that shares nothing with it or with scap. Times are in any one unit."""

import statistics
from dataclasses import dataclass
from random import Random

# Enough intervals for the timer's phase to be random when the attack starts.
WARM_UP_INTERVALS = 10


@dataclass(frozen=True)
class Scenario:
    low: float
    high: float
    slow: float  # d, the cost of a slow packet
    slow_share: float = 1.0  # a, of the packets
    benign: float = 0.0  # t, the mean cost of the others

    @property
    def assumptions_hold(self) -> bool:
        """Past high, equation 6.2 counts intervals that the timer never draws."""
        return self.low < self.slow <= self.high


@dataclass(frozen=True)
class Detection:
    """Means, from the start of the attack."""

    expiry: float  # to the second expiry within one packet
    packet_end: float  # to the end of that packet, when scap learns of it


def printed_time(scenario: Scenario) -> float:
    """Equations 6.2 to 6.4 as printed, but with the mean interval (high + low) / 2."""
    d, a, t = scenario.slow, scenario.slow_share, scenario.benign
    return _time(scenario, 1 if a == 1 else a * d / (d + t))


def corrected_time(scenario: Scenario) -> float:
    """The same with the share of the time that slow packets really take."""
    d, a, t = scenario.slow, scenario.slow_share, scenario.benign
    return _time(scenario, a * d / (a * d + (1 - a) * t))


def _time(scenario: Scenario, time_share: float) -> float:
    low, high, d = scenario.low, scenario.high, scenario.slow
    _require_catchable(scenario)
    probability = time_share * (d - low) ** 2 / (2 * d * (high - low))
    return (1 / probability + 1) * (high + low) / 2


def simulate(scenario: Scenario, trials: int, seed: int = 1) -> Detection:
    _require_catchable(scenario)
    rng = Random(seed)
    expiries, ends = zip(*(_first_catch(scenario, rng) for _ in range(trials)), strict=True)
    return Detection(statistics.fmean(expiries), statistics.fmean(ends))


def _first_catch(scenario: Scenario, rng: Random) -> tuple[float, float]:
    low, high = scenario.low, scenario.high
    expiry = -WARM_UP_INTERVALS * high * (1 + rng.random())
    while expiry < 0:
        expiry += rng.uniform(low, high)
    packet_end = 0.0
    while True:
        is_slow = rng.random() < scenario.slow_share
        packet_end += scenario.slow if is_slow else rng.uniform(0, 2 * scenario.benign)
        expired = False
        while expiry < packet_end:
            if expired and is_slow:
                return expiry, packet_end
            expired = True
            expiry += rng.uniform(low, high)


def _require_catchable(scenario: Scenario) -> None:
    if not 0 < scenario.low < min(scenario.slow, scenario.high) or scenario.slow_share <= 0:
        raise ValueError("the timer catches only packets that cost more than low")
