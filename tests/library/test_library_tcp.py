"""TCP reassembly, one case at a time."""

import pytest
from library_api import Error, Mode, Status, on, parameters, stream_parameters
from library_traffic import (
    client_port,
    exchange,
    flipped,
    noise,
    offloaded,
    put,
    tcp,
    ticks,
    timed,
    udp,
)

from scap_traces.packets import ACK, FIN, RST, SYN
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import KIB, MIB

DATA = noise(400 * KIB)


def sent(*ranges, **settings):
    session = tcp(**settings)
    for start, end in ranges:
        put(session, DATA, start, end)
    return session


def test_reordering(dump, mode):
    stream = dump.read(sent((3000, 4000), (1000, 2000), (2000, 3000), (0, 1000)).frames).client
    assert (stream.data, stream.sizes, stream.end.error) == (DATA[:4000], [4000], 0)
    assert stream.end.bytes_captured == stream.end.bytes == 4000


def test_retransmitted_bytes_are_discarded(dump, mode):
    session = sent((0, 1000), (0, 1000), (500, 1500), (2000, 3000), (2000, 3000), (1500, 2000))
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error) == (DATA[:3000], 0)
    assert (stream.end.bytes_captured, stream.end.bytes_discarded) == (3000, 2500)
    assert stream.end.pkts_discarded == 2


def test_a_retransmitted_handshake_is_the_same_connection(dump, mode):
    session = exchange()
    syn, syn_ack, *rest = session.frames
    capture = dump.read([syn, syn, syn_ack, syn_ack, *rest[:2], syn, syn_ack, *rest[2:]])
    assert capture.client.data == session.stream(TO_SERVER)
    assert capture.server.data == session.stream(TO_CLIENT)


def test_a_keep_alive_byte_is_not_data(dump, mode):
    session = sent((0, 100))
    session.segment(TO_SERVER, ACK, b"\0", offset=99)
    put(session, DATA, 100, 200)
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error) == (DATA[:200], 0)


@pytest.mark.parametrize("isn", [2**32 - 1, 2**32 - 2, 2**32 - 1500, 2**31 - 1500, 0])
def test_sequence_numbers_wrap(dump, mode, isn):
    session = sent((2000, 3000), (1000, 2000), (0, 1000), (500, 4000), isn=(isn, isn))
    session.send(TO_CLIENT, DATA[:5000])
    session.close()
    capture = dump.read(session.frames)
    assert (capture.client.data, capture.server.data) == (DATA[:4000], DATA[:5000])
    assert (capture.client.end.error, capture.client.end.status) == (0, Status.FIN)


def test_a_stream_is_picked_up_at_its_first_packet(dump, mode):
    session = tcp(handshake=False)
    session.send(TO_SERVER, DATA[:20000])
    session.send(TO_CLIENT, DATA[:300])
    session.close()
    capture = dump.read(session.frames)
    assert (capture.client.data, capture.server.data) == (DATA[:20000], DATA[:300])
    assert [chunk.error for chunk in capture.client.chunks] == [Error.NO_HANDSHAKE] * 2
    assert capture.client.end.error == capture.server.end.error == Error.NO_HANDSHAKE
    assert capture.client.end.status == Status.FIN


@pytest.mark.parametrize("missing", [0, 1, 2], ids=["syn", "syn-ack", "ack"])
def test_a_handshake_may_miss_a_packet(dump, mode, missing):
    session = exchange()
    del session.frames[missing]
    capture = dump.read(session.frames)
    assert capture.stream(src_port=client_port(1)).data == session.stream(TO_SERVER)
    assert capture.stream(dst_port=client_port(1)).data == session.stream(TO_CLIENT)


@pytest.mark.parametrize("accepted", [True, False], ids=["accepted", "sent-again"])
def test_fast_open(dump, mode, accepted):
    session = tcp(handshake=False)
    session.segment(TO_SERVER, SYN, DATA[:200], offset=0)
    session.segment(TO_CLIENT, SYN | ACK, acked=200 if accepted else 0)
    put(session, DATA, 200 if accepted else 0, 500)
    session.send(TO_CLIENT, b"reply")
    capture = dump.read(session.frames)
    assert (capture.client.data, capture.server.data) == (DATA[:500], b"reply")
    assert capture.client.end.error == 0


def test_an_early_fin_waits_for_the_data_before_it(dump, mode):
    session = sent((0, 1000))
    session.segment(TO_SERVER, FIN | ACK, DATA[2000:2500], offset=2000)
    put(session, DATA, 1000, 2000)
    session.segment(TO_CLIENT, FIN | ACK, acked=2501)
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error, stream.end.status) == (DATA[:2500], 0, Status.FIN)


