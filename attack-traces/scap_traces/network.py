"""The hosts of a trace, and new flows between them."""

import ipaddress
from random import Random

from .packets import Endpoint
from .sessions import USUAL_SENDER, Sender, TcpSession, UdpSession

_CLIENTS, _SERVERS = 4000, 1500
_IPV6_SHARE = 0.1
_TIMESTAMP_SHARE = 0.7
_FIRST_EPHEMERAL_PORT, _EPHEMERAL_PORTS = 32768, 28232


class Network:
    """Opens flows on 5-tuples that never repeat, in ranges reserved for tests."""

    def __init__(self, rng: Random, sender: Sender = USUAL_SENDER) -> None:
        self._rng = rng
        self._sender = sender
        self._clients = self._hosts("198.18.0.0", "2001:db8:1::", _CLIENTS)
        self._servers = self._hosts("198.19.0.0", "2001:db8:2::", _SERVERS)
        # Each client counts through its ports, so uniqueness needs no record of past flows.
        self._port_start = [rng.randrange(_EPHEMERAL_PORTS) for _ in self._clients]
        self._ports_used = [0] * _CLIENTS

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
            ipv6 = rng.random() < _IPV6_SHARE
        # The powers make a few hosts busy and most quiet.
        client = int(_CLIENTS * rng.random() ** 2)
        server = int(_SERVERS * rng.random() ** 3)
        while self._ports_used[client] == _EPHEMERAL_PORTS:
            client = rng.randrange(_CLIENTS)
        self._ports_used[client] += 1
        step = (self._port_start[client] + self._ports_used[client]) % _EPHEMERAL_PORTS
        return (
            Endpoint(self._clients[client][ipv6], _FIRST_EPHEMERAL_PORT + step),
            Endpoint(self._servers[server][ipv6], port),
        )

    def _hosts(self, ipv4_base: str, ipv6_base: str, count: int) -> list[tuple[bytes, bytes]]:
        ipv4, ipv6 = ipaddress.IPv4Address(ipv4_base), ipaddress.IPv6Address(ipv6_base)
        usable = [number for number in range(1 << 16) if number & 0xFF not in (0, 255)]
        return [
            ((ipv4 + number).packed, (ipv6 + (number << 64) + self._rng.getrandbits(64)).packed)
            for number in self._rng.sample(usable, count)
        ]
