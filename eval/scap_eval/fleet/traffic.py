"""The demo's traffic: downloads whose clients use their ports again, and name lookups."""

import random
from collections.abc import Iterator
from itertools import chain, zip_longest

from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession

CLIENTS = 24
CONNECTIONS_PER_TUPLE = 5
LOOKUPS_PER_CONNECTION = 4
LEAST_BODY, MOST_BODY = 2_000, 800_000
WORDS = b"sensor packet window report network archive stream header table value ".split(b" ")
REQUEST = b"GET /%d HTTP/1.1\r\nHost: www.example.test\r\n\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n"

# Every body has their literal, and none matches their expression, which is tried at each letter.
COSTLY_RULES = "".join(
    f'alert tcp any 80 -> any any (msg:"costly"; content:"sensor"; '
    f'pcre:"/(?:[a-z]+ ){{{8 + number}}}[0-9]/"; sid:{9100000 + number};)\n'
    for number in range(30)
)


def is_from_client(frame: bytes) -> bool:
    """A link address ends with the last four bytes of its IP address, and a server's with 1."""
    return frame[11] != 1


def beacon(number: int) -> bytes:
    """A datagram that keeps a link from being silent."""
    session = UdpSession(Endpoint.parse("198.18.1.2", 9), Endpoint.parse("198.19.1.1", 9))
    session.send(TO_SERVER, b"beacon %d" % number)
    return session.frames[0]


def _client_frames(number: int, chance: random.Random) -> Iterator[bytes]:
    is_six = number % 4 == 0
    client = f"2001:db8:1::{number + 2:x}" if is_six else f"198.18.0.{number + 2}"
    server = "2001:db8:2::1" if is_six else "198.19.0.1"
    for turn in range(CONNECTIONS_PER_TUPLE):
        for lookup in range(LOOKUPS_PER_CONNECTION):
            port = 30000 + turn * LOOKUPS_PER_CONNECTION + lookup
            query = UdpSession(Endpoint.parse(client, port), Endpoint.parse(server, 5353))
            query.send(TO_SERVER, chance.randbytes(40))
            query.send(TO_CLIENT, chance.randbytes(90))
            yield from query.frames
        isn = (chance.getrandbits(31), chance.getrandbits(31))
        session = TcpSession(Endpoint.parse(client, 40000), Endpoint.parse(server, 80), isn=isn)
        body = b" ".join(chance.choices(WORDS, k=chance.randrange(LEAST_BODY, MOST_BODY) // 7))
        session.handshake()
        session.send(TO_SERVER, REQUEST % turn)
        session.send(TO_CLIENT, RESPONSE % len(body) + body)
        session.close()
        yield from session.frames


def conversations(seed: int) -> list[bytes]:
    chance = random.Random(seed)
    clients = [list(_client_frames(number, chance)) for number in range(CLIENTS)]
    return [frame for frame in chain.from_iterable(zip_longest(*clients)) if frame]
