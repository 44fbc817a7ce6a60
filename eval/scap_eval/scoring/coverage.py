"""Scores a run against the calm run by class of rule, by severity and by kind of log."""

from collections import Counter
from collections.abc import Sequence

from ..formats.alerts import Alert
from ..formats.jsonl import Record
from ..formats.labels import GENERATED, labels_from_alerts
from ..formats.logs import Logs
from ..formats.rules import Rules
from .calm import Calm
from .matching import score

ALL, REAL, SEVERITY, LOG = "all", "real", "severity", "log"
GROUPS = (ALL, GENERATED, REAL, SEVERITY, LOG)
CLASS_GROUPS = (GENERATED, REAL)
ALL_ALERTS = (ALL, "alerts")
DECOY = "decoy"  # the class of the generator's benign look-alikes, which have no label
MOST_FALSE_LISTED = 200

Row = tuple[str, str]  # a group, and a name within it


def coverage(calm: Calm, alerts: Sequence[Alert], rules: Rules, logs: Logs | None) -> Record:
    """The record's "rows" have a tally for each name in each group."""
    result = score([*calm.expected, *calm.excused], alerts)
    false = labels_from_alerts(result.unexpected, rules)
    severities = {alert.sid: alert.severity for alert in result.unexpected}
    severities |= {sid: severity for sid, (_, severity) in calm.rules.items()}
    generated_sids = {label.sid for label in calm.labels if label.origin == GENERATED}
    counts: dict[Row, Counter[str]] = {ALL_ALERTS: Counter()}
    missed: dict[int, Record] = {}

    def add(sid: int, rule_class: str | None, generated: bool, **amounts: int) -> None:
        by_class = (GENERATED if generated else REAL, str(rule_class))
        for row in (ALL_ALERTS, by_class, (SEVERITY, str(severities.get(sid) or "none"))):
            counts.setdefault(row, Counter()).update(amounts)

    expected = Counter(label.sid for label in calm.expected)
    for index, label in enumerate(calm.expected):
        found = index in result.found
        add(label.sid, label.rule_class, label.origin == GENERATED, expected=1, found=found)
        if not found:
            rule = {"sid": label.sid, "message": calm.rules[label.sid][0]}
            rule |= {"class": label.rule_class, "expected": expected[label.sid], "missed": 0}
            missed.setdefault(label.sid, rule)["missed"] += 1
    for label in false:
        generated = label.sid in generated_sids or label.rule_class == DECOY
        add(label.sid, label.rule_class, generated, false=1)
    has_logs = calm.logs is not None and logs is not None
    if has_logs:
        counts |= _count_logs(calm, logs or {})
    rows: Record = {group: {} for group in GROUPS}
    for (group, name), count in sorted(counts.items()):
        rows[group][name] = _tally(count)
    return {
        "rows": rows,
        "has_logs": has_logs,
        "missed_rules": sorted(missed.values(), key=lambda rule: (-rule["missed"], rule["sid"])),
        "false_alerts": [label.to_record() for label in false[:MOST_FALSE_LISTED]],
    }


def _count_logs(calm: Calm, logs: Logs) -> dict[Row, Counter[str]]:
    counts = {}
    for kind in (calm.logs or {}).keys() | logs.keys():
        expected, written = (calm.logs or {}).get(kind, Counter()), logs.get(kind, Counter())
        counts[LOG, kind] = Counter(
            expected=expected.total(),
            found=(expected & written).total(),
            false=(written - expected - calm.excused_logs.get(kind, Counter())).total(),
        )
    return {row: count for row, count in counts.items() if count.total()}


def _tally(count: Counter[str]) -> Record:
    expected, found = count["expected"], int(count["found"])
    share = found / expected if expected else None
    return {"expected": expected, "found": found, "share": share, "false": count["false"]}
