"""Creation, termination, and the fields of a stream."""

import struct

import pytest
from library_api import CUTOFF_NONE, Error, Status, call, on, parameters, stream_parameters
from library_dump import PROBE, timestamp
from library_traffic import client_port, ends, exchange, noise, tcp, ticks, timed, udp

from scap_traces.packets import SYN, TCP, UDP, checksum, ip_frame
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import in_vxlan, interleave, tagged

BOTH_VERSIONS = pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])


def ended_at(capture, stream):
    """The time of the last tick that was delivered before this stream's end."""
    before = capture.events[: capture.events.index(stream.end)]
    return (max(e.end for e in before if e.dst_port == 9) - timestamp(0)) / 1e6


def a_chunk_for_each_tick():
    return on("creation", stream_parameters(chunk_size=4), port=client_port(999))


@BOTH_VERSIONS
def test_every_field_of_a_connection(dump, mode, ipv6):
    session = exchange(up=300, down=2000, ipv6=ipv6)
    capture = dump.read(session.frames)
    for direction, (src, dst) in enumerate([ends(ipv6=ipv6), ends(ipv6=ipv6)[::-1]]):
        stream = capture.stream(direction=direction)
        own = [i for i, frame in enumerate(session.frames) if sender_port(frame) == src.port]
        assert stream.data == session.stream(direction)
        for event in stream.events:
            assert (event.src_addr, event.dst_addr) == (src.ip, dst.ip)
            packed = (bytes(4), bytes(4)) if ipv6 else (src.address, dst.address)
            assert (event.src_ip, event.dst_ip) == packed
            assert (event.src_port, event.dst_port, event.protocol) == (src.port, dst.port, TCP)
            assert (event.ip_version, event.vlan, event.tunnel_id) == (6 if ipv6 else 4, [0] * 3, 0)
            assert (event.cutoff, event.priority, event.chunk_size) == (CUTOFF_NONE, 0, 16384)
            assert (event.error, event.worker, event.packets) == (0, 0, [])
        end = stream.end
        assert (end.start, end.end) == (timestamp(own[0] / 1e4), timestamp(own[-1] / 1e4))
        assert end.pkts == end.pkts_captured == len(own)
        assert end.bytes == end.bytes_captured == len(stream.data)
        assert (stream.first.status, end.status) == (Status.ACTIVE, Status.FIN)
    assert (capture.stats.pkts, capture.stats.bytes) == (len(session.frames), 2300)
    assert capture.stats.datalink == 1


def sender_port(frame):
    return int.from_bytes(frame[34:36] if frame[12:14] == b"\x08\x00" else frame[54:56])


def test_opposite_appears_with_the_first_reply_and_shares_its_state(dump):
    capture = dump.read(exchange().frames)
    client, server = capture.client, capture.server
    assert client.first.opposite is None
    assert server.first.opposite.user_state == client.end.user_state
    assert client.end.opposite.user_state == server.end.user_state
    assert (client.end.opposite.bytes, server.end.opposite.bytes) == (5000, 100)
    assert client.end.opposite.points_back and client.end.opposite.data is None
    assert capture.events[-2:] == [client.end, server.end]


def test_a_direction_that_never_speaks_has_no_stream(dump):
    session = tcp(handshake=False)
    session.segment(TO_SERVER, SYN)
    (stream,) = dump.read(session.frames).streams
    assert (stream.end.opposite, stream.end.status, stream.chunks) == (None, Status.STOPPED, [])


def test_the_sender_of_the_syn_is_the_client_whatever_its_port(dump):
    capture = dump.read(exchange(port=65000).frames)
    assert (capture.client.end.dst_port, capture.server.end.src_port) == (65000, 65000)


@pytest.mark.parametrize("events", ["", "c", "d", "t", "dt"])
def test_any_callback_may_be_left_out(dump, events):
    session = exchange()
    capture = dump.attempt(dump.file(session.frames), events=events)
    assert sorted(event.event[0] for event in capture.events) == sorted(2 * events)
    assert (capture.errors, capture.stats.pkts) == ([], len(session.frames))
    assert all(e.user_state for e in capture.of_kind("termination") if "d" in events)


def test_how_a_connection_ends(dump, mode):
    closed, reset, idle = exchange(1), exchange(2, close=False), exchange(3, close=False)
    reset.reset(TO_CLIENT)
    refused, late = tcp(4, handshake=False), exchange(5, close=False)
    refused.refuse()
    frames = timed(closed, reset, idle, refused) + timed(late, start=70)
    capture = dump.read_timed(frames)
    statuses = [Status.FIN, Status.RST, Status.TIMEOUT, Status.RST, Status.STOPPED]
    for number, status in enumerate(statuses, 1):
        up = capture.stream(src_port=client_port(number))
        down = capture.stream(dst_port=client_port(number))
        assert (up.end.status, down.end.status) == (status, status)
        assert len(down.data) == (0 if number == 4 else 5000)


