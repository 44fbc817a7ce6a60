"""Many flows of tiny packets, all open at once: what a capture pays for each packet and flow."""

from collections.abc import Iterator
from random import Random

from .floods import SERVER, nth_client
from .packets import ACK, PSH, SYN, TCP, UDP, Endpoint, ip_frame, tcp_segment, udp_datagram

FRAME_SIZE = 64
PROTOCOLS = ("udp", "tcp")

_DATAGRAM_PAYLOAD = b"." * (FRAME_SIZE - 42)
_SEGMENT_PAYLOAD = b"." * (FRAME_SIZE - 54)
_HANDSHAKE = (SYN, SYN | ACK, ACK)


def small_flows(protocol: str, flows: int, packets: int, seed: int = 1) -> Iterator[bytes]:
    """Each round has the next packet of every flow, in a new order. The two sides take turns."""
    rng, clients = Random(f"small flows {seed}"), [nth_client(n) for n in range(flows)]
    build = _segment if protocol == "tcp" else _datagram
    for turn in range(packets):
        rng.shuffle(clients)
        for client in clients:
            yield build(SERVER, client, turn) if turn % 2 else build(client, SERVER, turn)


def _datagram(src: Endpoint, dst: Endpoint, turn: int) -> bytes:
    return ip_frame(src.address, dst.address, UDP, udp_datagram(src, dst, _DATAGRAM_PAYLOAD), turn)


def _segment(src: Endpoint, dst: Endpoint, turn: int) -> bytes:
    if turn < len(_HANDSHAKE):
        segment = tcp_segment(src, dst, turn // 2, min(turn, 1), _HANDSHAKE[turn], b"")
    else:
        earlier, size = turn - len(_HANDSHAKE), len(_SEGMENT_PAYLOAD)
        seq, ack = 1 + earlier // 2 * size, 1 + (earlier + 1) // 2 * size
        segment = tcp_segment(src, dst, seq, ack, PSH | ACK, _SEGMENT_PAYLOAD)
    return ip_frame(src.address, dst.address, TCP, segment, turn)
