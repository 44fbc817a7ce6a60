"""The kinds of attack in each class, and which ones a trace gets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple

from ..attack_sessions import Scene
from ..attacks import EARLY, deal
from ..background import COST_PER_BYTE
from ..sessions import TO_CLIENT, TO_SERVER, Direction
from . import indicators, sessions
from .sessions import Staged

# A decoy is benign: it has no label, and alerts only if the engine is not given its excuse.
DECOY = "decoy"
# Which of a source's flows trips a count is chance.
COUNTED_BY_SOURCE = ("threshold", "scan")

_MEAN_FIXED_COST = 4300


@dataclass(frozen=True)
class ClassKind:
    sid: int
    name: str
    build: Callable[[Scene], Staged]
    direction: Direction = TO_SERVER

    @property
    def marker(self) -> bytes:
        """The string that this kind's rule looks for, if it looks for one."""
        return f"inert-{self.sid}-{self.name}".encode()


_ja3 = partial(sessions.peculiar_hello, cipher_suites=indicators.JA3_CIPHER_SUITES)
_ja4 = partial(sessions.peculiar_hello, cipher_suites=indicators.JA4_CIPHER_SUITES)
_gzip_chunked = partial(sessions.compressed_body, chunked=True)
_keepalive_requests = partial(sessions.repeated_requests, keep_alive=True)

CLASSES = {
    "address-list": (
        ClassKind(9000200, "listed-server", sessions.listed_server),
        ClassKind(9000201, "listed-client", sessions.listed_client),
    ),
    "dns-dataset": (ClassKind(9000205, "listed-query", sessions.listed_query),),
    "sni-dataset": (ClassKind(9000210, "listed-sni", sessions.listed_server_name),),
    "ja3": (ClassKind(9000215, "ja3-hello", _ja3),),
    "ja4": (ClassKind(9000220, "ja4-hello", _ja4),),
    "quic": (ClassKind(9000225, "quic-sni", sessions.quic_server_name),),
    "compressed-body": (
        ClassKind(9000230, "gzip-body", sessions.compressed_body, TO_CLIENT),
        ClassKind(9000231, "gzip-chunked", _gzip_chunked, TO_CLIENT),
    ),
    "encoded-uri": (
        ClassKind(9000235, "encoded-path", sessions.encoded_path),
        ClassKind(9000236, "encoded-query", sessions.encoded_query),
    ),
    "pattern-only": (
        ClassKind(9000240, "pattern-uri", sessions.pattern_in_uri),
        ClassKind(9000241, "pattern-stream", sessions.pattern_in_stream),
    ),
    "flowbits": (
        ClassKind(9000245, "flagged-body", sessions.flagged_body, TO_CLIENT),
        ClassKind(9000246, "flagged-status", sessions.flagged_status, TO_CLIENT),
    ),
    "threshold": (
        ClassKind(9000250, "repeated-connections", sessions.repeated_requests),
        ClassKind(9000251, "repeated-requests", _keepalive_requests),
    ),
    "scan": (
        ClassKind(9000255, "host-sweep", sessions.host_sweep),
        ClassKind(9000256, "port-scan", sessions.port_scan),
    ),
    "smb": (
        ClassKind(9000260, "smb-share", sessions.smb_share),
        ClassKind(9000261, "smb-file-name", sessions.smb_file_name),
    ),
    "dcerpc": (
        ClassKind(9000270, "dcerpc-tcp", sessions.dcerpc_over_tcp),
        ClassKind(9000271, "dcerpc-smb", sessions.dcerpc_over_smb),
    ),
    DECOY: (
        ClassKind(9000290, "decoy-flowbit", sessions.excused_by_flowbit, TO_CLIENT),
        ClassKind(9000291, "decoy-pass", sessions.excused_by_pass),
    ),
}


class ClassPlan(NamedTuple):
    rule_class: str
    kind: ClassKind
    depth: int  # Content ahead of a marker in a body, or else that which the flow goes on to carry.

    @property
    def cost(self) -> int:
        """Bytes in the pcap file, right only as a mean over all classes."""
        return _MEAN_FIXED_COST + int(self.depth * COST_PER_BYTE / 2)


def plan_classes(rng: Random, count: int) -> list[ClassPlan]:
    """`count` rounds of every class, so that each is spread evenly through the trace."""
    decks = {name: deal(rng, kinds) for name, kinds in CLASSES.items()}
    return [
        ClassPlan(name, next(decks[name]), rng.randint(*EARLY))
        for _ in range(count)
        for name in rng.sample(list(decks), len(decks))
    ]
