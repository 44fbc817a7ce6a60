"""Inert floods that press on a capture's tables and queues. Each yields so many frames."""

import ipaddress
from collections.abc import Callable, Iterator
from itertools import count, islice

from .packets import ACK, SYN, TCP, Endpoint, fragment_frames, ip_frame, tcp_segment

SERVER = Endpoint.parse("198.19.254.0", 7400)
CONNECTIONS = 50  # that share a flood of segments

_FIRST_CLIENT = int(ipaddress.IPv4Address("198.18.128.0"))
_HOSTS = 1 << 15
_FIRST_PORT = 1024


def nth_client(number: int) -> Endpoint:
    lap, host = divmod(number, _HOSTS)
    return Endpoint((_FIRST_CLIENT + host).to_bytes(4), _FIRST_PORT + lap)


def _frame(src: Endpoint, dst: Endpoint, seq: int, ack: int, flags: int, data: bytes) -> bytes:
    return ip_frame(src.address, dst.address, TCP, tcp_segment(src, dst, seq, ack, flags, data))


def _syns() -> Iterator[bytes]:
    for number in count():
        yield _frame(nth_client(number), SERVER, 0, 0, SYN, b"")


def _fragments(piece: int) -> Iterator[bytes]:
    for number in count():
        client = nth_client(number)
        segment = tcp_segment(client, SERVER, 1, 1, ACK, b"." * 60)
        yield fragment_frames(client.address, SERVER.address, TCP, segment, [40], number)[piece]


def _segments(offset_of: Callable[[int], int], data: bytes) -> Iterator[bytes]:
    clients = [nth_client(number) for number in range(CONNECTIONS)]
    for client in clients:
        yield _frame(client, SERVER, 0, 0, SYN, b"")
        yield _frame(SERVER, client, 0, 1, SYN | ACK, b"")
        yield _frame(client, SERVER, 1, 1, ACK, b"")
    for number in count():
        for client in clients:
            yield _frame(client, SERVER, 1 + offset_of(number), 1, ACK, data)


KINDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "syn": _syns,
    "first-fragments": lambda: _fragments(0),
    "orphan-fragments": lambda: _fragments(1),
    "tiny-segments": lambda: _segments(lambda number: number, b"."),
    "holes": lambda: _segments(lambda number: 2 * number + 1, b"."),
    "retransmissions": lambda: _segments(lambda number: 0, b"." * 100),
}


def flood(kind: str, frames: int) -> Iterator[bytes]:
    return islice(KINDS[kind](), frames)
