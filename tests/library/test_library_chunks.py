"""Chunk size, overlap, the flush timeout, kept chunks and packet delivery."""

import pytest
from library_api import Error, call, on, parameters, stream_parameters
from library_dump import timestamp
from library_traffic import SERVER_PORT, client_port, exchange, noise, put, tcp, ticks, timed, udp

from scap_traces.packets import ACK, FIN
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import KIB, MIB, interleave


def spans(stream):
    return [(chunk.data_offset, chunk.data_len, chunk.data_repeated) for chunk in stream.chunks]


@pytest.mark.parametrize(
    ("size", "total"),
    [(1, 300), (100, 5000), (1460, 5000), (4096, 8192), (None, 40000), (16 * MIB, 300 * KIB)],
)
def test_chunks_are_full_except_the_last(dump, mode, size, total):
    session = exchange(down=total)
    calls = parameters(chunk_size=size) if size else []
    stream = dump.read(session.frames, calls, memory=0).server
    size = size or 16384
    assert stream.data == session.stream(TO_CLIENT)
    assert stream.sizes == [min(size, total - start) for start in range(0, total, size)]
    assert {event.chunk_size for event in stream.events} == {size}


@pytest.mark.parametrize("overlap", [1, 100, 999])
def test_overlap_is_part_of_the_chunk_size(dump, overlap):
    session = exchange(down=3000)
    stream = dump.read(session.frames, parameters(chunk_size=1000, overlap_size=overlap)).server
    starts = range(0, 3000 - overlap, 1000 - overlap)
    assert spans(stream) == [(at, min(1000, 3000 - at), overlap if at else 0) for at in starts]
    assert stream.data == session.stream(TO_CLIENT)
    assert stream.end.bytes_captured == 3000


def test_overlap_alone_is_not_a_chunk(dump):
    calls = parameters(chunk_size=1000, overlap_size=100)
    assert dump.read(exchange(down=1900).frames, calls).server.sizes == [1000, 1000]


def test_overlap_does_not_cross_a_gap(dump, mode):
    session, data = tcp(), noise(3000)
    put(session, data, 0, 500)
    put(session, data, 2000, 3000)
    stream = dump.read(session.frames, parameters(overlap_size=100)).client
    assert spans(stream) == [(0, 500, 0), (2000, 1000, 0)]


def test_a_creation_callback_sets_one_streams_chunks_from_its_first_byte(dump):
    sessions = [exchange(1, up=2500, down=2500), udp(2), udp(3)]
    for session in sessions[1:]:
        session.send(TO_SERVER, noise(1400))
    own = stream_parameters(chunk_size=1000, overlap_size=10)
    calls = [on("creation", own, port=client_port(number)) for number in (1, 2)]
    capture = dump.read(interleave(session.frames for session in sessions), *calls)
    stream = capture.stream(src_port=client_port(1))
    assert spans(stream) == [(0, 1000, 0), (990, 1000, 10), (1980, 520, 10)]
    assert stream.end.chunk_size == 1000
    assert capture.stream(src_port=SERVER_PORT).sizes == [2500]
    assert capture.stream(src_port=client_port(2)).sizes == [1000, 410]
    assert capture.stream(src_port=client_port(3)).sizes == [1400]


@pytest.mark.parametrize("size", [300, 9000])
def test_a_data_callback_changes_later_chunks(dump, size):
    session = exchange(down=MIB)
    change = on("data", stream_parameters(chunk_size=size), port=SERVER_PORT, chunk=2)
    stream = dump.read(session.frames, parameters(chunk_size=2000), change).server
    assert stream.data == session.stream(TO_CLIENT)
    old = stream.sizes.index(size)
    assert old >= 2 and stream.sizes[:-1] == [2000] * old + [size] * (stream.end.chunks - old - 1)


def trickle(number):
    session = tcp(number)
    for pause in (0, 0.1, 3, 3, 0.1):
        session.pause(pause)
        session.send(TO_SERVER, noise(10, len(session.frames)))
    return session


@pytest.mark.parametrize(
    ("calls", "first", "second"),
    [
        ([], [50], [50]),
        (parameters(flush_timeout=1000), [20, 10, 20], [20, 10, 20]),
        (
            on("creation", stream_parameters(flush_timeout=1000), port=client_port(1)),
            [20, 10, 20],
            [50],
        ),
        (
            parameters(flush_timeout=1000)
            + on("creation", stream_parameters(flush_timeout=0), port=client_port(1)),
            [50],
            [20, 10, 20],
        ),
    ],
    ids=["default", "capture", "stream", "stream-without"],
)
def test_flush_timeout(dump, mode, calls, first, second):
    capture = dump.read_timed(timed(trickle(1), trickle(2)) + ticks(10), calls)
    assert capture.stream(src_port=client_port(1)).sizes == first
    assert capture.stream(src_port=client_port(2)).sizes == second


def test_steady_traffic_does_not_put_off_a_flush(dump):
    session = tcp()
    for _ in range(100):
        session.pause(0.1)
        session.send(TO_SERVER, b"x")
    stream = dump.read_timed(timed(session), parameters(flush_timeout=1000)).client
    assert stream.data == b"x" * 100
    assert all(9 <= size <= 12 for size in stream.sizes[:-1]) and stream.sizes[-1] <= 12


def test_overlap_follows_a_flush(dump):
    calls = parameters(flush_timeout=1000, overlap_size=25)
    capture = dump.read_timed(timed(trickle(1)) + ticks(10), calls)
    stream = capture.stream(src_port=client_port(1))
    assert spans(stream) == [(0, 20, 0), (0, 30, 20), (5, 45, 25)]


