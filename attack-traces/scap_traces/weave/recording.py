"""Splitting a user's captures into sessions that can be moved in time without harm."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..packets import ACK, ETHERNET_HEADER_SIZE, FIN, MIN_FRAME, RST, SYN, Endpoint
from ..pcap import RECORD_HEADER_SIZE, read_pcap
from .frames import Packet, Unfit, decode, resegment

# All of it is held in memory.
MAX_BYTES, MAX_PACKETS = 1 << 30, 2_000_000

_GAP = 1.0
_LARGE_SESSION = 2 << 20
_FIRST_USER_PORT = 1024


class WeaveError(Exception):
    """The captures cannot be woven as asked."""


class RecordedHost(NamedTuple):
    """A host of the captures in one role. Each gets an address of its own."""

    capture: int
    address: bytes
    is_server: bool
    reuse: int = 0  # Tells apart connections that had the same 5-tuple.


class Arrival(NamedTuple):
    number: int
    time: float
    packet: Packet


@dataclass(eq=False, slots=True)
class RecordedFlow:
    client: RecordedHost
    server: RecordedHost
    packets: list[Arrival] = field(default_factory=list)
    size: int = 0  # In a pcap file.
    is_closing: bool = False


RecordedSession = list[RecordedFlow]
Group = list[RecordedSession]  # What lay between two gaps, in order.


def session_size(session: RecordedSession) -> int:
    return sum(flow.size for flow in session)


class Recording:
    """All that can be woven of some captures, and a count of the packets that cannot."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.groups: list[Group] = []
        self.left_out: Counter[Unfit] = Counter()
        self._bytes = self._packets = 0
        for capture, path in enumerate(paths):
            flows = [flow for flow in self._read(capture, path) if self._fit(flow)]
            if not flows:
                reasons = ", ".join(self.left_out) or "it has no packets"
                raise WeaveError(f"{path} has nothing to weave: {reasons}")
            self.groups += [list(_sessions(run)) for run in _split_at_gaps(flows)]

    def _read(self, capture: int, path: Path) -> list[RecordedFlow]:
        table = _FlowTable(capture)
        for number, (time, frame) in enumerate(_steady(read_pcap(path))):
            self._bytes += len(frame)
            self._packets += 1
            if self._bytes > MAX_BYTES or self._packets > MAX_PACKETS:
                raise WeaveError(
                    f"{path} takes the captures past {MAX_BYTES >> 20:,} MiB or {MAX_PACKETS:,} "
                    "packets; weave a part, such as `editcap -c` writes"
                )
            packet = decode(frame)
            if isinstance(packet, Unfit):
                self.left_out[packet] += 1
            else:
                table.add(Arrival(number, time, packet))
        return table.finish()

    def _fit(self, flow: RecordedFlow) -> bool:
        """Make the flow fit the link, or count it as left out."""
        if flaw := next((packet.flaw for _, _, packet in flow.packets if packet.flaw), None):
            self.left_out[flaw] += len(flow.packets)
            return False
        flow.packets = [
            Arrival(number, time, piece)
            for number, time, packet in flow.packets
            for piece in resegment(packet)
        ]
        flow.size = sum(
            RECORD_HEADER_SIZE + max(ETHERNET_HEADER_SIZE + len(packet.ip), MIN_FRAME)
            for _, _, packet in flow.packets
        )
        return True


def _steady(records: Iterator[tuple[float, bytes]]) -> Iterator[tuple[float, bytes]]:
    """Times that never run backwards. A long step back, as between joined files, is a gap."""
    clock, last = 0.0, None
    for time, frame in records:
        step = 0 if last is None else time - last
        clock += _GAP if step <= -_GAP else max(step, 0)
        last = time
        yield clock, frame


class _FlowTable:
    """Sorts the packets of one capture into flows."""

    def __init__(self, capture: int) -> None:
        self._capture = capture
        self._flows: list[RecordedFlow] = []
        self._latest: dict[Hashable, RecordedFlow] = {}
        self._roles: dict[frozenset[bytes], tuple[bytes, bytes]] = {}
        self._datagrams: dict[Hashable, RecordedFlow] = {}
        self._early_fragments: dict[Hashable, list[Arrival]] = defaultdict(list)

    def add(self, arrival: Arrival) -> None:
        packet = arrival.packet
        if packet.fragment_id is None:
            self._flow(packet).packets.append(arrival)
            return
        # Only a datagram's first fragment has the ports.
        datagram = (packet.addresses, packet.proto, packet.fragment_id)
        if not packet.fragment_offset:
            flow = self._datagrams[datagram] = self._flow(packet)
            flow.packets += [*self._early_fragments.pop(datagram, ()), arrival]
        elif datagram in self._datagrams:
            self._datagrams[datagram].packets.append(arrival)
        else:
            self._early_fragments[datagram].append(arrival)

    def finish(self) -> list[RecordedFlow]:
        """The flows in the order of their first packets."""
        for fragments in self._early_fragments.values():
            self._flow(fragments[0].packet).packets += fragments
        for flow in self._flows:
            flow.packets.sort()
        return sorted(self._flows, key=lambda flow: flow.packets[0].number)

    def _flow(self, packet: Packet) -> RecordedFlow:
        src, dst = map(Endpoint, packet.addresses, packet.ports)
        key, flags = (packet.proto, min(src, dst), max(src, dst)), packet.tcp_flags
        flow = self._latest.get(key)
        if flow is None or (flow.is_closing and flags & (SYN | ACK) == SYN):
            # Two hosts keep the roles of their first flow, so that FTP's connections stay a pair.
            roles = _client_and_server(src, dst, flags)
            client, server = self._roles.setdefault(frozenset(roles), roles)
            reuse = flow.client.reuse + 1 if flow else 0
            flow = self._latest[key] = RecordedFlow(
                RecordedHost(self._capture, client, False, reuse),
                RecordedHost(self._capture, server, True),
            )
            self._flows.append(flow)
        flow.is_closing |= bool(flags & (FIN | RST))
        return flow


def _client_and_server(src: Endpoint, dst: Endpoint, flags: int) -> tuple[bytes, bytes]:
    is_reply = bool(flags & ACK) if flags & SYN else src.port < _FIRST_USER_PORT <= dst.port
    return (dst.address, src.address) if is_reply else (src.address, dst.address)


def _split_at_gaps(flows: list[RecordedFlow]) -> list[list[RecordedFlow]]:
    """A gap counts only if no flow goes on across it."""
    runs: list[list[RecordedFlow]] = []
    end = float("-inf")
    for flow in flows:
        if flow.packets[0].time - end >= _GAP:
            runs.append([])
        runs[-1].append(flow)
        end = max(end, flow.packets[-1].time)
    return runs


def _sessions(run: list[RecordedFlow]) -> Iterator[RecordedSession]:
    """A busy link has no gaps, so a large run is split by pair of hosts, and then by flow."""
    for pair in _split_if_large(run, lambda flow: (flow.client, flow.server)):
        yield from _split_if_large(pair, lambda flow: flow)


def _split_if_large(
    flows: list[RecordedFlow], key: Callable[[RecordedFlow], Hashable]
) -> list[RecordedSession]:
    if session_size(flows) <= _LARGE_SESSION:
        return [flows]
    parts = defaultdict(list)
    for flow in flows:
        parts[key(flow)].append(flow)
    return list(parts.values())
