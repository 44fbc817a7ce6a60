"""The catalogue of attack kinds, and which ones a trace gets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple, TypeVar

from . import attack_sessions as sessions
from .attack_sessions import Scene
from .background import COST_PER_BYTE
from .sessions import TO_CLIENT, TO_SERVER, Direction, Session

# Ranges of the content ahead of a marker, in bytes.
_ONE_SEGMENT = (100, 1000)
EARLY = (100, 9000)
_PAST_HEAD = (35_000, 90_000)  # Within stock Suricata's 100 KiB of a body.
_FAR = (205_000, 900_000)  # Within its 1 MiB of a stream.
_VERY_FAR = (1_500_000, 5_000_000)
_LATE_EVERY = 10
_FIXED_COST = 1500

_Card = TypeVar("_Card")


@dataclass(frozen=True)
class Kind:
    sid: int
    name: str
    build: Callable[[Scene], Session]
    direction: Direction = TO_SERVER
    depths: tuple[int, int] = (0, 0)
    ipv6: bool | None = None  # None leaves it to chance, as in the background.

    @property
    def marker(self) -> bytes:
        """The string that this kind's rule looks for."""
        return f"inert-{self.sid}-{self.name}".encode()


_tcp_split = partial(sessions.raw_tcp, split=True)
_tcp_reordered = partial(sessions.raw_tcp, split=True, last_first=True)
_tcp_fragments = partial(sessions.raw_tcp, fragment=True)
_udp_fragments = partial(sessions.raw_udp, fragment=True)
_udp_last_first = partial(sessions.raw_udp, fragment=True, last_first=True)

EARLY_KINDS = (
    Kind(9000001, "http-uri", sessions.http_uri),
    Kind(9000002, "http-header", sessions.http_header),
    Kind(9000003, "http-cookie", sessions.http_cookie),
    Kind(9000004, "http-request-body", sessions.http_request_body, TO_SERVER, EARLY),
    Kind(9000005, "http-response-body", sessions.http_response_body, TO_CLIENT, EARLY),
    Kind(9000006, "http-uri-split", sessions.http_split_uri),
    Kind(9000007, "http-uri-ipv6", sessions.http_uri, ipv6=True),
    Kind(9000008, "tls-sni", sessions.tls_server_name),
    Kind(9000009, "smtp-recipient", sessions.smtp_recipient),
    Kind(9000010, "smtp-body", sessions.smtp_body, TO_SERVER, EARLY),
    Kind(9000011, "ftp-command", sessions.ftp_command),
    Kind(9000012, "dns-query", sessions.dns_query),
    Kind(9000013, "dns-answer", sessions.dns_answer, TO_CLIENT),
    Kind(9000014, "tcp-raw", sessions.raw_tcp, TO_SERVER, EARLY),
    Kind(9000015, "tcp-raw-reply", sessions.raw_tcp, TO_CLIENT, EARLY),
    Kind(9000016, "tcp-split", _tcp_split, TO_SERVER, _ONE_SEGMENT),
    Kind(9000017, "tcp-split-reordered", _tcp_reordered, TO_SERVER, _ONE_SEGMENT),
    Kind(9000018, "tcp-frag4", _tcp_fragments, TO_SERVER, _ONE_SEGMENT, ipv6=False),
    Kind(9000019, "udp-raw", sessions.raw_udp, TO_SERVER, _ONE_SEGMENT),
    Kind(9000020, "udp-frag4", _udp_fragments, TO_SERVER, _ONE_SEGMENT, ipv6=False),
    Kind(9000021, "udp-frag4-last-first", _udp_last_first, TO_SERVER, _ONE_SEGMENT, ipv6=False),
    Kind(9000022, "udp-frag6", _udp_fragments, TO_SERVER, _ONE_SEGMENT, ipv6=True),
    Kind(9000023, "udp-frag6-last-first", _udp_last_first, TO_SERVER, _ONE_SEGMENT, ipv6=True),
)
LATE_KINDS = (
    Kind(9000024, "http-response-late", sessions.http_response_body, TO_CLIENT, _PAST_HEAD),
    Kind(9000025, "http-keepalive-uri", sessions.http_late_request, TO_SERVER, _FAR),
    Kind(9000026, "http-keepalive-body", sessions.http_late_response, TO_CLIENT, _FAR),
    Kind(9000027, "http-response-far", sessions.http_response_body, TO_CLIENT, _FAR),
    Kind(9000028, "http-upload-far", sessions.http_request_body, TO_SERVER, _FAR),
    Kind(9000029, "smtp-body-far", sessions.smtp_body, TO_SERVER, _FAR),
    Kind(9000030, "tcp-far", sessions.raw_tcp, TO_SERVER, _FAR),
    Kind(9000031, "tcp-far-ipv6", sessions.raw_tcp, TO_CLIENT, _FAR, ipv6=True),
    Kind(9000032, "udp-far", sessions.late_udp, TO_SERVER, _FAR),
    Kind(9000033, "tcp-very-far", sessions.raw_tcp, TO_CLIENT, _VERY_FAR),
)
KINDS = EARLY_KINDS + LATE_KINDS


class AttackPlan(NamedTuple):
    kind: Kind
    depth: int
    placement: str | None = None
    straddle: bool = False

    @property
    def cost(self) -> int:
        """An estimate of the session's bytes in the pcap file."""
        return _FIXED_COST + int(self.depth * 1.05 * COST_PER_BYTE)


def plan_attacks(rng: Random, count: int, deepest: int) -> list[AttackPlan]:
    """Nine early attacks to each late one.

    `deepest` lets a small trace bring its far attacks closer, though never under 200 KB.
    """
    early, late = deal(rng, EARLY_KINDS), deal(rng, LATE_KINDS)
    cap = max(deepest, _FAR[0])
    plans = []
    for index in range(count):
        kind = next(late if index % _LATE_EVERY == _LATE_EVERY // 2 else early)
        low, high = kind.depths
        plans.append(AttackPlan(kind, rng.randint(min(low, cap), min(high, cap))))
    return plans


def deal(rng: Random, kinds: tuple[_Card, ...]) -> Iterator[_Card]:
    """Every kind once in a random order, over and over."""
    while True:
        yield from rng.sample(kinds, len(kinds))