def test_a_fin_delivers_the_unfinished_chunk(dump, mode):
    session = tcp()
    session.segment(TO_SERVER, FIN | ACK, b"last words")
    session.send(TO_CLIENT, noise(40000))
    chunks = dump.read(session.frames).of_kind("data")
    assert [chunk.data_len for chunk in chunks] == [10, 16384, 16384, 7232]


def test_unfinished_chunks_make_room_and_a_file_loses_nothing(dump):
    sessions = [tcp(number) for number in range(1, 601)]
    for number, session in enumerate(sessions):
        put(session, noise(3000, number), 0, 3000)
    capture = dump.read(interleave(session.frames for session in sessions), memory=4 * MIB)
    streams = capture.select(direction=TO_SERVER)
    assert [stream.data for stream in streams] == [s.stream(TO_SERVER) for s in sessions]
    assert capture.of_kind("data")[0].src_port == client_port(1)
    assert len(capture.of_kind("data")) > len(sessions)


def test_a_kept_chunk_starts_the_next(dump):
    session = exchange(down=4500)
    keep = [on("data", call("keep"), port=SERVER_PORT, chunk=chunk) for chunk in (1, 2, 4)]
    stream = dump.read(session.frames, parameters(chunk_size=1000), *keep).server
    assert spans(stream) == [
        (0, 1000, 0),
        (0, 2000, 1000),
        (0, 3000, 2000),
        (3000, 1000, 0),
        (3000, 1500, 1000),
    ]
    assert stream.data == session.stream(TO_CLIENT)


@pytest.mark.parametrize("overlap", [0, 100])
@pytest.mark.parametrize("workers", [1, 2])
def test_keeping_every_chunk_ends_with_the_whole_stream(dump, overlap, workers):
    session = exchange(down=20000)
    calls = parameters(chunk_size=1000, overlap_size=overlap) + call("workers", workers)
    stream = dump.read(session.frames, calls, on("data", call("keep"))).server
    assert stream.chunks[-1].data == session.stream(TO_CLIENT)


def test_a_gap_ends_what_was_kept(dump, mode):
    session, data = tcp(), noise(3000)
    put(session, data, 0, 500)
    put(session, data, 2000, 3000)
    stream = dump.read(session.frames, on("data", call("keep"))).client
    assert spans(stream) == [(0, 500, 0), (2000, 1000, 0)]


def test_kept_chunks_are_bounded_by_the_memory_size(dump):
    session = exchange(up=0, down=6 * MIB)
    calls = parameters(chunk_size=256 * KIB) + on("data", call("keep"))
    capture = dump.attempt(dump.file(session.frames), calls, memory=4 * MIB)
    assert {error.call for error in capture.errors} == {"keep"}
    assert capture.server.data == session.stream(TO_CLIENT)
    assert max(chunk.data_repeated for chunk in capture.server.chunks) <= 4 * MIB


def packets(stream):
    return [packet for chunk in stream.chunks for packet in chunk.packets]


def payload(packet):
    return packet.frame[packet.payload_offset :][: packet.payload_len]


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("size", [700, 16384])
def test_packets_are_the_original_frames(dump, mode, ipv6, size):
    session = exchange(up=1, down=40000, ipv6=ipv6)
    capture = dump.read(session.frames, parameters(chunk_size=size), need_pkts=True)
    for direction, stream in enumerate([capture.client, capture.server]):
        assert stream.data == session.stream(direction)
        assert b"".join(map(payload, packets(stream))) == stream.data
        for packet in packets(stream):
            assert packet.frame == session.frames[(packet.ts - timestamp(0)) // 100]
            assert packet.len == len(packet.frame)


def test_packets_come_in_order_of_capture_with_their_duplicates(dump, mode):
    session, data = tcp(), noise(400)
    for start in (0, 200, 200, 100, 50, 300):
        put(session, data, start, start + 100)
    stream = dump.read(session.frames, need_pkts=True).client
    assert stream.data == data
    assert [p.frame for p in packets(stream) if p.payload_len] == session.frames[3:]


def test_a_fragmented_datagram_is_one_packet(dump):
    session, data = udp(), noise(3000)
    session.send(TO_SERVER, data, fragment_at=[1000, 2000], last_first=True)
    stream = dump.read(session.frames, need_pkts=True).client
    (packet,) = packets(stream)
    assert payload(packet) == data and packet.len == len(packet.frame) == 14 + 20 + 8 + 3000
    assert stream.end.pkts == 3


def test_a_truncated_packet_gives_what_was_captured(dump, mode):
    session, data = tcp(), noise(3000)
    put(session, data, 0, 3000)
    device = dump.file(session.frames[:4])
    with open(device.removeprefix("file:"), "ab") as file:
        for frame, kept in zip(session.frames[4:], (454, 1054), strict=True):
            fields = (timestamp(1) // 10**6, 0, kept, len(frame))
            file.write(b"".join(field.to_bytes(4, "little") for field in fields) + frame[:kept])
    stream = dump.run(device, need_pkts=True).client
    assert stream.runs == [(0, data[:1400]), (2000, data[2000:])]
    assert stream.end.error == Error.TRUNCATED | Error.GAP
    cut = [p for p in packets(stream) if p.payload_len][1]
    assert (len(cut.frame), cut.len, cut.payload_len) == (454, 1054, 400)
