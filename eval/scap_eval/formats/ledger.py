"""Reads scap's statistics file and ledger (docs/formats.md)."""

from dataclasses import dataclass, field
from pathlib import Path

from ..errors import EvalError
from .flows import DIRECTIONS, Flow, parse_address, parse_flow
from .jsonl import (
    Record,
    as_record,
    check_version,
    choice,
    count,
    parse_lines,
    parse_record,
    read_record,
    required,
    seconds,
)

VERSION = 1
LARGEST_STATS_MIB = 16
OUTCOMES = ("delivered", "filtered", "bypassed", "shed", "lost", "queued")
COUNTERS = ("seen", *OUTCOMES)


@dataclass(frozen=True)
class Gap:
    """Uninspected payload in [start, end) of one direction of a flow.

    An empty one is at 0, where the packets without payload may have been the flow's first.
    """

    flow: Flow  # from the sender of that payload
    start: int
    end: int
    reason: str


@dataclass(frozen=True)
class Deferral:
    """A flow that the watchdog made wait. Waiting alone leaves nothing uninspected."""

    flow: Flow
    reason: str
    packets: int
    offences: int
    cost_seconds: float


@dataclass(frozen=True)
class Mark:
    """A client whose new flows wait too."""

    address: str
    reason: str
    time: float


@dataclass
class Ledger:
    gaps: dict[Flow, list[Gap]] = field(default_factory=dict)  # by undirected flow
    gaps_by_sender: dict[str, list[Gap]] = field(default_factory=dict)
    lost: list[tuple[float, float]] = field(default_factory=list)
    dropped_records: int = 0
    deferrals: list[Deferral] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    left_packets: int = 0  # in the spool when a run stopped

    def add(self, record: Record) -> None:
        check_version(record, VERSION)
        kind = required(record, "type")
        if kind == "lost":
            self.lost.append((seconds(record, "start"), seconds(record, "end")))
        elif kind == "overflow":
            self.dropped_records += count(record, "records")
        elif kind == "left":
            self.left_packets += count(record, "packets")
        elif kind == "client":
            address = parse_address(required(record, "src_ip"))
            reason = str(required(record, "reason"))
            self.marks.append(Mark(address, reason, seconds(record, "marked")))
        elif kind == "flow" and not record.get("ongoing"):
            flow = parse_flow(record)
            if not record.get("dry_run"):
                self._add_ranges(flow, required(record, "ranges"))
            if "deferred" in record:
                self._add_deferral(flow, as_record(record["deferred"], "'deferred'"))

    def _add_deferral(self, flow: Flow, record: Record) -> None:
        reason, cost = str(required(record, "reason")), count(record, "cost_us") / 1e6
        packets, offences = count(record, "packets"), count(record, "offences")
        self.deferrals.append(Deferral(flow, reason, packets, offences, cost))

    def _add_ranges(self, flow: Flow, ranges: object) -> None:
        if not isinstance(ranges, list) or not all(isinstance(item, dict) for item in ranges):
            raise ValueError("'ranges' must be a list of objects")
        for item in ranges:
            to_client = choice(item, "direction", DIRECTIONS) == "to_client"
            sender = flow.reversed() if to_client else flow
            gap = Gap(sender, count(item, "from"), count(item, "to"), str(required(item, "reason")))
            if gap.start < gap.end or gap.start == 0:
                self.gaps.setdefault(flow.undirected(), []).append(gap)
                self.gaps_by_sender.setdefault(sender.src_ip, []).append(gap)


def read_ledger(path: Path) -> Ledger:
    ledger = Ledger()
    parse_lines(path, lambda line: ledger.add(parse_record(line)))
    return ledger


def read_stats(path: Path) -> Record:
    """The whole statistics object, with the seven counters checked to be numbers."""
    try:
        stats = read_record(path, LARGEST_STATS_MIB)
        check_version(stats, VERSION)
        return stats | {name: count(stats, name) for name in COUNTERS}
    except ValueError as error:
        raise EvalError(f"{path}: {error}") from error


def counters_add_up(stats: Record) -> bool:
    return bool(stats["seen"] == sum(stats[name] for name in OUTCOMES))
