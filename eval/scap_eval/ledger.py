"""Reads scap's statistics file and ledger (docs/formats.md)."""

from dataclasses import dataclass, field
from pathlib import Path

from .errors import EvalError
from .flows import DIRECTIONS, Flow, parse_flow
from .jsonl import (
    Record,
    check_version,
    choice,
    count,
    parse_lines,
    parse_record,
    read_lines,
    required,
    seconds,
)

VERSION = 1
OUTCOMES = ("delivered", "filtered", "bypassed", "shed", "lost", "queued")
COUNTERS = ("seen", *OUTCOMES)


@dataclass(frozen=True)
class Gap:
    """Uninspected payload in [start, end) of one direction of a flow."""

    flow: Flow  # from the sender of that payload
    start: int
    end: int
    reason: str


@dataclass
class Ledger:
    gaps: dict[Flow, list[Gap]] = field(default_factory=dict)  # by undirected flow
    lost: list[tuple[float, float]] = field(default_factory=list)
    dropped_records: int = 0

    def add(self, record: Record) -> None:
        check_version(record, VERSION)
        kind = required(record, "type")
        if kind == "lost":
            self.lost.append((seconds(record, "start"), seconds(record, "end")))
        elif kind == "overflow":
            self.dropped_records += count(record, "records")
        elif kind == "flow" and not record.get("dry_run"):
            self._add_ranges(parse_flow(record), required(record, "ranges"))

    def _add_ranges(self, flow: Flow, ranges: object) -> None:
        if not isinstance(ranges, list) or not all(isinstance(item, dict) for item in ranges):
            raise ValueError("'ranges' must be a list of objects")
        for item in ranges:
            to_client = choice(item, "direction", DIRECTIONS) == "to_client"
            sender = flow.reversed() if to_client else flow
            gap = Gap(sender, count(item, "from"), count(item, "to"), str(required(item, "reason")))
            if gap.start < gap.end:
                self.gaps.setdefault(flow.undirected(), []).append(gap)


def read_ledger(path: Path) -> Ledger:
    ledger = Ledger()
    parse_lines(path, lambda line: ledger.add(parse_record(line)))
    return ledger


def read_stats(path: Path) -> Record:
    """The whole statistics object, with the seven counters checked to be numbers."""
    try:
        stats = parse_record("\n".join(line for _, line in read_lines(path)))
        check_version(stats, VERSION)
        return stats | {name: count(stats, name) for name in COUNTERS}
    except ValueError as error:
        raise EvalError(f"{path}: {error}") from error


def counters_add_up(stats: Record) -> bool:
    return bool(stats["seen"] == sum(stats[name] for name in OUTCOMES))
