"""The calm run as a reference: every alert and log record that a run under load should repeat."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..formats.alerts import Alert
from ..formats.jsonl import Record, check_version
from ..formats.labels import Label, labels_from_alerts, to_label
from ..formats.logs import Logs
from ..formats.rules import Rules
from .matching import Score, score

VERSION = 1


@dataclass(frozen=True)
class Calm(Score):
    """The score of the labels, and what else the calm run has."""

    expected: Sequence[Label]  # all of its alerts, labelled or not, each with a class
    excused: Sequence[Label]  # these count neither as missed nor as false
    rules: dict[int, tuple[str, int | None]]  # the message and severity of each sid that alerted
    logs: Logs | None  # None if the engine writes none
    excused_logs: Logs
    unsteady: int = 0  # how many alerts depend on the pace


def make_calm(
    labels: Sequence[Label] | None, alerts: Sequence[Alert], rules: Rules, logs: Logs | None = None
) -> Calm:
    """Without labels, whatever alerts is taken for one."""
    if labels is None:
        labels = labels_from_alerts(alerts, rules)
    labels = [
        label if label.rule_class else replace(label, rule_class=rules[label.sid].rule_class)
        for label in labels
    ]
    own = score(labels, alerts)
    found = [labels[index] for index in sorted(own.found)]
    return Calm(
        labels,
        own.found,
        own.unexpected,
        expected=found + labels_from_alerts(own.unexpected, rules),
        excused=own.missed(),
        rules={alert.sid: (alert.message, alert.severity) for alert in alerts},
        logs=logs,
        excused_logs={},
    )


def confirmed(calm: Calm, alerts: Sequence[Alert], rules: Rules, logs: Logs | None) -> Calm:
    """Keeps what a second calm run, at another pace, has too, and excuses what only one has.

    Thresholds and timeouts go by the clock, which a file takes from the capture and a replay does
    not. What they decide says nothing about a capture under load.
    """
    again = score([*calm.expected, *calm.excused], alerts)
    steady = [label for at, label in enumerate(calm.expected) if at in again.found]
    only_first = [label for at, label in enumerate(calm.expected) if at not in again.found]
    only_second = labels_from_alerts(again.unexpected, rules)
    first, second = calm.logs or {}, logs or {}
    both = {kind: records & second.get(kind, Counter()) for kind, records in first.items()}
    return replace(
        calm,
        found=calm.found & score(calm.labels, alerts).found,
        expected=steady,
        excused=[*calm.excused, *only_first, *only_second],
        logs=None if calm.logs is None else both,
        excused_logs={
            kind: (first.get(kind, Counter()) | second.get(kind, Counter()))
            - both.get(kind, Counter())
            for kind in first.keys() | second.keys()
        },
        unsteady=len(only_first) + len(only_second),
    )


def calm_to_record(calm: Calm) -> Record:
    def records(labels: Iterable[Label]) -> list[Record]:
        return [label.to_record() for label in labels]

    def digests(logs: Logs) -> Record:
        return {kind: " ".join(map(hex, keys.elements())) for kind, keys in logs.items()}

    return {
        "version": VERSION,
        "labels": records(calm.labels),
        "found": sorted(calm.found),
        "unexpected": records(labels_from_alerts(calm.unexpected)),
        "expected": records(calm.expected),
        "excused": records(calm.excused),
        "rules": [[sid, *rule] for sid, rule in calm.rules.items()],
        "logs": None if calm.logs is None else digests(calm.logs),
        "excused_logs": digests(calm.excused_logs),
        "unsteady": calm.unsteady,
    }


def calm_from_record(record: Record) -> Calm:
    def labels(name: str) -> list[Label]:
        return [to_label(label) for label in record[name]]

    def logs(name: str) -> Logs:
        return {
            kind: Counter(int(key, 16) for key in keys.split())
            for kind, keys in record[name].items()
        }

    check_version(record, VERSION)
    rules = {sid: (message, severity) for sid, message, severity in record["rules"]}
    return Calm(
        labels("labels"),
        frozenset(record["found"]),
        [Alert(label.sid, label.flow, rules[label.sid][0]) for label in labels("unexpected")],
        expected=labels("expected"),
        excused=labels("excused"),
        rules=rules,
        logs=None if record["logs"] is None else logs("logs"),
        excused_logs=logs("excused_logs"),
        unsteady=record["unsteady"],
    )
