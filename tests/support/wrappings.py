"""Every link header and tunnel that an engine opens, as functions of an Ethernet frame."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from scap_traces.packets import UDP, Endpoint, ip_frame, udp_datagram
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession

from .traffic import KIB, interleave, tagged

SURICATA, SNORT, SNORT3 = "suricata", "snort", "snort3"
BOTH = (SURICATA, SNORT)
FIRST_PORT = 20000
NEAR, FAR = Endpoint.parse("198.18.255.1", 50000), Endpoint.parse("198.18.255.2", 50001)
NEAR6, FAR6 = Endpoint.parse("2001:db8::ff:1", 0), Endpoint.parse("2001:db8::ff:2", 0)
BACKBONE = bytes.fromhex("020000000b01 020000000b02")
GRE, ESP = 47, 50

# What the engines must be told for the wrappings that need it.
SURICATA_SETTINGS = ["decoder.vxlan.ports=[8472,4789]", "decoder.geneve.ports=[6081,6082]"]
SNORT_SETTINGS = """\
portvar MOBILE [2152,3386]
portvar GTP_PORTS [$MOBILE,2200:2210]
config enable_gtp
config decode_esp: enable
"""
SNORT3_SETTINGS = """\
udp = { gtp_ports = '2152 3386 2205', vxlan_ports = '8472 4789', geneve_ports = '6081 6082' }
esp = { decode_esp = true }
"""


def plain(frame):
    return frame


def is_ipv6(frame):
    return frame[12:14] == b"\x86\xdd"


def packet_of(frame):
    """Without the padding of a short frame."""
    length = 40 + int.from_bytes(frame[18:20]) if is_ipv6(frame) else int.from_bytes(frame[16:18])
    return frame[14 : 14 + length]


def ppp(frame, compressed=False):
    return (b"" if compressed else b"\0") + (b"\x57" if is_ipv6(frame) else b"\x21") + frame[14:]


def tag(text):
    return lambda frame: frame[:12] + bytes.fromhex(text) + frame[12:]


def around(text):
    return lambda frame: BACKBONE + bytes.fromhex(text) + frame


def before_ip(text):
    return lambda frame: frame[:12] + bytes.fromhex(text) + frame[14:]


def nested(*wraps):
    def wrap(frame):
        for each in wraps:
            frame = each(frame)
        return frame

    return wrap


def pppoe(frame):
    return frame[:12] + struct.pack("!HHHH", 0x8864, 0x1100, 1, len(ppp(frame))) + ppp(frame)


def van_jacobson(frame):
    """The slot's number stands where the protocol does, and here both are 6."""
    return pppoe(frame)[:20] + b"\0\x2f" + frame[14:]


def over_ip(protocol, payload):
    return ip_frame(NEAR.address, FAR.address, protocol, payload)


def over_udp(port, payload, back=False):
    near, far = NEAR, FAR._replace(port=port)
    src, dst = (far, near) if back else (near, far)
    return ip_frame(src.address, dst.address, UDP, udp_datagram(src, dst, payload))


def ip_in_ip(frame):
    return over_ip(41 if is_ipv6(frame) else 4, packet_of(frame))


def ip_in_ipv6(frame):
    return ip_frame(NEAR6.address, FAR6.address, 41 if is_ipv6(frame) else 4, packet_of(frame))


def behind_shim6(frame):
    return ip_frame(
        frame[22:38], frame[38:54], 140, bytes([frame[20], 0, 0x80, *[0] * 5]) + frame[54:]
    )


def gre(key):
    return lambda frame: over_ip(GRE, struct.pack("!H2sI", 0x2000, frame[12:14], key) + frame[14:])


def routed_gre(frame):
    route = struct.pack("!HBB4s4x", 0x0800, 0, 4, FAR.address)
    return over_ip(GRE, struct.pack("!H2s4x", 0x4000, frame[12:14]) + route + frame[14:])


def pptp(call, compressed=False):
    def wrap(frame):
        payload = ppp(frame, compressed)
        return over_ip(GRE, struct.pack("!4H8x", 0x3081, 0x880B, len(payload), call) + payload)

    return wrap


def erspan(session, vlan=0, sequenced=True):
    start = struct.pack("!HH4x", 0x1000, 0x88BE) if sequenced else struct.pack("!HH", 0, 0x88BE)
    return lambda frame: over_ip(GRE, start + struct.pack("!HH4x", 0x1000 | vlan, session) + frame)


