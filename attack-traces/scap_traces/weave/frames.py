"""Decoding captured frames, and rewriting them so that they are safe to replay."""

import struct
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from ..packets import FIN, MTU, PSH, SYN, TCP, UDP, checksum, ethernet_frame

_ICMP, _ICMPV6 = 1, 58
_IPV4_TYPE, _IPV6_TYPE = b"\x08\x00", b"\x86\xdd"
_VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _DESTINATION_OPTIONS = 0, 43, 44, 60
_END_OF_OPTIONS, _NO_OPERATION, _SOURCE_ROUTES = 0, 1, (131, 137)
_TUNNEL_PROTOCOLS = (4, 41, 47)  # IP in IP, and GRE.
_TUNNEL_PORTS = (2152, 3544, 4789, 6081)  # GTP, Teredo, VXLAN and Geneve.
# Where a header has a checksum that covers the addresses. That of ICMP does not.
_CHECKSUM_AT = {TCP: 16, UDP: 6, _ICMPV6: 2}
_CWR = 0x80


class Unfit(StrEnum):
    """Why a packet is left out."""

    NOT_IP = "not IP"
    MALFORMED = "malformed"
    PROTOCOL = "not TCP, UDP or ICMP"
    TUNNEL = "tunnelled or source-routed"
    CUT_SHORT = "in flows with a packet cut short"
    TOO_LARGE = "in flows with a datagram over the MTU"


class Packet(NamedTuple):
    ip: bytes  # From the IP header on.
    proto: int
    start: int  # Of what follows the IP headers.
    fragment_id: bytes | None = None
    fragment_offset: int = 0
    flaw: Unfit | None = None  # It costs the packet's whole flow, which would otherwise have a gap.

    @property
    def addresses(self) -> tuple[bytes, bytes]:
        ip = self.ip
        return (ip[12:16], ip[16:20]) if ip[0] >> 4 == 4 else (ip[8:24], ip[24:40])

    @property
    def ports(self) -> tuple[int, int]:
        """Zeros if it has none."""
        if self.proto not in (TCP, UDP) or self.fragment_offset or len(self.ip) < self.start + 4:
            return 0, 0
        src, dst = struct.unpack_from("!HH", self.ip, self.start)
        return src, dst

    @property
    def tcp_flags(self) -> int:
        has_flags = self.proto == TCP and not self.fragment_offset
        return self.ip[self.start + 13] if has_flags and len(self.ip) > self.start + 13 else 0


def decode(frame: bytes) -> Packet | Unfit:
    """VLAN tags and whatever trails the IP packet are dropped."""
    at = 12
    while frame[at : at + 2] in _VLAN_TYPES:
        at += 4
    ethertype, ip = frame[at : at + 2], frame[at + 2 :]
    if ethertype not in (_IPV4_TYPE, _IPV6_TYPE):
        return Unfit.NOT_IP
    packet = _decode_ipv4(ip) if ethertype == _IPV4_TYPE else _decode_ipv6(ip)
    if isinstance(packet, Unfit):
        return packet
    if packet.proto in _TUNNEL_PROTOCOLS:
        return Unfit.TUNNEL
    if packet.proto not in (TCP, UDP, _ICMP, _ICMPV6):
        return Unfit.PROTOCOL
    if packet.proto == UDP and packet.ports[1] in _TUNNEL_PORTS:
        return packet._replace(flaw=Unfit.TUNNEL)
    if len(packet.ip) > MTU and not packet.flaw and not _can_resegment(packet):
        return packet._replace(flaw=Unfit.TOO_LARGE)
    return packet


def _decode_ipv4(ip: bytes) -> Packet | Unfit:
    if len(ip) < 20 or ip[0] >> 4 != 4:
        return Unfit.MALFORMED
    start, (length, fragment) = (ip[0] & 0x0F) * 4, struct.unpack_from("!H2xH", ip, 2)
    if not length and len(ip) > MTU:
        # A sender that leaves segmentation to its card may leave the length to it as well.
        length = len(ip)
    if not 20 <= start <= len(ip):
        return Unfit.MALFORMED
    flaw = Unfit.CUT_SHORT if len(ip) < length else None
    if length < start:
        length, flaw = len(ip), Unfit.MALFORMED
    if _has_source_route(ip[20:start]):
        flaw = Unfit.TUNNEL
    fragment_id = ip[4:6] if fragment & 0x3FFF else None
    return Packet(ip[:length], ip[9], start, fragment_id, (fragment & 0x1FFF) * 8, flaw)