def test_a_closed_connection_lingers_for_its_last_packets(dump):
    session = exchange()
    session.pause(1)
    session.segment(TO_SERVER)
    capture = dump.read_timed(timed(session) + ticks(6), a_chunk_for_each_tick())
    stream = capture.stream(src_port=client_port(1))
    assert stream.end.end == timestamp(session.times[-1])
    assert 1.9 <= ended_at(capture, stream) <= 4.2


def test_a_half_closed_connection_stays_open(dump, mode):
    session = tcp()
    session.send(TO_SERVER, b"request")
    session.segment(TO_SERVER, 0x11)
    session.pause(20)
    session.send(TO_CLIENT, b"a slow reply")
    capture = dump.read_timed(timed(session))
    assert (capture.client.data, capture.server.data) == (b"request", b"a slow reply")


@pytest.mark.parametrize(
    ("calls", "first", "second"),
    [
        ([], 60, 60),
        (parameters(inactivity_timeout=5), 5, 5),
        (on("creation", stream_parameters(inactivity_timeout=3), port=client_port(1)), 3, 60),
        (
            parameters(inactivity_timeout=5)
            + on("creation", stream_parameters(inactivity_timeout=30), port=client_port(1)),
            30,
            5,
        ),
    ],
    ids=["default", "capture", "shorter", "longer"],
)
def test_inactivity_timeout(dump, calls, first, second):
    frames = timed(exchange(1, close=False), exchange(2, close=False)) + ticks(70, 0.5)
    capture = dump.read_timed(frames, calls, a_chunk_for_each_tick())
    for number, timeout in ((1, first), (2, second)):
        for side in ("src_port", "dst_port"):
            stream = capture.stream(**{side: client_port(number)})
            assert stream.end.status == Status.TIMEOUT
            assert timeout - 0.5 <= ended_at(capture, stream) <= timeout + 2


def test_either_direction_keeps_a_connection_alive(dump):
    session = tcp()
    for _ in range(10):
        session.pause(4)
        session.send(TO_CLIENT, b"x")
    session.send(TO_SERVER, b"still here")
    capture = dump.read_timed(timed(session), parameters(inactivity_timeout=5))
    assert (capture.client.data, capture.server.data) == (b"still here", b"x" * 10)


def test_a_packet_after_the_timeout_starts_a_new_stream(dump):
    session = udp()
    session.send(TO_SERVER, b"before")
    session.pause(100)
    session.send(TO_SERVER, b"after")
    streams = dump.read_timed(timed(session)).streams
    expected = [(b"before", Status.TIMEOUT), (b"after", Status.STOPPED)]
    assert [(stream.data, stream.end.status) for stream in streams] == expected


@pytest.mark.parametrize("close", [False, True], ids=["open", "closed"])
def test_tuple_reuse(dump, mode, close):
    old, new = exchange(close=close), exchange(up=7, down=9, isn=(77_000_000, 5))
    capture = dump.read(old.frames + new.frames)
    for direction in (TO_SERVER, TO_CLIENT):
        first, second = capture.select(direction=direction)
        assert (first.data, second.data) == (old.stream(direction), new.stream(direction))
        assert first.end.status in ([Status.FIN, Status.REUSED] if close else [Status.REUSED])
        assert (second.end.status, second.end.error) == (Status.FIN, 0)


@BOTH_VERSIONS
def test_udp_payloads_are_concatenated(dump, ipv6):
    session = udp(ipv6=ipv6)
    for index in range(40):
        session.send(TO_CLIENT if index % 4 == 3 else TO_SERVER, noise(index * 35, index))
    capture = dump.read(session.frames)
    assert capture.client.data == session.stream(TO_SERVER)
    assert capture.server.data == session.stream(TO_CLIENT)
    assert capture.client.sizes[0] == 16384
    end = capture.client.end
    assert (end.protocol, end.pkts, end.error) == (UDP, 30, 0)


@BOTH_VERSIONS
def test_another_protocol_gives_a_chunk_for_each_packet(dump, ipv6):
    src, dst = (end.address for end in ends(ipv6=ipv6))
    payloads = [noise(size, size) for size in (50, 1, 700)]
    frames = [ip_frame(src, dst, 253, payload) for payload in payloads]
    capture = dump.read([*frames, ip_frame(dst, src, 253, b"reply")])
    assert [chunk.data for chunk in capture.client.chunks] == payloads
    assert capture.server.data == b"reply"
    end = capture.client.end
    assert (end.protocol, end.src_port, end.dst_port) == (253, 0, 0)


def test_each_ping_is_a_chunk(dump):
    src, dst = (end.address for end in ends())
    frames = []
    for number in range(3):
        message = struct.pack("!BBHHH", 8, 0, 0, 1, number) + b"ping %d" % number
        message = message[:2] + checksum(message).to_bytes(2) + message[4:]
        frames.append(ip_frame(src, dst, 1, message))
    chunks = dump.read(frames).stream(protocol=1).chunks
    assert [chunk.data[-6:] for chunk in chunks] == [b"ping 0", b"ping 1", b"ping 2"]