def test_a_hole_becomes_a_gap_at_the_end(dump, mode):
    stream = dump.read(sent((100, 1000), (2000, 3000), (3500, 30000)).frames).client
    assert stream.runs == [(100, DATA[100:1000]), (2000, DATA[2000:3000]), (3500, DATA[3500:30000])]
    assert [chunk.error for chunk in stream.chunks] == [Error.GAP] * 3 + [0]
    assert stream.end.error == Error.GAP


def test_missing_last_bytes_are_a_gap_too(dump, mode):
    session = sent((0, 1000))
    session.sent[TO_SERVER] = 2000
    session.close()
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error) == (DATA[:1000], Error.GAP)


@pytest.mark.parametrize(
    ("acknowledged", "waiting", "gives_up"),
    [
        (False, 60 * KIB, []),
        (False, 70 * KIB, [Mode.FAST]),
        (False, 300 * KIB, [Mode.FAST]),
        (True, 1000, [Mode.FAST]),
        (True, 250 * KIB, [Mode.FAST]),
        (True, 260 * KIB, [Mode.FAST, Mode.STRICT]),
    ],
)
def test_when_a_mode_gives_up_on_a_hole(dump, mode, acknowledged, waiting, gives_up):
    end = 2000 + waiting
    session = sent((0, 1000), (2000, end))
    session.segment(TO_CLIENT, acked=end if acknowledged else 1000)
    put(session, DATA, 1000, 2000)
    stream = dump.read(session.frames).client
    if mode in gives_up:
        assert stream.runs == [(0, DATA[:1000]), (2000, DATA[2000:end])]
        assert stream.end.bytes_discarded == 1000
    else:
        assert (stream.data, stream.end.error) == (DATA[:end], 0)


def test_only_fast_mode_gives_up_at_the_flush_timeout(dump, mode):
    session = sent((0, 1000), (2000, 3000))
    session.pause(3)
    put(session, DATA, 1000, 2000)
    capture = dump.read_timed(timed(session) + ticks(4), parameters(flush_timeout=500))
    gapped = [(0, DATA[:1000]), (2000, DATA[2000:3000])]
    expected = gapped if mode == Mode.FAST else [(0, DATA[:3000])]
    assert capture.stream(src_port=client_port(1)).runs == expected


@pytest.mark.parametrize("scope", ["capture", "stream"])
def test_the_mode_is_a_parameter(dump, mode, scope):
    other = Mode.FAST if mode == Mode.STRICT else Mode.STRICT
    ranges = (0, 1000), (2000, 100_000), (1000, 2000)
    frames = sent(*ranges, number=1).frames + sent(*ranges, number=2).frames
    own = on("creation", stream_parameters(reassembly_mode=other), port=client_port(1))
    capture = dump.read(frames, own if scope == "stream" else parameters(reassembly_mode=other))
    gaps = [bool(s.end.error & Error.GAP) for s in capture.select(direction=TO_SERVER)]
    assert gaps == [other == Mode.FAST, (mode if scope == "stream" else other) == Mode.FAST]


def test_a_segment_far_out_of_place_is_discarded(dump, mode):
    session = sent((0, 1000))
    session.segment(TO_SERVER, ACK, b"far away", offset=2**30)
    put(session, DATA, 1000, 2000)
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error) == (DATA[:2000], Error.SEQUENCE)
    assert (stream.end.pkts_discarded, stream.end.bytes_discarded) == (1, 8)


def test_the_pieces_behind_a_hole_are_bounded(dump):
    dump.mode = Mode.STRICT
    stream = dump.read(sent(*((at, at + 1) for at in range(1, 10000, 2))).frames).client
    assert stream.runs == [(at, DATA[at : at + 1]) for at in range(1, 8192, 2)]
    assert stream.end.error == Error.GAP | Error.SEQUENCE


def test_the_bytes_behind_a_hole_are_bounded(dump):
    dump.mode = Mode.STRICT
    session, data = tcp(), noise(5 * MIB)
    put(session, data, 1000, 5 * MIB)
    put(session, data, 0, 1000)
    stream = dump.read(session.frames).client
    assert data.startswith(stream.data) and 3 * MIB < len(stream.data) <= 4 * MIB + 2000
    assert stream.end.error & Error.SEQUENCE


def test_a_hole_becomes_a_gap_when_memory_runs_out(dump):
    dump.mode = Mode.STRICT
    session, data = tcp(), noise(3 * MIB)
    put(session, data, 1000, 3 * MIB)
    put(session, data, 0, 1000)
    assert dump.read(session.frames, memory=4 * MIB).client.runs == [(1000, data[1000:])]


