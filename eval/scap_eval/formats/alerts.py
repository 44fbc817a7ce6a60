"""Parses Suricata's EVE JSON and the fast alerts of Snort 2.9 and Snort 3."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from .files import RULE_BYTES
from .flows import DIRECTIONS, TCP, UDP, Flow, parse_address, parse_flow, parse_protocol
from .jsonl import Record, as_record, choice, count, optional, parse_lines, parse_record, required
from .logs import Logs, add_record

# Decoder events can fire on packets that have no addresses.
NO_FLOW = Flow(0, "", 0, "", 0)

# Anchored at both ends, so that a rule's message cannot pose as the tuple.
FAST_ALERT = re.compile(
    r"(?P<time>[\d/]+-[\d:.]+) +(?:\[\w+\] +)?\[\*\*\] \[\d+:(?P<sid>\d+):\d+\] "
    r"(?P<message>.*)\[\*\*\].*?(?:\{(?P<proto>[^{} ]+)\} (?P<src>\S+) -> (?P<dst>\S+))?"
)
PRIORITY = re.compile(r"\[Priority: (\d{1,10})\]")
SNORT_DATE, SNORT3_DATE = "%m/%d/%y", "%y/%m/%d"


@dataclass(frozen=True)
class Alert:
    sid: int
    flow: Flow  # from the sender of the packet that raised it
    message: str = ""
    direction: str | None = None
    time: float | None = None
    severity: int | None = field(default=None, compare=False)  # 1 is the highest


def read_alerts(path: Path, errors: str = "strict") -> list[Alert]:
    """Reads either format."""
    return parse_lines(
        path, lambda line: (parse_eve if line[0] == "{" else parse_fast)(line), errors
    )


def alert_counts(alerts: Iterable[Alert]) -> Counter[tuple[int, Flow]]:
    """What two runs must share to have raised identical alerts; order and times may differ."""
    return Counter((alert.sid, alert.flow) for alert in alerts)


def read_eve(path: Path) -> tuple[list[Alert], Logs, Record]:
    """The alerts, the other logs and the last statistics of Suricata's own file, in one pass."""
    logs: Logs = {}
    stats: Record = {}

    def parse(line: str) -> Alert | None:
        event = parse_record(line)
        if alert := _eve_alert(event):
            return alert
        if event["event_type"] == "stats":
            stats.update(as_record(event.get("stats"), "'stats'"))
        add_record(logs, event)
        return None

    return parse_lines(path, parse, RULE_BYTES), logs, stats


def parse_eve(line: str) -> Alert | None:
    return _eve_alert(parse_record(line))


def _eve_alert(event: Record) -> Alert | None:
    if "event_type" not in event:
        raise ValueError("not an EVE record: it has no 'event_type'")
    if event["event_type"] != "alert":
        return None
    details = as_record(event.get("alert"), "'alert'")
    stamp = event.get("timestamp")
    return Alert(
        sid=count(details, "signature_id"),
        flow=_eve_flow(event) if event.get("src_ip") else NO_FLOW,
        message=str(details.get("signature", "")),
        direction=choice(event, "direction", DIRECTIONS),
        time=datetime.fromisoformat(str(stamp)).timestamp() if stamp else None,
        severity=optional(count, details, "severity"),
    )


def parse_fast(line: str) -> Alert:
    match = FAST_ALERT.fullmatch(line)
    if not match:
        raise ValueError("neither EVE JSON nor a fast alert (snort -A fast)")
    flow = _fast_flow(match["proto"], match["src"], match["dst"]) if match["proto"] else NO_FLOW
    priority = PRIORITY.search(line, match.end("message"))
    # Only Snort 3 quotes the message, and nothing else in a line tells the order of its date.
    message = match["message"].strip()
    quoted = re.fullmatch(r'(?:<.*?> +)?"(.*)"', message)
    return Alert(
        int(match["sid"]),
        flow,
        quoted[1] if quoted else message,
        time=_fast_time(match["time"], SNORT3_DATE if quoted else SNORT_DATE),
        severity=int(priority[1]) if priority else None,
    )


def _eve_flow(event: Record) -> Flow:
    # A lone fragment of a TCP or UDP packet has addresses but no ports.
    destination = {"dst_ip": required(event, "dest_ip"), "dst_port": event.get("dest_port", 0)}
    return parse_flow({"src_port": 0} | event | destination)


def _fast_flow(name: str, source: str, destination: str) -> Flow:
    proto = parse_protocol(name)
    # Snort writes IPv6 without brackets, and leaves out the ports of fragments and of ICMP.
    readings = [_with_ports, _without_ports]
    if proto not in (TCP, UDP):
        readings.reverse()
    try:
        return readings[0](proto, source, destination)
    except ValueError:
        return readings[1](proto, source, destination)


def _with_ports(proto: int, source: str, destination: str) -> Flow:
    src_ip, _, src_port = source.rpartition(":")
    dst_ip, _, dst_port = destination.rpartition(":")
    return Flow(proto, parse_address(src_ip), int(src_port), parse_address(dst_ip), int(dst_port))


def _without_ports(proto: int, source: str, destination: str) -> Flow:
    return Flow(proto, parse_address(source), 0, parse_address(destination), 0)


def _fast_time(stamp: str, date: str) -> float | None:
    """Only Snort's -y format has a year; it is read as UTC, as -U writes it."""
    try:
        return datetime.strptime(stamp, f"{date}-%H:%M:%S.%f").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
