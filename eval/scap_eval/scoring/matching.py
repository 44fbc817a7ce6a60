"""Matches alerts with labels, and a run with the calm run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..formats.alerts import Alert
from ..formats.jsonl import Record
from ..formats.labels import PLACEMENTS, POSITIONS, Key, Label, match_key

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
    """Matches on sid and the tuple in either direction, or on what a label's match names.

    One alert finds at most one label of its flow.
    """
    wanted = {label.key for label in labels}
    matches: dict[int, set[str | None]] = {}
    for label in labels:
        matches.setdefault(label.sid, set()).add(label.match)
    raised: Counter[Key] = Counter()
    unexpected: dict[Key, Alert] = {}
    for alert in alerts:
        keys = {match_key(alert.sid, alert.flow, match) for match in matches.get(alert.sid, ())}
        raised.update(keys)
        if keys.isdisjoint(wanted):
            unexpected.setdefault(match_key(alert.sid, alert.flow, None), alert)

    found = set()
    # Of several labels on one rule and flow, the earliest is the likeliest to have been seen.
    for index, label in sorted(enumerate(labels), key=lambda item: item[1].offset or 0):
        if raised[label.key] > 0:
            raised[label.key] -= label.match in (None, "flow")
            found.add(index)
    return Score(labels, frozenset(found), list(unexpected.values()))
