"""Labels: the alerts that a trace should raise (docs/traces.md)."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path

from ..errors import EvalError
from .alerts import NO_FLOW, Alert
from .files import read_text
from .flows import DIRECTIONS, Flow, parse_flow
from .jsonl import (
    Record,
    check_version,
    choice,
    count,
    non_blank,
    optional,
    parse_numbered,
    parse_record,
    seconds,
)
from .rules import Rules
from .spreadsheet import MOST_ROWS_ABOVE, read_rows, typed

VERSION = 1
POSITIONS = ("head", "tail")
PLACEMENTS = ("deep", "keepalive")
# What an alert must share with a label, besides its sid.
MATCHES = ("flow", "source", "destination", "hosts", "rule")
GENERATED = "generated"
LATEST_SECONDS = 1 << 32  # all that a pcap can hold

Key = tuple[object, ...]


@dataclass(frozen=True)
class Label:
    sid: int
    flow: Flow  # from the client
    id: str | int | None = None
    kind: str | None = None
    direction: str | None = None
    offset: int | None = None
    length: int | None = None
    packet: int | None = None  # counted within the flow
    time: float | None = None
    position: str | None = None
    origin: str | None = None
    placement: str | None = None
    straddles: bool | None = None
    rule_class: str | None = None
    match: str | None = None  # None is the flow

    @property
    def key(self) -> Key:
        return match_key(self.sid, self.flow, self.match)

    def to_record(self) -> Record:
        fields = asdict(self)
        del fields["flow"]
        fields["class"] = fields.pop("rule_class")
        known = {name: value for name, value in fields.items() if value is not None}
        return {"version": VERSION} | known | self.flow._asdict()


def match_key(sid: int, flow: Flow, match: str | None) -> Key:
    """Equal for a label and for each alert that finds it."""
    if match == "source":
        return sid, match, flow.src_ip
    if match == "destination":
        return sid, match, flow.dst_ip
    if match == "hosts":
        return sid, match, *sorted((flow.src_ip, flow.dst_ip))
    return (sid,) if match == "rule" else (sid, flow.undirected())


def read_labels(path: Path) -> list[Label]:
    """Takes JSON Lines, or a table as a spreadsheet saves it."""
    rest = read_text(path)
    top = list(islice(rest, MOST_ROWS_ABOVE))
    lines = chain(top, rest)
    starts = [line[0] for _, line in non_blank(top)]
    if starts[:1] == ["["]:
        raise EvalError(f"{path}: a JSON array; give one object a line, as jq -c '.[]' does")
    # By most lines, so that a stray one on top is named instead of being taken for a title.
    if 2 * starts.count("{") >= len(starts) or starts[0] == "{":
        labels = parse_numbered(path, non_blank(lines), lambda line: to_label(parse_record(line)))
    else:
        labels = parse_numbered(path, read_rows(path, lines), lambda row: to_label(typed(row)))
    if not labels:
        raise EvalError(f"{path}: no labels in this file")
    return labels


def write_labels(path: Path, labels: Iterable[Label]) -> None:
    path.write_text("".join(json.dumps(label.to_record()) + "\n" for label in labels))


def to_label(record: Record) -> Label:
    check_version(record, VERSION)
    identifier = record.get("id")
    return Label(
        sid=count(record, "sid"),
        flow=parse_flow(record),
        id=identifier if isinstance(identifier, int) else optional(_text, record, "id"),
        kind=optional(_text, record, "kind"),
        direction=choice(record, "direction", DIRECTIONS),
        offset=optional(count, record, "offset"),
        length=optional(count, record, "length"),
        packet=optional(count, record, "packet"),
        time=optional(_time, record, "time"),
        position=choice(record, "position", POSITIONS),
        origin=optional(_text, record, "origin"),
        placement=choice(record, "placement", PLACEMENTS),
        straddles=optional(_flag, record, "straddles"),
        rule_class=optional(_text, record, "class"),
        match=choice(record, "match", MATCHES),
    )


def labels_from_alerts(alerts: Iterable[Alert], rules: Rules | None = None) -> list[Label]:
    """One label for each rule and flow, since how often a rule repeats depends on timing.

    A threshold gets one for each thing that it tracks, since which flow trips it is chance.
    """
    labels: dict[Key, Label] = {}
    for alert in alerts:
        rule_class, match = rules[alert.sid] if rules else (None, None)
        key = match_key(alert.sid, alert.flow, match)
        if alert.flow != NO_FLOW and key not in labels:
            # A threshold tracks the packet's sender, be that the client or the server.
            direction = None if match else alert.direction
            labels[key] = Label(
                sid=alert.sid,
                flow=alert.flow.reversed() if direction == "to_client" else alert.flow,
                id=len(labels) + 1,
                kind=alert.message,
                direction=direction,
                time=alert.time,
                origin="calm-run",
                rule_class=rule_class,
                match=match,
            )
    return list(labels.values())


def _flag(record: Record, name: str) -> bool:
    if not isinstance(value := record[name], bool):
        raise ValueError(f"'{name}' must be true or false, not {value!r}")
    return value


def _time(record: Record, name: str) -> float:
    if (value := seconds(record, name)) > LATEST_SECONDS:
        raise ValueError(f"'{name}' is {value:.0f}; it must be in seconds, not a smaller unit")
    return value


def _text(record: Record, name: str) -> str:
    return str(record[name])
