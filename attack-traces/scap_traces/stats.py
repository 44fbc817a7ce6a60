"""Measuring the flow sizes of a capture."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from .packets import TCP, UDP
from .pcap import read_pcap

_SIZE_CLASSES = (
    ("up to 10", 1, 10),
    ("up to 70", 1, 70),
    ("up to 1,000", 1, 1000),
    ("over 1,000", 1001, float("inf")),
)

_FlowKey = tuple[int, frozenset[bytes]]


@dataclass(slots=True)
class FlowSize:
    first_time: float
    last_time: float
    packets: int = 0
    size: int = 0


@dataclass
class TraceStats:
    flows: list[FlowSize]
    other_packets: int  # Fragments, and whatever is not plain TCP or UDP.

    def peak_concurrency(self) -> int:
        opens = [(flow.first_time, 1) for flow in self.flows]
        closes = [(flow.last_time, -1) for flow in self.flows]
        events = sorted(opens + closes, key=lambda event: event[0])
        return max(accumulate(change for _, change in events), default=0)

    def report(self) -> Iterator[str]:
        packets = sum(flow.packets for flow in self.flows)
        size = sum(flow.size for flow in self.flows)
        yield f"{len(self.flows):,} flows, {packets:,} packets, {size:,} bytes"
        yield f"{self.other_packets:,} fragments and other packets left out"
        if not self.flows:
            return
        yield f"{self.peak_concurrency():,} flows open at the peak"
        yield f"{'Packets in flow':<16}{'Flows':>9}{'Packets':>9}{'Bytes':>9}"
        for name, low, high in _SIZE_CLASSES:
            members = [flow for flow in self.flows if low <= flow.packets <= high]
            shares = (
                len(members) / len(self.flows),
                sum(flow.packets for flow in members) / packets,
                sum(flow.size for flow in members) / size,
            )
            yield f"{name:<16}" + "".join(f"{share:>9.2%}" for share in shares)


def measure(path: Path) -> TraceStats:
    """Group a capture's packets by two-way 5-tuple."""
    flows: dict[_FlowKey, FlowSize] = {}
    other_packets = 0
    for time, frame in read_pcap(path):
        key = _flow_key(frame)
        if key is None:
            other_packets += 1
            continue
        flow = flows.get(key) or flows.setdefault(key, FlowSize(time, time))
        flow.last_time = time
        flow.packets += 1
        flow.size += len(frame)
    return TraceStats(list(flows.values()), other_packets)


def _flow_key(frame: bytes) -> _FlowKey | None:
    ethertype = frame[12:14]
    if ethertype == b"\x08\x00" and len(frame) >= 34:
        first_byte, fragment, proto, src, dst = struct.unpack_from("!B5xHxB2x4s4s", frame, 14)
        if fragment & 0x3FFF:
            return None
        start = 14 + (first_byte & 0x0F) * 4
    elif ethertype == b"\x86\xdd" and len(frame) >= 54:
        proto, src, dst = struct.unpack_from("!6xBx16s16s", frame, 14)
        start = 54
    else:
        return None
    ports = frame[start : start + 4]
    if proto not in (TCP, UDP) or len(ports) < 4:
        return None
    return proto, frozenset((src + ports[:2], dst + ports[2:]))
