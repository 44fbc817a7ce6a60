"""DNS over UDP."""

import struct
from collections.abc import Sequence
from random import Random

from ..sessions import TO_CLIENT, TO_SERVER, UdpSession

PORT = 53
A, TXT, AAAA = 1, 16, 28

_QUERY, _ANSWER, _NO_SUCH_NAME = 0x0100, 0x8180, 0x8183
_INTERNET = 1
_POINTER_TO_QUESTION = 0xC00C
_SERVER_PREFIXES = {A: bytes((198, 19)), AAAA: bytes.fromhex("20010db80002")}


def addresses(rng: Random, record_type: int, count: int) -> list[bytes]:
    """Data for A or AAAA records, inside the servers' range."""
    prefix = _SERVER_PREFIXES[record_type]
    size = 4 if record_type == A else 16
    return [prefix + rng.randbytes(size - len(prefix)) for _ in range(count)]


def lookup(
    session: UdpSession, rng: Random, name: str, record_type: int, answers: Sequence[bytes]
) -> None:
    """A query and its reply. No answers means that the name does not exist."""
    ident, ttl = rng.getrandbits(16), rng.choice((60, 300, 3600))
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    question = labels + struct.pack("!xHH", record_type, _INTERNET)
    records = b"".join(
        struct.pack("!HHHIH", _POINTER_TO_QUESTION, record_type, _INTERNET, ttl, len(data)) + data
        for data in answers
    )
    status = _ANSWER if answers else _NO_SUCH_NAME
    session.send(TO_SERVER, struct.pack("!4H4x", ident, _QUERY, 1, 0) + question)
    header = struct.pack("!4H4x", ident, status, 1, len(answers))
    session.send(TO_CLIENT, header + question + records)