def test_vlans_and_tunnels_keep_equal_tuples_apart(dump):
    wrappers = [
        lambda frame: frame,
        lambda frame: tagged(frame, (0x8100, 0xE005)),
        lambda frame: tagged(frame, (0x88A8, 1), (0x8100, 2), (0x8100, 3)),
        lambda frame: in_vxlan(frame, 70000),
    ]
    flows = [map(wrap, exchange(up=10 + n).frames) for n, wrap in enumerate(wrappers)]
    streams = dump.read(interleave(flows)).select(direction=TO_SERVER)
    assert [(s.end.vlan, s.end.tunnel_id, len(s.data)) for s in streams] == [
        ([0, 0, 0], 0, 10),
        ([5, 0, 0], 0, 11),
        ([3, 2, 1], 0, 12),
        ([0, 0, 0], 70000, 13),
    ]


def test_processing_time_adds_up_a_streams_earlier_callbacks(dump):
    slow = on("data", call("spin", 3000), port=client_port(1))
    capture = dump.read(exchange(up=4000).frames, parameters(chunk_size=1000), slow)
    times = [event.processing_time for event in capture.client.events]
    assert times[0] == 0 and times == sorted(times)
    # Only lower bounds hold on a busy machine; the slack is for the clock's rounding.
    assert all(time >= 2900 * done for done, time in enumerate(times[1:]))


def test_what_is_not_a_stream_is_ignored_and_counted(dump):
    session = exchange()
    data = session.frames[3]
    short_ip, short_tcp = data[:14] + b"\x44" + data[15:], data[:46] + b"\x10" + data[47:]
    capture = dump.read([PROBE, data[:20], short_ip, short_tcp, *session.frames])
    assert (capture.stats.pkts_ignored, capture.stats.pkts) == (4, len(session.frames) + 4)
    assert (capture.client.data, capture.client.end.error) == (session.stream(TO_SERVER), 0)


def test_a_filter_applies_to_each_packet(dump):
    wanted, other = exchange(1, port=80), exchange(2, port=81)
    frames = interleave([wanted.frames, other.frames])
    both = dump.read(frames, call("filter", "tcp port 80"))
    assert (len(both.streams), both.stats.pkts_ignored) == (2, len(other.frames))
    (one,) = dump.read(frames, call("filter", "dst port 80")).streams
    assert (one.data, one.end.opposite) == (wanted.stream(TO_SERVER), None)


def test_statistics_in_a_callback_are_consistent_and_only_grow(dump):
    frames = interleave(exchange(number, down=40000).frames for number in range(1, 20))
    capture = dump.read(frames, on("data", call("stats")))
    counts = [stats.pkts for stats in capture.of_kind("stats")]
    assert len(counts) == len(capture.of_kind("data"))
    assert counts == sorted(counts) and counts[-1] <= len(frames)
    (before,) = capture.of_kind("ready")
    assert (before.pkts, before.streams, before.datalink) == (0, 0, 1)


def test_a_full_table_evicts_the_idlest_connection(dump):
    sessions = [exchange(number, close=False) for number in range(1, 101)]
    frames = [pair for n, session in enumerate(sessions) for pair in timed(session, start=n / 4)]
    oldest = sessions[0]
    del oldest.frames[:], oldest.times[:]
    for _ in range(100):
        oldest.pause(0.25)
        oldest.send(TO_SERVER, b"busy")
    capture = dump.read_timed(frames + timed(oldest), parameters(max_connections=64))
    evicted = [s for s in capture.select(direction=TO_CLIENT) if s.end.status == Status.EVICTED]
    assert sorted(s.end.dst_port for s in evicted) == [client_port(n) for n in range(2, 38)]
    assert capture.stats.connections_evicted == 36
    assert all(len(stream.data) == 5000 for stream in evicted)
    assert not any(stream.end.error & Error.NO_HANDSHAKE for stream in capture.streams)


@pytest.mark.parametrize("filler", ["closed", "half-open"])
def test_established_connections_are_evicted_last(dump, filler):
    established = [exchange(number, close=False) for number in range(1, 21)]
    flood = [tcp(number, handshake=filler == "closed") for number in range(21, 400)]
    for session in flood:
        session.close() if filler == "closed" else session.segment(TO_SERVER, SYN)
    frames = [frame for session in established + flood for frame in session.frames]
    capture = dump.read(frames, parameters(max_connections=64))
    for session in established:
        assert capture.stream(src_port=session.client.port).end.status == Status.STOPPED
    if filler == "half-open":
        evicted = [s for s in capture.streams if s.end.status == Status.EVICTED]
        assert capture.stats.connections_evicted == len(evicted) == 399 - 64