@pytest.mark.parametrize(
    ("ahead", "closes"), [(0, list(Mode)), (1, [Mode.FAST]), (60000, [Mode.FAST]), (70000, [])]
)
def test_which_rst_closes(dump, mode, ahead, closes):
    session = sent((0, 1000))
    session.segment(TO_SERVER, RST, offset=1000 + ahead)
    if mode not in closes:
        put(session, DATA, 1000, 2000)
    stream = dump.read(session.frames).client
    if mode in closes:
        assert (stream.data, stream.end.status) == (DATA[:1000], Status.RST)
    else:
        assert (stream.data, stream.end.status) == (DATA[:2000], Status.STOPPED)
        assert stream.end.error == Error.SEQUENCE


def test_the_payload_of_a_rst_is_not_data(dump, mode):
    session = sent((0, 1000))
    session.segment(TO_SERVER, RST | ACK, b"connection reset")
    assert dump.read(session.frames).client.data == DATA[:1000]


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("start", [1000, 2000], ids=["in-order", "early"])
def test_a_corrupt_segment_is_left_out(dump, mode, ipv6, start):
    session = sent((0, 1000), (start, start + 1000), (1000, 3000), ipv6=ipv6)
    session.frames[4] = flipped(session.frames[4])
    stream = dump.read(session.frames).client
    assert (stream.data, stream.end.error) == (DATA[:3000], Error.CHECKSUM)
    assert (stream.end.pkts_discarded, stream.end.bytes_discarded) == (1, 1000)
    stream = dump.read(session.frames, parameters(checksums=0)).client
    assert stream.data == flipped(DATA[:3000], start + 999)


def test_a_corrupt_segment_delivers_nothing_even_across_chunks(dump, mode):
    session = sent((0, 1000), (0, 1000))
    session.frames[3] = flipped(session.frames[3], 60)
    assert dump.read(session.frames, parameters(chunk_size=300)).client.data == DATA[:1000]


def test_a_corrupt_ip_header_is_left_out(dump, mode):
    session = tcp()
    session.segment(TO_SERVER, ACK, b"wrong")
    session.segment(TO_SERVER, ACK, b"right", offset=0)
    session.frames[3] = flipped(session.frames[3], 24)
    assert dump.read(session.frames).client.data == b"right"


@pytest.mark.parametrize("flags", [RST, FIN | ACK, SYN], ids=["rst", "fin", "syn"])
def test_a_corrupt_packet_ends_nothing(dump, mode, flags):
    session = sent((0, 1000))
    session.segment(TO_SERVER, flags)
    session.frames[-1] = flipped(session.frames[-1], 50)
    put(session, DATA, 1000, 2000)
    stream = dump.read(session.frames).client
    assert (stream.data, stream.sizes, stream.end.status) == (DATA[:2000], [2000], Status.STOPPED)


def test_only_fast_mode_accepts_a_checksum_left_to_the_card(dump, mode):
    session = sent((0, 2000))
    session.frames[-1] = offloaded(session.frames[-1])
    stream = dump.read(session.frames).client
    expected = (DATA[:2000], 0) if mode == Mode.FAST else (DATA[:1000], Error.CHECKSUM)
    assert (stream.data, stream.end.error) == expected


def test_udp_checksums_are_checked_unless_absent(dump, mode):
    session = udp()
    for word in (b"good ", b"corrupt ", b"unchecked"):
        session.send(TO_SERVER, word)
    good, corrupt, unchecked = session.frames
    frames = [good, flipped(corrupt, 42), unchecked[:40] + b"\0\0" + unchecked[42:]]
    stream = dump.read(frames).client
    assert b"".join(data for _, data in stream.runs) == b"good unchecked"
    assert stream.end.error & Error.CHECKSUM and stream.end.pkts_discarded == 1


def test_data_passes_a_piece_that_lay_far_ahead_in_a_one_way_stream(dump):
    session = sent()
    far = 2**24 + 200_000
    session.segment(TO_SERVER, ACK, b".", offset=far)
    for at in range(0, far + 300_000, 60_000):
        session.segment(TO_SERVER, ACK, b"." * 60_000, offset=at)
    session.segment(TO_SERVER, ACK | 0x40, b"." * 10)
    one_way = [frame for frame in session.frames if frame[26:30] == session.frames[0][26:30]]
    assert dump.read(one_way).client.runs == [(0, b"." * session.sent[TO_SERVER])]


def test_a_reset_behind_a_forged_segment_does_not_close(dump, mode):
    session = sent((0, 3))
    session.segment(TO_SERVER, ACK, b"x", offset=10**6, acked=0)
    session.segment(TO_SERVER, RST)
    assert dump.read(session.frames).client.end.status == Status.STOPPED
