"""Checks scap's own account of a run: its counters, and a ledger entry for every miss."""

from collections.abc import Callable, Sequence

from ..formats.jsonl import Record
from ..formats.labels import Label
from ..formats.ledger import COUNTERS, Gap, Ledger, counters_add_up
from ..replay import Replay
from ..trace import Trace

# The replayer sends in small bursts and catches up after a stall, so send times are inexact.
CLOCK_SLACK = 0.05
# The classes of rule for which a bare SYN is enough.
WITHOUT_PAYLOAD = ("address-list", "scan", "header-only")

SendTime = Callable[[Label], float | None]


def send_time(label: Label, trace: Trace, replay: Replay | None) -> float | None:
    """When the label's packet was on the link, if that can be known."""
    if replay is None or label.time is None:
        return None
    return replay.time_of(trace.bytes_before(trace.packet_at(label.time)))


def explain(label: Label, ledger: Ledger, sent_at: float | None) -> str | None:
    """The reason that the ledger gives for the place of this label, or None."""
    gaps = [gap for gap in ledger.gaps.get(label.flow.undirected(), []) if _covers(gap, label)]
    if label.match == "source":
        # The count takes in every flow of the source, and the label names only one of them.
        gaps += ledger.gaps_by_sender.get(label.flow.src_ip, [])
    for gap in gaps:
        if gap.start < gap.end or label.rule_class in WITHOUT_PAYLOAD:
            return gap.reason
    if sent_at is not None and any(
        start - CLOCK_SLACK <= sent_at <= end + CLOCK_SLACK for start, end in ledger.lost
    ):
        return "lost"
    return None


def account(
    stats: Record, ledger: Ledger, sent: int, misses: Sequence[Label], sent_at: SendTime
) -> Record:
    reasons = [explain(label, ledger, sent_at(label)) for label in misses]
    return {
        "counters": {name: stats[name] for name in COUNTERS},
        "counters_add_up": counters_add_up(stats),
        "seen_equals_sent": stats["seen"] == sent,
        "miss_reasons": reasons,
        "misses_unlisted": reasons.count(None),
        "ledger_records_dropped": ledger.dropped_records,
        "flows_deferred": len(ledger.deferrals),
        "clients_marked": len({mark.address for mark in ledger.marks}),
        "left_in_spool": ledger.left_packets,
        "stats": stats,
    }


def _covers(gap: Gap, label: Label) -> bool:
    if label.direction is None:
        return True
    # Compared by sender, because the ledger may have taken the other side for the client.
    sender = label.flow if label.direction == "to_server" else label.flow.reversed()
    if (gap.flow.src_ip, gap.flow.src_port) != (sender.src_ip, sender.src_port):
        return False
    if label.offset is None:
        return True
    return gap.start < label.offset + (label.length or 1) and label.offset < gap.end
