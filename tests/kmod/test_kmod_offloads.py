"""A real TCP transfer, whose buffers are large, in pieces and without finished checksums."""

import struct
import subprocess

import pytest
from kmod_links import ip, offload, view
from kmod_sensors import IN_ORDER
from library_api import call, parameters
from library_traffic import SERVER_PORT, noise

from scap_eval.rig.process import require_tool, wait_until
from support.accounts import PATIENCE
from support.guest.bed import GuestBed
from support.traffic import KIB, MIB

SENT = noise(768 * KIB)
FULL_FRAME, TCP_AT = 1514, 34
FAR_BYTE = 1000


@pytest.fixture(params=["tso", "gro"])
def ends(request, guest, guest_bed):
    """A sender and a receiver. With tso, large buffers cross whole; else GRO builds new ones."""
    series = [int(number) for number in guest.run("uname", "-r").split(".")[:2]]
    if request.param == "gro" and series < [5, 13]:
        pytest.skip("before Linux 5.13, a veth merges packets only under XDP")
    with GuestBed(guest) as other:
        pair = [view(bed, sensor_interface="wire0") for bed in (guest_bed, other)]
        ip(guest_bed, f"link add wire0 type veth peer name wire0 netns {other.namespace}")
        for host, end in enumerate(pair, 1):
            offload(end, "wire0", tx=True, sg=True, gso=True, gro=True, tso=request.param == "tso")
            ip(end, f"address add 198.18.0.{host}/24 dev wire0", "link set wire0 up")
        yield pair


def transfer(sender, receiver, directory):
    source, sink = directory / "sent", directory / "received"
    source.write_bytes(SENT)
    busybox = require_tool("busybox")
    listen = [busybox, "nc", "-l", "-p", str(SERVER_PORT), "-e", busybox, "dd", f"of={sink}"]
    listen += ["bs=64k", "status=none"]
    with subprocess.Popen(receiver.wrap(listen)) as server:
        try:
            port = f":{SERVER_PORT:04X} "
            sockets = ("cat", "/proc/net/tcp", "/proc/net/tcp6")
            wait_until(lambda: port in receiver.run(*sockets), PATIENCE, "the server")
            send = [busybox, "dd", f"if={source}", "bs=64k", "status=none"]
            sender.run("busybox", "nc", "198.18.0.2", str(SERVER_PORT), "-e", *send)
            assert server.wait(PATIENCE) == 0
        finally:
            server.kill()
    assert sink.read_bytes() == SENT


def uploaded(frames):
    """The client's stream, from Ethernet frames with plain IPv4 headers."""
    stream, first = bytearray(len(SENT)), None
    for frame in frames:
        port, seq, offset = struct.unpack_from("!2xHI4xB", frame, TCP_AT)
        if port == SERVER_PORT:
            first = seq + 1 if first is None else first
            payload, at = frame[TCP_AT + offset // 16 * 4 :], (seq - first) % 2**32
            stream[at : at + len(payload)] = payload
    return bytes(stream)


def test_both_ends_capture_the_bytes_that_were_sent(ends, sensors, tmp_path):
    verified = parameters(checksums=1)
    streams = [
        sensors.streams(verified, call("workers", 2), bed=end, memory=48 * MIB) for end in ends
    ]
    packets = [sensors.start("packets", "tcp", bed=end) for end in ends]
    picky = sensors.start("packets", f"tcp[{FAR_BYTE}] & 1 = 0", bed=ends[1])
    stock = sensors.packets(
        IN_ORDER, "+filter=tcp", bed=ends[1], backend="afpacket", memory=32 * MIB
    )
    transfer(*ends, tmp_path)
    for sensor in streams:
        sensor.wait_for("termination", 2)
        stream = sensor.stop().stream(dst_port=SERVER_PORT)
        assert (stream.data == SENT, stream.end.error) == (True, 0)
    for sensor in (*packets, picky, stock):
        sensor.client.wait_for_at_least(stream.end.pkts + stream.end.opposite.pkts)
    leaving, arriving = (sensor.stop() for sensor in packets)
    assert uploaded(leaving) == SENT and uploaded(arriving) == SENT
    assert max(map(len, arriving)) > FULL_FRAME
    assert sorted(arriving) == sorted(stock.stop())
    far = TCP_AT + FAR_BYTE
    even = [frame for frame in arriving if len(frame) > far and frame[far] % 2 == 0]
    assert even and sorted(picky.stop()) == sorted(even)
