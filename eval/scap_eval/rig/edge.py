"""Finds the highest load at which something holds in most runs, with few of them.

Repeating a whole search would repeat the loads whose outcome is in no doubt. So one search finds
the edge, and only the loads on either side of it are repeated, until a majority agrees.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

STEP = 1.1  # as close as L is known
FIRST_STRIDE, LONGEST_STRIDE = 1, 8  # in steps
MOST_RUNS = 16

# Takes a load and the number of earlier runs at it. None means that the load is out of reach.
Attempt = Callable[[float, int], bool | None]


class Edge(NamedTuple):
    held: float | None
    failed: float | None  # the next load above; None makes held a lower bound
    out_of_reach: bool  # whether the replayer ended the search
    confirmed: bool


def find_edge(
    attempt: Attempt,
    start: float,
    lowest: float,
    repeats: int,
    known: Mapping[float, Sequence[bool]] | None = None,
) -> Edge:
    """known has the outcomes of runs that were made already.

    The loads are whole steps from the start, so that two searches from one start can share runs.
    """
    outcomes = {load: list(own) for load, own in (known or {}).items() if own}
    beyond, stride = math.inf, FIRST_STRIDE

    def steps(load: float) -> float:
        return math.log(load / start, STEP)

    def at(step: float) -> float:
        return round(start * STEP ** round(step), 2)

    def is_settled(load: float) -> bool:
        votes = outcomes[load]
        return len(votes) >= repeats or 2 * max(votes.count(True), votes.count(False)) > repeats

    for runs in range(MOST_RUNS + 1):
        # A tie counts as holding until the next run decides it.
        holding = [load for load, own in outcomes.items() if _holds(own, is_settled(load))]
        low = max(holding, default=None)
        failed = min((load for load in outcomes if load > (low or 0)), default=None)
        high = min(failed or math.inf, beyond if beyond > (low or 0) else math.inf)
        load: float | None
        if low is None and high == math.inf:
            load = start
        elif low is None and high > lowest:
            load, stride = max(at(steps(high) - stride), lowest), min(2 * stride, LONGEST_STRIDE)
        elif low and high == math.inf:
            load, stride = at(steps(low) + stride), min(2 * stride, LONGEST_STRIDE)
        elif low and steps(high) - steps(low) > 1.5:
            load = at((steps(low) + steps(high)) / 2)
        else:
            doubtful = [one for one in (low, high) if one in outcomes and not is_settled(one)]
            load = doubtful[0] if doubtful else None
        if load is None or runs == MOST_RUNS:
            break
        if (outcome := attempt(load, len(outcomes.get(load, ())))) is None:
            beyond = min(beyond, load)
            outcomes.pop(load, None)
        else:
            outcomes.setdefault(load, []).append(outcome)
    return Edge(low, failed, high == beyond != math.inf, load is None)


def _holds(votes: Sequence[bool], settled: bool) -> bool:
    lead = votes.count(True) - votes.count(False)
    return lead > 0 or (lead == 0 and not settled)