def erspan_3(flags):
    return in_gre(f"1000 22eb 00000000 2000 0001 00000000 0000 {flags:04x}" + "00" * 8)


def in_gre(text):
    return lambda frame: over_ip(GRE, bytes.fromhex(text) + frame)


def vxlan(port, vni=7):
    return lambda frame: over_udp(port, struct.pack("!II", 8 << 24, vni << 8) + frame)


def geneve(port, vni=7, back=False):
    return lambda frame: over_udp(port, struct.pack("!HHI", 0, 0x6558, vni << 8) + frame, back)


def teredo(back=False, origin=False, port=3544):
    return lambda frame: over_udp(port, bytes(8 * origin) + packet_of(frame), back)


def gtp(port, tunnel, extensions=0, back=False):
    def wrap(frame):
        rest = packet_of(frame)
        if extensions:
            rest = b"\0\0\0" + b"\x85\x01\x10\x09" * extensions + b"\0" + rest
        header = struct.pack("!BBHI", 0x34 if extensions else 0x30, 255, len(rest), tunnel)
        return over_udp(port, header + rest, back)

    return wrap


def gtp_version_0(frame):
    packet = packet_of(frame)
    return over_udp(3386, struct.pack("!BBH16x", 0x1E, 255, len(packet)) + packet)


def null_esp(frame):
    trailer = bytes([1, 2, 2, 41 if is_ipv6(frame) else 4]) + bytes(12)
    return over_ip(ESP, struct.pack("!II", 9, 1) + packet_of(frame) + trailer)


class Wrapping(NamedTuple):
    name: str
    engines: tuple[str, ...]
    up: Callable
    down: Callable | None = None  # if the server's frames look different
    ipv6: bool = False
    needs_setting: bool = False


VNTAG = tag("8926 80010002")
LINK_HEADERS = [
    Wrapping("vntag", (SURICATA,), VNTAG),
    Wrapping("vntag-one-way", (SURICATA,), plain, VNTAG),
    Wrapping("fabricpath", BOTH, around("8903 0060")),
    Wrapping("802.1ah", (SURICATA,), around("88a8 0005 88e7 00000064")),
    Wrapping("nsh", (SURICATA,), around("894f 0fc60103 000001ff" + "00" * 16)),
    Wrapping("nsh-ip-one-way", (SURICATA,), before_ip("894f 0fc20201 000001ff"), plain),
    Wrapping("cisco-metadata-one-way", (SNORT,), tag("8909 0101 0001 0007"), plain),
    Wrapping("qinq-9200", (SNORT,), tag("9200 0005")),
    Wrapping("mpls-label-each-way", BOTH, before_ip("8847 00064140"), before_ip("8847 00065140")),
    Wrapping("pseudowire", (SURICATA,), around("8847 00064140 00000000")),
    Wrapping("pppoe", BOTH, pppoe),
    Wrapping("van-jacobson-one-way", BOTH, pppoe, van_jacobson),
    Wrapping("shim6", (SURICATA,), behind_shim6, plain, ipv6=True),
]
TUNNELS = [
    Wrapping("ip-in-ip", BOTH, ip_in_ip, ip_in_ipv6),
    Wrapping("gre-key-each-way", BOTH, gre(1), gre(2), ipv6=True),
    Wrapping("gre-one-way", (SNORT,), gre(1), plain),
    Wrapping("gre-routed", BOTH, routed_gre),
    Wrapping("gre-bridged", BOTH, in_gre("0000 6558")),
    Wrapping("pptp", BOTH, pptp(1), pptp(2, compressed=True)),
    Wrapping("erspan-1", (SURICATA,), in_gre("0000 88be")),
    Wrapping("erspan-2-session-each-way", BOTH, erspan(1), erspan(2)),
    Wrapping("erspan-2-unsequenced", (SNORT,), erspan(1, sequenced=False)),
    Wrapping(
        "erspan-2-vlan-in-header-one-way",
        (SURICATA,),
        erspan(1, vlan=5),
        nested(lambda frame: tagged(frame, (0x8100, 5)), erspan(1)),
    ),
    Wrapping("erspan-3", (SNORT,), erspan_3(1)),
    Wrapping("erspan-3-unflagged-one-way", (SNORT,), erspan_3(1), erspan_3(0)),
    Wrapping("six-tunnels", (SURICATA,), nested(*[ip_in_ip] * 6)),
    Wrapping("vxlan-8472", (SURICATA,), vxlan(8472), needs_setting=True),
    Wrapping("geneve-vni-each-way", (SURICATA,), geneve(6081, 1), geneve(6081, 2)),
    Wrapping("geneve-6082", (SURICATA,), geneve(6082), geneve(6082, back=True), needs_setting=True),
    Wrapping("teredo", (SURICATA,), teredo(), teredo(back=True, origin=True), ipv6=True),
    Wrapping("teredo-mirrored", (SURICATA,), nested(teredo(), vxlan(4789)), ipv6=True),
    Wrapping("gtp-u", (SNORT,), gtp(2152, 1), gtp(2152, 2, extensions=2), needs_setting=True),
    Wrapping("gtp-u-2205", (SNORT,), gtp(2205, 1), gtp(2205, 2, back=True), needs_setting=True),
    Wrapping("gtp-0", (SNORT,), gtp_version_0, needs_setting=True),
    Wrapping("null-esp", (SNORT,), null_esp, needs_setting=True),
]
WRAPPINGS = LINK_HEADERS + TUNNELS
CLOSED_TO_SNORT3 = {"802.1ah", "erspan-1", "nsh", "nsh-ip-one-way", "pseudowire", "shim6"}
CLOSED_TO_SNORT3 |= {"teredo", "teredo-mirrored", "vntag", "vntag-one-way"}
CLOSED_TO_SNORT3 |= {"erspan-2-vlan-in-header-one-way"}  # it takes no VLAN from that header
ONLY_AS_SNORT_READS = {"erspan-2-unsequenced", "erspan-3-unflagged-one-way"}

