"""The hosts of a trace, and new flows between them."""

from collections import Counter
from copy import copy
from ipaddress import IPv4Address, IPv6Address
from random import Random

from .packets import Endpoint
from .sessions import TO_CLIENT, TO_SERVER, USUAL_SENDER, Direction, Sender, TcpSession, UdpSession

_CLIENTS, _SERVERS = 4000, 1500
_IPV6_SHARE = 0.1
_TIMESTAMP_SHARE = 0.7
_FIRST_EPHEMERAL_PORT, _EPHEMERAL_PORTS = 32768, 28232
# A side goes by the direction in which its hosts send.
_BASES = {
    TO_SERVER: (IPv4Address("198.18.0.0"), IPv6Address("2001:db8:1::")),
    TO_CLIENT: (IPv4Address("198.19.0.0"), IPv6Address("2001:db8:2::")),
}
_USABLE = [number for number in range(1 << 16) if number & 0xFF not in (0, 255)]

Host = tuple[bytes, bytes]  # Its IPv4 and IPv6 addresses.


class NoSpareHostError(Exception):
    """One side's range of addresses is used up."""


class Network:
    """Opens flows on 5-tuples that never repeat, in ranges reserved for tests."""

    def __init__(self, rng: Random, sender: Sender = USUAL_SENDER) -> None:
        self._rng = rng
        self._sender = sender
        self._spare: dict[Direction, list[int]] = {}
        self._clients = self._hosts(TO_SERVER, _CLIENTS)
        self._servers = self._hosts(TO_CLIENT, _SERVERS)
        # Each client counts through its ports, so uniqueness needs no record of past flows.
        self._port_start = {client: rng.randrange(_EPHEMERAL_PORTS) for client in self._clients}
        self._ports_used: Counter[Host] = Counter()
        self._client: Host | None = None
        self._server: Host | None = None
        self._is_ipv6: bool | None = None

    def between(self, client: Host | None = None, server: Host | None = None) -> "Network":
        """The same network, but for flows that all have these hosts and one IP version."""
        view = copy(self)
        view._client, view._server = client, server
        view._is_ipv6 = self._rng.random() < _IPV6_SHARE
        return view

    def server(self) -> Host:
        return self._server or self._servers[int(_SERVERS * self._rng.random() ** 3)]

    def spare_host(self, side: Direction) -> Host:
        """A host that no flow has had, and that none gets unless it asks for it."""
        spare = self._spare[side]
        if not spare:
            raise NoSpareHostError(f"the trace needs more hosts than {_BASES[side][0]}/16 holds")
        return _host(side, spare.pop(self._rng.randrange(len(spare))), self._rng.getrandbits(64))

    def tcp(self, port: int, *, ipv6: bool | None = None) -> TcpSession:
        rng = self._rng
        return TcpSession(
            *self._endpoints(port, ipv6),
            isn=(rng.getrandbits(32), rng.getrandbits(32)),
            timestamps=rng.random() < _TIMESTAMP_SHARE,
            ack_lag=rng.choice((0, 0, 2, 8, 20)),
            sender=self._sender,
            rtt=self._rtt(),
            bandwidth=rng.uniform(3e6, 15e6),
        )

    def udp(self, port: int, *, ipv6: bool | None = None) -> UdpSession:
        return UdpSession(*self._endpoints(port, ipv6), rtt=self._rtt())

    def _rtt(self) -> float:
        return self._rng.triangular(0.002, 0.2, 0.02)

    def _endpoints(self, port: int, ipv6: bool | None) -> tuple[Endpoint, Endpoint]:
        rng = self._rng
        if ipv6 is None:
            ipv6 = rng.random() < _IPV6_SHARE if self._is_ipv6 is None else self._is_ipv6
        # The powers make a few hosts busy and most quiet.
        client = self._client or self._clients[int(_CLIENTS * rng.random() ** 2)]
        server = self.server()
        while self._ports_used[client] == _EPHEMERAL_PORTS:
            client = self._clients[rng.randrange(_CLIENTS)]
        self._ports_used[client] += 1
        step = (self._port_start.get(client, 0) + self._ports_used[client]) % _EPHEMERAL_PORTS
        return Endpoint(client[ipv6], _FIRST_EPHEMERAL_PORT + step), Endpoint(server[ipv6], port)

    def _hosts(self, side: Direction, count: int) -> list[Host]:
        numbers = self._rng.sample(_USABLE, count)
        taken = set(numbers)
        self._spare[side] = [number for number in _USABLE if number not in taken]
        return [_host(side, number, self._rng.getrandbits(64)) for number in numbers]


def reserved_host(side: Direction, index: int) -> Host:
    """One of 256 hosts that are the same for every seed, and that no `Network` picks itself."""
    return _host(side, index << 8 | 0xFF, 1)


def _host(side: Direction, number: int, interface: int) -> Host:
    ipv4, ipv6 = _BASES[side]
    return (ipv4 + number).packed, (ipv6 + (number << 64) + interface).packed
