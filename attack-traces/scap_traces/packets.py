"""Stateless builders of Ethernet frames with right checksums.

Addresses are packed: 4 bytes select IPv4 and 16 select IPv6.
"""

import ipaddress
import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

TCP, UDP = 6, 17
FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
MTU = 1500
ETHERNET_HEADER_SIZE, MIN_FRAME = 14, 60

_TTL = 64
_DONT_FRAGMENT, _MORE_FRAGMENTS = 0x4000, 0x2000
_IPV6_FRAGMENT = 44
_IPV4_HEADER = struct.Struct("!BBHHHBBH4s4s")
_IPV6_HEADER = struct.Struct("!IHBB16s16s")
_TCP_HEADER = struct.Struct("!HHIIBBHHH")
_UDP_HEADER = struct.Struct("!HHHH")


class Endpoint(NamedTuple):
    """One end of a flow."""

    address: bytes
    port: int

    @classmethod
    def parse(cls, ip: str, port: int) -> "Endpoint":
        return cls(ipaddress.ip_address(ip).packed, port)

    @property
    def ip(self) -> str:
        return str(ipaddress.ip_address(self.address))

    @property
    def ip_header_size(self) -> int:
        return 20 if len(self.address) == 4 else 40


def checksum(data: bytes) -> int:
    """The Internet checksum of data that is not all zero."""
    # 2**16 is 1 modulo 0xFFFF, so one big division sums every 16-bit word at C speed.
    total = int.from_bytes(data) % 0xFFFF
    return -(total << 8 if len(data) % 2 else total) % 0xFFFF


def _transport_checksum(src: bytes, dst: bytes, proto: int, data: bytes) -> int:
    return checksum(src + dst + struct.pack("!HH", proto, len(data)) + data)


def tcp_segment(
    src: Endpoint,
    dst: Endpoint,
    seq: int,
    ack: int,
    flags: int,
    payload: bytes = b"",
    *,
    window: int = 65535,
    options: bytes = b"",
) -> bytes:
    """A TCP header and payload, for `ip_frame` or `fragment_frames`. Numbers wrap at 2**32."""
    if len(options) % 4 or len(options) > 40:
        raise ValueError("TCP options must be a multiple of 4 bytes, and at most 40")
    data_offset = (20 + len(options)) << 2
    header = _TCP_HEADER.pack(
        src.port, dst.port, seq & 0xFFFFFFFF, ack & 0xFFFFFFFF, data_offset, flags, window, 0, 0
    )
    segment = header + options + payload
    check = _transport_checksum(src.address, dst.address, TCP, segment)
    return segment[:16] + check.to_bytes(2) + segment[18:]


def udp_datagram(src: Endpoint, dst: Endpoint, payload: bytes) -> bytes:
    """A UDP header and payload, for `ip_frame` or `fragment_frames`."""
    datagram = _UDP_HEADER.pack(src.port, dst.port, 8 + len(payload), 0) + payload
    # Zero would mean "no checksum".
    check = _transport_checksum(src.address, dst.address, UDP, datagram) or 0xFFFF
    return datagram[:6] + check.to_bytes(2) + datagram[8:]


def ip_frame(src: bytes, dst: bytes, proto: int, data: bytes, ident: int = 0) -> bytes:
    """One unfragmented IP packet in an Ethernet frame."""
    if len(src) == 4:
        return _ipv4_frame(src, dst, proto, data, ident, _DONT_FRAGMENT)
    return _ipv6_frame(src, dst, proto, data)


def fragment_frames(
    src: bytes, dst: bytes, proto: int, data: bytes, cuts: Sequence[int], ident: int = 0
) -> list[bytes]:
    """The fragments of one IP packet, first to last, cut at these offsets into `data`."""
    frames = []
    for start, end in pairwise([0, *cuts, len(data)]):
        if start % 8 or start >= end:
            raise ValueError("fragment cuts must be rising multiples of 8 inside the packet")
        more = end < len(data)
        if len(src) == 4:
            field = start // 8 | (_MORE_FRAGMENTS if more else 0)
            frames.append(_ipv4_frame(src, dst, proto, data[start:end], ident, field))
        else:
            header = struct.pack("!BBHI", proto, 0, start | more, ident & 0xFFFFFFFF)
            frames.append(_ipv6_frame(src, dst, _IPV6_FRAGMENT, header + data[start:end]))
    return frames


def _ipv4_frame(src: bytes, dst: bytes, proto: int, data: bytes, ident: int, frag: int) -> bytes:
    header = _IPV4_HEADER.pack(
        0x45, 0, 20 + len(data), ident & 0xFFFF, frag, _TTL, proto, 0, src, dst
    )
    header = header[:10] + checksum(header).to_bytes(2) + header[12:]
    return ethernet_frame(src, dst, b"\x08\x00", header + data)


def _ipv6_frame(src: bytes, dst: bytes, next_header: int, data: bytes) -> bytes:
    header = _IPV6_HEADER.pack(6 << 28, len(data), next_header, _TTL, src, dst)
    return ethernet_frame(src, dst, b"\x86\xdd", header + data)


def ethernet_frame(src: bytes, dst: bytes, ethertype: bytes, packet: bytes) -> bytes:
    """A frame around an IP packet, with link addresses made from the IP addresses."""
    if len(src) != len(dst):
        raise ValueError("source and destination must be of one IP version")
    # Locally administered addresses, so that no real interface takes the frame for its own.
    frame = b"".join((b"\x02\x00", dst[-4:], b"\x02\x00", src[-4:], ethertype, packet))
    return frame.ljust(MIN_FRAME, b"\0")
