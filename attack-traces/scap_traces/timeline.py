"""Interleaving flows in time, with only a few seconds of them in memory."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .labels import Label
from .sessions import Session

_LONGEST_FLOW = 6.0


class Flow(NamedTuple):
    middle: float
    session: Session
    label: Label | None = None


class _Packet(NamedTuple):
    time: float
    order: int  # Breaks ties, which keeps each flow in order.
    frame: bytes
    label: Label | None


def interleave(flows: Iterable[Flow], duration: float) -> Iterator[tuple[bytes, Label | None]]:
    """Yield all frames in time order, each with the label that it completes, if any.

    Flows come sorted by their middle. Placing them by the middle and hurrying those that would
    overhang the trace keeps both of its ends as mixed as the rest.
    """
    waiting: list[_Packet] = []
    order = 0
    for middle, session, label in flows:
        while waiting and waiting[0].time < middle - _LONGEST_FLOW / 2:
            yield heapq.heappop(waiting)[2:]
        natural = session.times[-1]
        reach = min(natural, _LONGEST_FLOW) / 2
        start, end = max(middle - reach, 0), min(middle + reach, duration)
        scale = (end - start) / natural if natural else 0
        for number, (time, frame) in enumerate(zip(session.times, session.frames, strict=True), 1):
            completed = label if label and label.packet == number else None
            heapq.heappush(waiting, _Packet(start + time * scale, order + number, frame, completed))
        order += len(session.frames)
    while waiting:
        yield heapq.heappop(waiting)[2:]
