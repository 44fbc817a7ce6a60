"""Matches alerts with labels, and a run with the calm run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..formats.alerts import Alert
from ..formats.flows import Flow
from ..formats.jsonl import Record
from ..formats.labels import PLACEMENTS, POSITIONS, Label

GROUPS = ("all", *POSITIONS, *PLACEMENTS)


@dataclass(frozen=True)
class Score:
    labels: Sequence[Label]
    found: frozenset[int]  # indexes into labels
    unexpected: list[Alert]  # the first of each rule and flow

    def group(self, name: str) -> frozenset[int]:
        return frozenset(
            index
            for index, label in enumerate(self.labels)
            if name in ("all", label.position, label.placement)
        )

    def missed(self, calm: "Score | None" = None) -> list[Label]:
        """The labels not found; given a calm run, only those that it found."""
        expected = calm.found if calm else self.group("all")
        return [self.labels[index] for index in sorted(expected - self.found)]

    def tally(self, group: str, calm: "Score | None" = None) -> Record:
        """Counts against what the calm run found, or else against all labels."""
        members = self.group(group)
        expected = members & calm.found if calm else members
        found = len(expected & self.found)
        return {
            "labels": len(members),
            "expected": len(expected),
            "found": found,
            "missed": len(expected) - found,
            "extra": len(members & self.found - expected),
            "share": found / len(expected) if expected else None,
        }

    def to_record(self, calm: "Score | None" = None) -> Record:
        return {group: self.tally(group, calm) for group in GROUPS} | {
            "misses": [label.to_record() for label in self.missed(calm)],
            "unexpected": [
                {"sid": alert.sid, "message": alert.message} | alert.flow._asdict()
                for alert in self.unexpected
            ],
        }


def score(labels: Sequence[Label], alerts: Iterable[Alert]) -> Score:
    """Matches on sid and the tuple in either direction. One alert finds at most one label."""
    wanted = {(label.sid, label.flow.undirected()) for label in labels}
    raised: Counter[tuple[int, Flow]] = Counter()
    unexpected = []
    for alert in alerts:
        key = (alert.sid, alert.flow.undirected())
        if key not in wanted and key not in raised:
            unexpected.append(alert)
        raised[key] += 1

    found = set()
    # Of several labels on one rule and flow, the earliest is the likeliest to have been seen.
    for index, label in sorted(enumerate(labels), key=lambda item: item[1].offset or 0):
        key = (label.sid, label.flow.undirected())
        if raised[key] > 0:
            raised[key] -= 1
            found.add(index)
    return Score(labels, frozenset(found), unexpected)
