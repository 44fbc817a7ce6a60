"""How late alerts came, and how soon the sources of slow packets were marked."""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence

from ..formats.alerts import Alert
from ..formats.flows import Flow
from ..formats.jsonl import Record
from ..formats.labels import POSITIONS, Label
from ..formats.ledger import Mark
from .matching import Score

PROMPT_SECONDS = 1.0

Delay = tuple[float, float | None]  # capture time; None if the alert came only at the engine's exit


def alert_delays(
    labels: Iterable[Label], watched: Sequence[tuple[float, Alert]], final: Sequence[Alert]
) -> list[Delay]:
    """For each label that was found, the wait for its first alert."""
    first: dict[tuple[int, Flow], Delay] = {}
    for appeared, alert in [*watched, *((None, alert) for alert in final)]:
        if alert.time is not None:
            delay = None if appeared is None else appeared - alert.time
            first.setdefault((alert.sid, alert.flow.undirected()), (alert.time, delay))
    keys = {(label.sid, label.flow.undirected()) for label in labels}
    return sorted((first[key] for key in keys & first.keys()), key=lambda item: item[0])


def waits_by_position(calm: Score, watched: Sequence[tuple[float, Alert]]) -> Record:
    """The mean wait for the alerts that came while the engine ran; None where there were none."""
    means: Record = {}
    for group in ("all", *POSITIONS):
        labels = [calm.labels[index] for index in calm.found & calm.group(group)]
        waits = [wait for _, wait in alert_delays(labels, watched, ()) if wait is not None]
        means[group] = statistics.fmean(waits) if waits else None
    return means


def promptness(delays: Iterable[Delay], since: float = -math.inf) -> Record:
    """Over the alerts whose packets were captured at this time or later."""
    waits = [math.inf if delay is None else delay for time, delay in delays if time >= since]
    prompt = sum(wait <= PROMPT_SECONDS for wait in waits)
    return {
        "alerts": len(waits),
        "prompt": prompt,
        "only_at_exit": waits.count(math.inf),
        "share": prompt / len(waits) if waits else None,
        "longest_seconds": max(filter(math.isfinite, waits), default=None),
    }


def marking(marks: Iterable[Mark], sources: Collection[str], start: float) -> Record:
    """Times count from the start of the attack."""
    first: dict[str, float] = {}
    for mark in marks:
        first.setdefault(mark.address, mark.time - start)
    times = [seconds for address, seconds in first.items() if address in sources]
    return {
        "sources": len(sources),
        "marked": len(times),
        "others_marked": len(first) - len(times),
        "first_seconds": min(times, default=None),
        "all_seconds": max(times) if len(times) == len(sources) else None,
    }
