"""Conversations whose every byte tells where it belongs."""

import struct
from random import Random

from scap_traces.packets import ACK, Endpoint, checksum
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession

SERVER_PORT = 7000


def noise(size, seed=0):
    return Random(seed).randbytes(size)


def client_port(number):
    return 20000 + number


def ends(number=1, port=SERVER_PORT, ipv6=False, server=None):
    client = f"2001:db8:1::{number:x}" if ipv6 else f"198.18.{number >> 8}.{number & 255}"
    server = server or ("2001:db8:2::1" if ipv6 else "198.19.0.1")
    return Endpoint.parse(client, client_port(number)), Endpoint.parse(server, port)


def udp(*where, **settings):
    return UdpSession(*ends(*where, **settings))


def tcp(*where, handshake=True, isn=(1_000_000, 2_000_000), **settings):
    session = TcpSession(*ends(*where, **settings), isn=isn, timestamps=False)
    if handshake:
        session.handshake()
    return session


def exchange(number=1, up=100, down=5000, close=True, **settings):
    """A request and a response of these sizes."""
    session = tcp(number, **settings)
    for direction, size in ((TO_SERVER, up), (TO_CLIENT, down)):
        if size:
            session.send(direction, noise(size, 2 * number + direction))
    if close:
        session.close()
    return session


def put(session, data, start, end, size=1000, direction=TO_SERVER):
    """Sends a range of a stream in segments, which nobody acknowledges."""
    for offset in range(start, end, size):
        session.segment(direction, ACK, data[offset : min(offset + size, end)], offset=offset)


def timed(*sessions, start=0):
    return [
        (start + time, frame)
        for session in sessions
        for time, frame in zip(session.times, session.frames, strict=True)
    ]


def ticks(until, step=0.1):
    """Another flow's packets, to keep a file's clock moving."""
    session = udp(999, 9)
    for _ in range(round(until / step) + 1):
        session.send(TO_SERVER, b"tick")
    return [(index * step, frame) for index, frame in enumerate(session.frames)]


def flipped(frame, index=-1):
    changed = bytearray(frame)
    changed[index] ^= 0x55
    return bytes(changed)


def offloaded(frame):
    """An IPv4 TCP frame as its sender captures it: the pseudo-header's sum is all there is."""
    length = int.from_bytes(frame[16:18]) - 20
    partial = ~checksum(frame[26:34] + struct.pack("!HH", 6, length)) & 0xFFFF
    return frame[:50] + partial.to_bytes(2) + frame[52:]


def fragment(src, dst, proto, offset, data, more, ident=7):
    """One IP fragment of any place and content."""
    if len(src) == 4:
        fields = (0x45, 0, 20 + len(data), ident, offset // 8 | more << 13, 64, proto, 0)
        header = struct.pack("!BBHHHBBH", *fields) + src + dst
        header = b"\x08\x00" + header[:10] + checksum(header).to_bytes(2) + header[12:]
    else:
        header = b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, 8 + len(data), 44, 64) + src + dst
        header += struct.pack("!BBHI", proto, 0, offset | more, ident)
    return (b"\x02\x00" + dst[-4:] + b"\x02\x00" + src[-4:] + header + data).ljust(60, b"\0")
