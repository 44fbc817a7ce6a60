"""Choosing the recorded sessions that a trace gets, and giving them addresses."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from ..network import Network
from ..sessions import TO_CLIENT, TO_SERVER
from ..timeline import Run
from .frames import Unfit, readdress
from .recording import (
    Arrival,
    RecordedFlow,
    RecordedHost,
    RecordedSession,
    Recording,
    WeaveError,
    session_size,
)

_Addresses = dict[RecordedHost, bytes]


@dataclass(frozen=True)
class WeaveSummary:
    sessions: int
    size: int
    copies: float  # Of all that could be woven.
    left_out: dict[Unfit, int]  # Packets of the captures.


class Weaver:
    """Whole copies of a recording, and then a random part of one, that fill `budget` bytes."""

    def __init__(self, recording: Recording, budget: int, network: Network, rng: Random) -> None:
        self._placed: list[tuple[RecordedSession, _Addresses]] = []
        whole = sum(session_size(session) for group in recording.groups for session in group)
        copies, rest = divmod(budget, whole)
        for copy in range(copies + 1):
            # Captures often come sorted by protocol, which a link's traffic is not.
            groups = rng.sample(recording.groups, len(recording.groups))
            sessions = [session for group in groups for session in group]
            self._place(sessions if copy < copies else _part(sessions, rest, rng), network)
        size = sum(session_size(session) for session, _ in self._placed)
        if not size:
            raise WeaveError(
                f"no session of the captures fits into {budget:,} bytes; "
                "raise --size or --weave-share"
            )
        self.summary = WeaveSummary(len(self._placed), size, size / whole, dict(recording.left_out))

    def sessions(self) -> Iterator[tuple[float, Run]]:
        """Each with its place in the trace, from 0 to 1, such that their bytes come evenly."""
        before = 0
        for session, addresses in self._placed:
            size = session_size(session)
            start = session[0].packets[0].time
            woven = Run([], [])
            flows = (_readdressed(flow, addresses) for flow in session)
            for arrival, frame in heapq.merge(*flows, key=lambda item: item[0].number):
                woven.times.append(arrival.time - start)
                woven.frames.append(frame)
            yield (before + size / 2) / self.summary.size, woven
            before += size

    def _place(self, sessions: list[RecordedSession], network: Network) -> None:
        """Within one copy a host keeps one address, so that a rule can still count by source."""
        addresses: _Addresses = {}
        for session in sessions:
            for host in (host for flow in session for host in (flow.client, flow.server)):
                if host not in addresses:
                    ipv4, ipv6 = network.spare_host(TO_CLIENT if host.is_server else TO_SERVER)
                    addresses[host] = ipv4 if len(host.address) == len(ipv4) else ipv6
            self._placed.append((session, addresses))


def _part(sessions: list[RecordedSession], budget: int, rng: Random) -> list[RecordedSession]:
    chosen = []
    for index in rng.sample(range(len(sessions)), len(sessions)):
        if (size := session_size(sessions[index])) <= budget:
            chosen.append(index)
            budget -= size
    return [sessions[index] for index in sorted(chosen)]


def _readdressed(flow: RecordedFlow, addresses: _Addresses) -> Iterator[tuple[Arrival, bytes]]:
    client, server = addresses[flow.client], addresses[flow.server]
    # Ports tell the directions apart where a host talks to itself, as on a loopback interface.
    first = flow.packets[0].packet
    for arrival in flow.packets:
        src, dst = arrival.packet.addresses
        to_server = (
            src == flow.client.address if src != dst else arrival.packet.ports == first.ports
        )
        ends = (client, server) if to_server else (server, client)
        yield arrival, readdress(arrival.packet, *ends)
