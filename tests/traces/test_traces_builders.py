"""The builders that other tests use to craft traffic."""

import struct

import pytest

from scap_traces.packets import (
    ACK,
    FIN,
    PSH,
    SYN,
    UDP,
    Endpoint,
    checksum,
    fragment_frames,
)
from scap_traces.pcap import read_pcap, write_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession

CLIENT, SERVER = Endpoint.parse("198.18.0.1", 40000), Endpoint.parse("198.19.0.1", 80)


def seq_ack_flags(session):
    return [struct.unpack_from("!IIxB", frame, 38) for frame in session.frames]


def test_checksum_matches_the_example_of_rfc_1071():
    assert checksum(bytes.fromhex("0001f203f4f5f6f7")) == 0xFFFF - 0xDDF2
    assert checksum(b"\x01\x02\x03") == checksum(b"\x01\x02\x03\x00")


def test_a_connection_delays_acks_and_wraps_its_sequence_numbers():
    session = TcpSession(CLIENT, SERVER, isn=(2**32 - 1000, 500), timestamps=False)
    session.handshake()
    session.send(TO_SERVER, bytes(3000))
    session.close(TO_CLIENT)
    assert seq_ack_flags(session) == [
        (2**32 - 1000, 0, SYN),
        (500, 2**32 - 999, SYN | ACK),
        (2**32 - 999, 501, ACK),
        (2**32 - 999, 501, ACK),
        (461, 501, ACK),
        (501, 1921, ACK),
        (1921, 501, PSH | ACK),
        (501, 2001, FIN | ACK),
        (2001, 502, FIN | ACK),
        (502, 2002, ACK),
    ]


def test_single_segments_can_overlap_and_leave_gaps():
    session = TcpSession(CLIENT, SERVER, isn=(0, 0))
    session.segment(TO_SERVER, payload=b"abcd")
    session.segment(TO_SERVER, payload=b"XY", offset=1)
    session.segment(TO_SERVER, payload=b"z", offset=6)
    assert [seq for seq, _, _ in seq_ack_flags(session)] == [1, 2, 7]
    assert session.stream(TO_SERVER) == b"aXYd\0\0z"


def test_fragments_can_come_last_first():
    session = UdpSession(CLIENT, SERVER)
    session.send(TO_SERVER, bytes(100), fragment_at=[16, 50], last_first=True)
    assert [int.from_bytes(frame[20:22]) for frame in session.frames] == [7, 0x2000, 0x2003]
    assert session.completing_frame(TO_SERVER, 90, 5) == 2


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: fragment_frames(CLIENT.address, SERVER.address, UDP, bytes(64), [12]),
        lambda: fragment_frames(CLIENT.address, SERVER.address, UDP, bytes(64), [64]),
        lambda: TcpSession(CLIENT, SERVER).send(TO_SERVER, b"abc", split_at=[3]),
        lambda: TcpSession(CLIENT, SERVER).send(TO_SERVER, bytes(2000), fragment_at=[8]),
        lambda: TcpSession(CLIENT, SERVER, ack_lag=100),
        lambda: TcpSession(CLIENT, Endpoint.parse("2001:db8:2::1", 80)).handshake(),
    ],
)
def test_impossible_packets_are_refused(misuse):
    with pytest.raises(ValueError):
        misuse()


def test_frames_survive_a_pcap_file(tmp_path):
    session = TcpSession(CLIENT, SERVER)
    session.handshake()
    write_pcap(tmp_path / "x.pcap", session.frames)
    assert [frame for _, frame in read_pcap(tmp_path / "x.pcap")] == session.frames