# The hardware that a tun device can pose as, and the header that it then wants before each frame.
FOR_NO_STACK = struct.pack("!HH", 0, 0x88B5)  # a protocol for experiments, which the host ignores
DEVICES = {
    "ppp": (512, lambda frame: frame[14:]),
    "cisco-hdlc": (513, lambda frame: b"\x0f\0" + frame[12:]),
    "gre": (778, lambda frame: frame[14:]),
}


def opened_by(engine):
    """Also gives the engine the settings that they need."""
    if engine.name == SURICATA:
        engine.arguments += [word for each in SURICATA_SETTINGS for word in ("--set", each)]
    elif engine.name == SNORT3:
        engine.configure(SNORT3_SETTINGS)
        return [wrapping for wrapping in WRAPPINGS if wrapping.name not in CLOSED_TO_SNORT3]
    else:
        engine.config.write_text(SNORT_SETTINGS + engine.config.read_text())
    return [wrapping for wrapping in WRAPPINGS if engine.name in wrapping.engines]


def open_session(number, wrapping):
    client, server = (
        ("2001:db8::1", "2001:db8::2") if wrapping.ipv6 else ("198.18.0.1", "198.19.0.1")
    )
    session = TcpSession(Endpoint.parse(client, FIRST_PORT + number), Endpoint.parse(server, 7000))
    session.segment_size = 1200  # which leaves room for the wrappings on a link of 1,500 bytes
    session.handshake()
    return session


def wrapped(session, wrapping):
    """The builder ends a MAC address as it ends the IP address."""
    client, down = session.client.address[-4:], wrapping.down or wrapping.up
    return [(wrapping.up if frame[8:12] == client else down)(frame) for frame in session.frames]


def conversation(number, wrapping, reply=40 * KIB):
    """Each request has a marker across two segments, and the second follows a long reply."""
    session = open_session(number, wrapping)
    session.send(TO_SERVER, b"a MARKER", split_at=[5])
    session.send(TO_CLIENT, b"." * reply)
    session.send(TO_SERVER, b"an ENCORE", split_at=[6])
    session.send(TO_CLIENT, b"." * 100)
    session.close()
    return wrapped(session, wrapping)


def conversations(wrappings, reply=40 * KIB):
    return interleave(conversation(n, wrapping, reply) for n, wrapping in enumerate(wrappings))


def downloads(wrappings, size=96 * KIB):
    """The frames up to well past 8 KiB of each reply, and the rest of the replies."""
    starts, rests = [], []
    for number, wrapping in enumerate(wrappings):
        session = open_session(number, wrapping)
        session.send(TO_SERVER, b"a MARKER", split_at=[5])
        session.send(TO_CLIENT, b"." * size)
        frames = wrapped(session, wrapping)
        starts += frames[:50]
        rests += frames[50:]
    return starts, rests