def _has_source_route(options: bytes) -> bool:
    while options and options[0] not in (_END_OF_OPTIONS, *_SOURCE_ROUTES):
        size = 1 if options[0] == _NO_OPERATION else max(int.from_bytes(options[1:2]), 2)
        options = options[size:]
    return bool(options) and options[0] in _SOURCE_ROUTES


def _decode_ipv6(ip: bytes) -> Packet | Unfit:
    if len(ip) < 40 or ip[0] >> 4 != 6:
        return Unfit.MALFORMED
    length = 40 + int.from_bytes(ip[4:6])
    if length == 40 and len(ip) > MTU:
        length = len(ip)
    flaw = Unfit.CUT_SHORT if len(ip) < length else None
    ip, proto, start = ip[:length], ip[6], 40
    while proto in (_HOP_BY_HOP, _ROUTING, _FRAGMENT, _DESTINATION_OPTIONS):
        if len(ip) < start + 8:
            return Unfit.MALFORMED
        if proto == _FRAGMENT:
            offset = int.from_bytes(ip[start + 2 : start + 4]) & ~7
            return Packet(ip, ip[start], start + 8, ip[start + 4 : start + 8], offset, flaw)
        if proto == _ROUTING:
            flaw = Unfit.TUNNEL
        proto, start = ip[start], start + 8 + 8 * ip[start + 1]
    return Packet(ip, proto, start, flaw=flaw) if start <= len(ip) else Unfit.MALFORMED


def _can_resegment(packet: Packet) -> bool:
    is_whole_tcp = packet.proto == TCP and packet.fragment_id is None
    if not is_whole_tcp or packet.start > MTU // 2 or packet.tcp_flags & SYN:
        return False
    return packet.ip[packet.start + 12] >> 4 >= 5


def resegment(packet: Packet) -> Iterator[Packet]:
    """Undo the merging of TCP segments that a network card's offloads leave in a capture."""
    ip, start = packet.ip, packet.start
    if len(ip) <= MTU:
        yield packet
        return
    end = start + (ip[start + 12] >> 4) * 4
    # Each piece's checksum is off by as much as the whole one's, which is usually nothing.
    error = _tcp_sum(packet, ip[start:])
    (seq,) = struct.unpack_from("!I", ip, start + 4)
    for number, at in enumerate(range(end, len(ip), MTU - end)):
        piece = bytearray(ip[:end] + ip[at : at + MTU - end])
        struct.pack_into("!I", piece, start + 4, (seq + at - end) & 0xFFFFFFFF)
        if number:
            piece[start + 13] &= ~_CWR
        if at + MTU - end < len(ip):
            piece[start + 13] &= ~(FIN | PSH)
        _add(piece, start + 16, _tcp_sum(packet, bytes(piece[start:])) - error)
        if ip[0] >> 4 == 4:
            ident = (int.from_bytes(ip[4:6]) + number) & 0xFFFF
            struct.pack_into("!HH", piece, 2, len(piece), ident)
            _add(piece, 10, checksum(bytes(piece[:start])) - checksum(ip[:start]))
        else:
            struct.pack_into("!H", piece, 4, len(piece) - 40)
        yield packet._replace(ip=bytes(piece))


def _tcp_sum(packet: Packet, segment: bytes) -> int:
    """What the segment's checksum lacks of being right."""
    return checksum(b"".join((*packet.addresses, struct.pack("!II", TCP, len(segment)), segment)))


def readdress(packet: Packet, src: bytes, dst: bytes) -> bytes:
    """A frame between other hosts. Checksums are adjusted, so a wrong one stays wrong."""
    ip, is_ipv4 = bytearray(packet.ip), len(src) == 4
    where = slice(12, 20) if is_ipv4 else slice(8, 40)
    change = int.from_bytes(ip[where]) - int.from_bytes(src + dst)
    ip[where] = src + dst
    if is_ipv4:
        _add(ip, 10, change)
    if packet.proto in _CHECKSUM_AT:
        at = packet.start + _CHECKSUM_AT[packet.proto] - packet.fragment_offset
        if packet.start <= at <= len(ip) - 2:
            if packet.proto != UDP:
                _add(ip, at, change)
            elif any(ip[at : at + 2]):  # Zero means "no checksum".
                _add(ip, at, change, zero=0xFFFF)
    return ethernet_frame(src, dst, _IPV4_TYPE if is_ipv4 else _IPV6_TYPE, bytes(ip))


def _add(data: bytearray, at: int, change: int, zero: int = 0) -> None:
    """Add to a checksum in ones' complement, which has two ways to write `zero`."""
    data[at : at + 2] = ((int.from_bytes(data[at : at + 2]) + change) % 0xFFFF or zero).to_bytes(2)
