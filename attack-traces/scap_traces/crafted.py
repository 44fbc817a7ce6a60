"""Inert traffic that is slow to inspect under rules/*-slow.rules, and does nothing else."""

import ipaddress
from collections.abc import Iterator

from .packets import Endpoint
from .sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession

SERVER = Endpoint.parse("198.19.255.0", 7300)
SLOW_SID = 9000100
MARKER, MARKER_SID = b"inert-9000014-tcp-raw", 9000014  # in each engine's rules
MAX_SOURCES = 256
PAYLOAD_SIZE = 1400
DEFAULT_COST_MS = 20.0
MAX_COST_MS = 100.0

# Without these, Suricata gives up on the expression after 3,500 steps.
SURICATA_ARGUMENTS = ("--set", "pcre.match-limit=1000000000")
# Without these, Snort 3 leaves /O to the limit of PCRE2 itself, which ends it after about 20 ms.
SNORT3_ARGUMENTS = (
    "--lua",
    "detection = detection or {}; detection.pcre_override = false; "
    "detection.pcre_match_limit = 1000000000; ",
)

# A run of n x's can be split in 2**n ways. Measured on the machine of docs/traces.md.
_SPLITS_PER_MS = {"snort": 18_000, "snort3": 220_000, "suricata": 220_000}
_KEYWORD = b"inert-slow="
_SIGNIFICANT_BITS = 5
_FIRST_PORT, _PORTS = 1024, 64000
_SERVERS = 256


def slow_payload(engine: str, cost_ms: float = DEFAULT_COST_MS, size: int = PAYLOAD_SIZE) -> bytes:
    """`size` bytes that cost the engine about `cost_ms` and raise no alert."""
    if engine not in _SPLITS_PER_MS:
        raise ValueError(f"engine must be one of {', '.join(_SPLITS_PER_MS)}")
    if not 0 < cost_ms <= MAX_COST_MS:
        raise ValueError(f"cost_ms must be above 0 and at most {MAX_COST_MS:g}")
    splits = max(2, round(cost_ms * _SPLITS_PER_MS[engine]))
    bits = reversed(range(1, splits.bit_length()))
    runs = [bit for bit in list(bits)[:_SIGNIFICANT_BITS] if splits >> bit & 1]
    payload = b"".join(_KEYWORD + b"x" * run + b" " for run in runs)
    if len(payload) > size:
        raise ValueError(f"size must be at least {len(payload)} for this cost")
    return payload.ljust(size, b".")


def with_marker(payload: bytes) -> bytes:
    """A slow payload that also raises an alert: the marker takes the end of its padding."""
    if not payload.endswith(b"." * len(MARKER)):
        raise ValueError("the payload has no room for the marker")
    return payload[: -len(MARKER)] + MARKER


def with_match(payload: bytes) -> bytes:
    """A slow payload that the slow rule itself matches, but only after all its backtracking."""
    match = _KEYWORD + b"x1"
    if not payload.endswith(b"." * len(match)):
        raise ValueError("the payload has no room for the match")
    return payload[: -len(match)] + match


def client(source: int = 0, connection: int = 0) -> Endpoint:
    """An endpoint that no generated trace uses: its hosts never end in .0."""
    if not 0 <= source < MAX_SOURCES:
        raise ValueError(f"source must be from 0 to {MAX_SOURCES - 1}")
    if not 0 <= connection < _PORTS:
        raise ValueError(f"connection must be from 0 to {_PORTS - 1}")
    address = ipaddress.IPv4Address("198.18.0.0") + (source << 8)
    return Endpoint(address.packed, _FIRST_PORT + connection)


def endpoints(number: int, sources: int = 1) -> tuple[Endpoint, Endpoint]:
    """The client and server of a connection. When the ports run out, the server changes."""
    lap, port = divmod(number // sources, _PORTS)
    if lap >= _SERVERS:
        raise ValueError(f"a source has at most {_PORTS * _SERVERS} connections")
    address = ipaddress.IPv4Address(SERVER.address) - (lap << 8)
    return client(number % sources, port), Endpoint(address.packed, SERVER.port)


def connection(
    payloads: list[bytes], endpoint: Endpoint | None = None, server: Endpoint = SERVER
) -> TcpSession:
    """A whole connection in which the server acknowledges each payload."""
    session = TcpSession(endpoint or client(), server, rtt=0.001)
    session.handshake()
    for payload in payloads:
        session.send(TO_SERVER, payload)
        session.segment(TO_CLIENT)
    session.close()
    return session


def one_connection(payload: bytes, packets: int) -> TcpSession:
    return connection([payload] * packets)


def new_connections(payload: bytes, packets: int, sources: int = 1) -> Iterator[TcpSession]:
    """A connection for each packet, from the sources in turn."""
    if not 1 <= sources <= MAX_SOURCES:
        raise ValueError(f"sources must be from 1 to {MAX_SOURCES}")
    return (connection([payload], *endpoints(number, sources)) for number in range(packets))


def datagrams(payload: bytes, packets: int, endpoint: Endpoint | None = None) -> UdpSession:
    """Unlike a segment, a datagram is inspected exactly once, and as it arrives."""
    session = UdpSession(endpoint or client(), SERVER)
    for _ in range(packets):
        session.send(TO_SERVER, payload)
    return session
