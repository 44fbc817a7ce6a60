"""Interleaving flows in time, with only a few seconds of them in memory."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from .labels import Label

_LONGEST_FLOW = 6.0


class Timed(Protocol):
    """Frames, each with its time in seconds from the first."""

    @property
    def times(self) -> Sequence[float]: ...

    @property
    def frames(self) -> Sequence[bytes]: ...


class Run(NamedTuple):
    """The frames of several flows that keep their order among each other."""

    times: list[float]
    frames: list[bytes]


class Flow(NamedTuple):
    middle: float
    session: Timed
    label: Label | None = None
    labelled_frame: int = 0  # The index of the frame that completes the label.


class _Packet(NamedTuple):
    time: float
    order: int  # Breaks ties, which keeps each flow in order.
    frame: bytes
    label: Label | None


def one_after_another(sessions: Iterable[Timed], pause: float) -> Run:
    run = Run([], [])
    for session in sessions:
        start = run.times[-1] + pause if run.times else 0
        run.times.extend(start + time for time in session.times)
        run.frames.extend(session.frames)
    return run


def interleave(flows: Iterable[Flow], duration: float) -> Iterator[tuple[bytes, Label | None]]:
    """Yield all frames in time order, each with the label that it completes, if any.

    Flows come sorted by their middle. Placing them by the middle and hurrying those that would
    overhang the trace keeps both of its ends as mixed as the rest.
    """
    waiting: list[_Packet] = []
    order = 0
    for middle, session, label, labelled_frame in flows:
        while waiting and waiting[0].time < middle - _LONGEST_FLOW / 2:
            yield heapq.heappop(waiting)[2:]
        natural = session.times[-1]
        reach = min(natural, _LONGEST_FLOW) / 2
        start, end = max(middle - reach, 0), min(middle + reach, duration)
        scale = (end - start) / natural if natural else 0
        for number, (time, frame) in enumerate(zip(session.times, session.frames, strict=True)):
            completed = label if number == labelled_frame else None
            heapq.heappush(waiting, _Packet(start + time * scale, order + number, frame, completed))
        order += len(session.frames)
    while waiting:
        yield heapq.heappop(waiting)[2:]
