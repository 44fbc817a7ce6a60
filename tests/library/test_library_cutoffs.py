"""Cutoffs, discards and priorities, as far as a file shows them."""

import pytest
from library_api import CUTOFF_NONE, MAX_PRIORITY, Status, call, on, parameters
from library_traffic import SERVER_PORT, client_port, exchange, noise, put, tcp, udp

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import MIB, interleave

SIDES = ("dst_port", "src_port")
WORKERS = pytest.mark.parametrize("workers", [1, 2])


def lengths(capture, sessions):
    """The bytes that each connection delivered each way, which must be its first."""
    found = []
    for session in sessions:
        up = capture.stream(src_port=session.client.port)
        down = capture.stream(dst_port=session.client.port)
        for direction, stream in enumerate([up, down]):
            assert session.stream(direction).startswith(stream.data)
            assert stream.end.bytes == session.sent[direction]
        found.append((len(up.data), len(down.data)))
    return found


@pytest.mark.parametrize("cutoff", [0, 1, 1460, 5000, 16384, 39999, 40000, 40001, CUTOFF_NONE])
def test_a_stream_gets_exactly_its_cutoff_and_is_counted_to_its_end(dump, mode, cutoff):
    session = exchange(down=40000)
    capture = dump.read(session.frames, call("cutoff", cutoff))
    kept = 40000 if cutoff == CUTOFF_NONE else min(cutoff, 40000)
    assert capture.server.data == session.stream(TO_CLIENT)[:kept]
    end = capture.server.end
    assert (end.cutoff, end.status, end.error) == (cutoff, Status.FIN, 0)
    assert (end.bytes_captured, end.bytes_discarded) == (kept, 40000 - kept)
    assert capture.stats.pkts == end.pkts + capture.client.end.pkts == len(session.frames)
    assert end.pkts_discarded >= 28 - -(-kept // 1460)
    assert capture.stats.pkts_kernel == 0


def test_reaching_the_cutoff_delivers_at_once_and_shows_in_the_status(dump):
    session = tcp()
    session.send(TO_SERVER, noise(3000))
    session.send(TO_CLIENT, noise(20000))
    capture = dump.read(session.frames, call("cutoff_direction", 2000, TO_SERVER))
    first, second, _ = capture.of_kind("data")
    assert (first.direction, first.data_len) == (TO_SERVER, 2000)
    assert (second.status, second.opposite.status) == (Status.ACTIVE, Status.CUTOFF)


def test_a_cutoff_is_a_place_in_the_stream_not_a_count_of_arrivals(dump, mode):
    session, data = tcp(), noise(9000)
    for start in (8000, 2000, 2000, 5000, 1000, 0):
        put(session, data, start, start + 1000)
    stream = dump.read(session.frames, call("cutoff", 2500)).client
    assert (stream.data, stream.end.bytes_captured, stream.end.error) == (data[:2500], 2500, 0)


def test_udp_has_cutoffs_too(dump):
    session = udp()
    for index in range(5):
        session.send(TO_SERVER, noise(400, index))
    stream = dump.read(session.frames, call("cutoff", 1000)).client
    assert stream.data == session.stream(TO_SERVER)[:1000]
    assert (stream.end.bytes_discarded, stream.end.pkts_discarded) == (1000, 2)


def test_the_first_class_goes_before_the_direction_and_that_before_the_default(dump):
    ports = [80, 443, 25, 22]
    sessions = [exchange(n, up=5000, port=port, ipv6=n == 2) for n, port in enumerate(ports, 1)]
    calls = [
        call("cutoff_class", 10, "port 80"),
        call("cutoff_class", 20, "port 80 or dst port 443"),
        call("cutoff_class", CUTOFF_NONE, "tcp port 25"),
        call("cutoff_direction", 300, TO_CLIENT),
        call("cutoff", 400),
    ]
    capture = dump.read(interleave(session.frames for session in sessions), *calls)
    assert lengths(capture, sessions) == [(10, 10), (20, 300), (5000, 5000), (400, 300)]
    assert capture.stream(dst_port=443).first.cutoff == 20


def test_a_class_looks_only_at_the_first_packet(dump):
    sessions = [exchange(up=5000)]
    calls = call("cutoff_class", 10, "greater 1000") + call("cutoff_class", 20, "tcp[13] == 2")
    assert lengths(dump.read(sessions[0].frames, calls), sessions) == [(20, 5000)]


@WORKERS
@pytest.mark.parametrize("cutoff", [0, 50, 3000, CUTOFF_NONE])
def test_a_creation_callback_sets_a_cutoff_from_the_first_byte(dump, workers, cutoff):
    sessions, datagram = [exchange(n, up=5000) for n in (1, 2)], udp(3)
    datagram.send(TO_SERVER, noise(1400))
    frames = interleave(session.frames for session in [*sessions, datagram])
    own = [on("creation", call("stream_cutoff", cutoff), port=client_port(n)) for n in (1, 3)]
    capture = dump.read(frames, call("cutoff", 1000), call("workers", workers), *own)
    kept = 5000 if cutoff == CUTOFF_NONE else cutoff
    assert lengths(capture, sessions) == [(kept, 1000), (1000, 1000)]
    assert capture.stream(src_port=client_port(1)).end.cutoff == cutoff
    assert capture.stream(src_port=client_port(3)).data == noise(1400)[:kept]


@WORKERS
@pytest.mark.parametrize(("cutoff", "kept"), [(0, 2000), (2000, 2000), (4321, 4321)])
def test_a_lower_cutoff_holds_from_the_next_callback(dump, workers, cutoff, kept):
    sessions = [exchange(down=100_000)]
    lower = on("data", call("stream_cutoff", cutoff), port=SERVER_PORT, chunk=2)
    calls = parameters(chunk_size=1000) + call("workers", workers) + lower
    assert lengths(dump.read(sessions[0].frames, calls), sessions) == [(100, kept)]


def test_a_cutoff_can_be_raised_before_it_is_reached(dump):
    sessions = [exchange(down=MIB)]
    higher = on("data", call("stream_cutoff", 900_000), port=SERVER_PORT, chunk=1)
    capture = dump.read(sessions[0].frames, call("cutoff", 800_000), higher)
    assert lengths(capture, sessions) == [(100, 900_000)]


@WORKERS
@pytest.mark.parametrize(("event", "chunk", "kept"), [("creation", 0, 0), ("data", 3, 3000)])
def test_a_discard_ends_the_data_but_not_the_counting(dump, workers, event, chunk, kept):
    sessions = [exchange(up=5000, down=100_000)]
    discard = on(event, call("discard"), port=SERVER_PORT, chunk=chunk)
    calls = parameters(chunk_size=1000) + call("workers", workers) + discard
    capture = dump.read(sessions[0].frames, calls)
    assert lengths(capture, sessions) == [(5000, kept)]
    assert capture.server.end.status == Status.FIN
    if event == "creation":
        assert capture.server.end.bytes_discarded == 100_000


@WORKERS
def test_calls_reach_the_opposite_stream(dump, workers):
    sessions = [exchange(up=5000)]
    calls = call("stream_cutoff", 77) + call("stream_priority", 3)
    at_reply = on("creation", calls, port=SERVER_PORT, opposite=True)
    capture = dump.read(sessions[0].frames, call("workers", workers), at_reply)
    assert lengths(capture, sessions) == [(77, 5000)]
    assert (capture.client.end.priority, capture.server.end.priority) == (3, 0)


def test_a_request_can_discard_its_response(dump):
    sessions = [exchange(up=1000, down=100_000)]
    discard = on("data", call("discard"), port=client_port(1), opposite=True)
    capture = dump.read(sessions[0].frames, parameters(chunk_size=1000), discard)
    assert lengths(capture, sessions) == [(1000, 0)]


def test_calls_at_termination_are_harmless(dump):
    sessions = [exchange()]
    calls = call("discard") + call("stream_cutoff", 1) + call("stream_priority", 1)
    late = on("termination", calls) + on("termination", calls, opposite=True)
    capture = dump.attempt(dump.file(sessions[0].frames), late)
    capture.check()
    assert lengths(capture, sessions) == [(100, 5000)]


def test_priorities_by_class_and_by_stream(dump):
    sessions = [exchange(number, port=port) for number, port in enumerate([22, 53, 80, 81], 1)]
    calls = [
        call("priority_class", MAX_PRIORITY, "port 22"),
        call("priority_class", 2, "port 22 or dst port 53"),
        on("creation", call("stream_priority", 7), port=80),
    ]
    capture = dump.read(interleave(session.frames for session in sessions), *calls)
    found = [
        tuple(capture.stream(**{side: s.server.port}).end.priority for side in SIDES)
        for s in sessions
    ]
    assert found == [(15, 15), (2, 0), (0, 7), (0, 0)]


@WORKERS
def test_a_file_is_never_dropped_from(dump, workers):
    sessions = [exchange(number, down=2 * MIB) for number in range(1, 5)]
    calls = [
        parameters(base_threshold=1, overload_cutoff=100),
        call("priority_class", 1, "port 22"),
        call("workers", workers),
        on("data", call("spin", 100_000), port=SERVER_PORT, chunk=1),
    ]
    capture = dump.read(interleave(s.frames for s in sessions), *calls, memory=4 * MIB)
    assert lengths(capture, sessions) == [(100, 2 * MIB)] * 4
