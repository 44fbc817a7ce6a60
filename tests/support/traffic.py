"""Small inert conversations."""

import json
import struct
from itertools import zip_longest

from scap_traces.packets import UDP, Endpoint, ip_frame, udp_datagram
from scap_traces.pcap import write_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession

KIB, MIB = 1 << 10, 1 << 20


def connect(number, port=7000, **settings):
    client = Endpoint.parse(f"198.18.{number >> 8}.{number & 255}", 20000 + number)
    session = TcpSession(client, Endpoint.parse("198.19.0.1", port), **settings)
    session.handshake()
    return session


def download(number, size, request=b"hello", port=7000, **settings):
    """The frames of a whole connection: a request, and a reply of this size."""
    session = connect(number, port, **settings)
    session.send(TO_SERVER, request)
    session.send(TO_CLIENT, b"." * size)
    session.close()
    return session.frames


def exchange(session, target=b"/", upload=0, header=b"", download=0):
    """An HTTP request and its response, with bodies of these sizes."""
    method = b"POST" if upload else b"GET"
    request = b"%s %s HTTP/1.1\r\nHost: a.example\r\nContent-Length: %d\r\n\r\n"
    session.send(TO_SERVER, request % (method, target, upload) + b"." * upload)
    response = b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n" % (header, download)
    session.send(TO_CLIENT, response + b"." * download)


def window_acks(size):
    """How many ACKs pass at most through a cut of this size, to move connect's window of 256K."""
    return size // (64 * KIB) + 1


def with_payload(frames):
    """Leaves out the bare ACKs, of which the kernel and user space do not pass quite the same."""
    return [frame for frame in frames if len(frame) > 100]


def interleave(flows):
    return [frame for row in zip_longest(*flows) for frame in row if frame]


def new_frames(sessions, act):
    """Lets each session act, and returns what they have sent in turns."""
    sent = []
    for session in sessions:
        begun = len(session.frames)
        act(session)
        sent.append(session.frames[begun:])
    return interleave(sent)


def tagged(frame, *tags):
    return frame[:12] + b"".join(struct.pack("!HH", *tag) for tag in tags) + frame[12:]


def in_vxlan(frame, vni):
    src, dst = Endpoint.parse("198.18.255.1", 50000), Endpoint.parse("198.18.255.2", 4789)
    datagram = udp_datagram(src, dst, struct.pack("!II", 8 << 24, vni << 8) + frame)
    return ip_frame(src.address, dst.address, UDP, datagram)


def saved(path, frames):
    write_pcap(path, frames)
    return path


def is_tapped(bed):
    """Whether a packet socket or the module has hooked the sensor's interface."""
    return bed.sensor_interface in bed.run("cat", "/proc/net/ptype")


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
