"""The five-tuple that alerts, labels and ledger records have in common."""

import ipaddress
import socket
from functools import lru_cache
from typing import NamedTuple

from .jsonl import Record, count, required

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
PROTOCOLS = {"icmp": ICMP, "tcp": TCP, "udp": UDP, "ipv6-icmp": ICMPV6, "icmpv6": ICMPV6}
DIRECTIONS = ("to_server", "to_client")


class Flow(NamedTuple):
    proto: int
    src_ip: str
    src_port: int
    dst_ip: str
    dst_port: int

    def reversed(self) -> "Flow":
        return Flow(self.proto, self.dst_ip, self.dst_port, self.src_ip, self.src_port)

    def undirected(self) -> "Flow":
        """The same value for both directions, whichever program wrote the tuple."""
        flow = self._replace(proto=ICMP) if self.proto == ICMPV6 else self
        if flow.proto not in (TCP, UDP):
            # Programs disagree on what the ports of other protocols are.
            flow = flow._replace(src_port=0, dst_port=0)
        return min(flow, flow.reversed())

    def __str__(self) -> str:
        name = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmp"}.get(self.proto, self.proto)
        source = _endpoint(self.src_ip, self.src_port)
        return f"{name} {source} -> {_endpoint(self.dst_ip, self.dst_port)}"


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def parse_protocol(value: object) -> int:
    name = str(value).lower().removeprefix("proto:")
    if name.isdecimal() and int(name) <= 255:
        return int(name)
    try:
        return PROTOCOLS.get(name) or socket.getprotobyname(name)
    except (OSError, ValueError):
        raise ValueError(f"'proto' must be tcp, udp, icmp or 0 to 255, not {value!r}") from None


def parse_address(text: object) -> str:
    """The canonical spelling, since the engines write IPv6 addresses in full."""
    return _canonical(str(text))


@lru_cache(maxsize=1 << 16)  # a ledger can name the same hosts in a million records
def _canonical(address: str) -> str:
    return str(ipaddress.ip_address(address))


def parse_port(record: Record, name: str) -> int:
    port = count(record, name)
    if port > 65535:
        raise ValueError(f"'{name}' must be 0 to 65535, not {port}")
    return port


def parse_flow(record: Record) -> Flow:
    proto = parse_protocol(required(record, "proto"))
    if proto not in (TCP, UDP):
        record = {"src_port": 0, "dst_port": 0} | record
    return Flow(
        proto,
        parse_address(required(record, "src_ip")),
        parse_port(record, "src_port"),
        parse_address(required(record, "dst_ip")),
        parse_port(record, "dst_port"),
    )
