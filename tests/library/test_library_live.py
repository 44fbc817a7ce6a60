"""Live capture, in a sealed network namespace."""

from collections import Counter
from pathlib import Path

import pytest
from library_api import Error, Status, call, on, parameters
from library_traffic import SERVER_PORT, client_port, exchange, noise, tcp, udp

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import KIB, MIB, in_vxlan, interleave, tagged

NO_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
STALL = on("data", call("stall"))
URGENT_PORT = 22


def reply(capture, session):
    return capture.stream(dst_port=session.client.port)


def assert_only_the_senders_bytes(stream, sent):
    assert stream.end.bytes == len(sent)
    assert all(run == sent[offset : offset + len(run)] for offset, run in stream.runs)
    assert sum(len(run) for _, run in stream.runs) == stream.end.bytes_captured


@pytest.mark.parametrize("workers", [1, 3])
def test_the_wire_gives_the_streams_of_the_file(bed, dump, mode, workers):
    flows = [exchange(n, down=n * 997, ipv6=n % 3 == 0).frames for n in range(1, 41)]
    flows[0] = [tagged(frame, (0x88A8, 1), (0x8100, 2)) for frame in flows[0]]
    flows[9][4], flows[9][5] = flows[9][5], flows[9][4]
    del flows[10][5]
    datagram = udp(50)
    datagram.send(TO_SERVER, noise(4000), fragment_at=[1400, 2800], last_first=True)
    frames = interleave([*flows, datagram.frames])
    with dump.listen(bed, call("workers", workers)) as live:
        live.play(frames)
        capture = live.stop()
    assert capture.contents() == dump.read(frames).contents()
    assert not any(event.on_calling_thread for event in capture.events)
    assert all(len(event.cpus) == 1 for event in capture.events)
    assert workers > 1 or not any(event.concurrent for event in capture.events)


def test_packets_are_the_wires_with_their_tags(bed, dump):
    session = exchange(down=1000)
    frames = [tagged(frame, (0x8100, 5)) for frame in session.frames]
    with dump.listen(bed, need_pkts=True) as live:
        live.play(frames)
        capture = live.stop()
    (packet,) = (p for p in capture.server.chunks[0].packets if p.payload_len)
    assert packet.frame == frames[4]
    assert packet.frame[packet.payload_offset :] == session.stream(TO_CLIENT)


def test_a_tunnels_checksum_does_not_vouch_for_what_is_in_it(bed, dump):
    """With GRO the kernel checks the outer one, and says that the packet is valid."""
    session = udp()
    for word in (b"good ", b"corrupt "):
        session.send(TO_SERVER, word)
    good, corrupt = session.frames
    bed.run("ethtool", "-K", bed.sensor_interface, "gro", "on")
    with dump.listen(bed, parameters(checksums=1)) as live:
        live.play([in_vxlan(frame, 1) for frame in (good, corrupt.replace(b"rr", b"ss"))])
        stream = live.stop().client
    assert stream.data == b"good " and stream.end.error & Error.CHECKSUM


def test_timeouts_pass_on_a_silent_link(bed, dump):
    with dump.listen(bed, parameters(flush_timeout=50, inactivity_timeout=3600)) as live:
        live.play(exchange(close=False).frames)
        live.wait_for("data", 2)
        assert live.stats().connections_active == 1
        assert live.stop().server.end.status == Status.STOPPED
    with dump.listen(bed, parameters(inactivity_timeout=1)) as live:
        live.play(exchange(close=False).frames)
        live.wait_for("termination", 2)
        assert live.stop().server.end.status == Status.TIMEOUT


def test_new_connections_avoid_a_stalled_worker(bed, dump):
    later = [exchange(number, down=1000, port=80).frames for number in range(2, 202)]
    stall = on("data", call("stall"), port=SERVER_PORT, chunk=1)
    with dump.listen(bed, call("workers", 2), stall) as live:
        live.play(exchange(1, down=12 * MIB).frames)
        live.play(interleave(later))
        capture = live.stop()
    shares = Counter(stream.end.worker for stream in capture.select(src_port=80))
    assert shares[capture.stream(src_port=SERVER_PORT).end.worker] < 50
    assert 50 < capture.stats.connections_steered <= 200


def cut_download(dump, bed, calls, **settings):
    """The tail is sent only when the head has had its effect."""
    session = exchange(down=MIB, close=False)
    session.send(TO_SERVER, b"a late request")
    session.send(TO_CLIENT, noise(MIB))
    session.close()
    with dump.listen(bed, calls, **settings) as live:
        # The capture waits only so long for a creation callback to set a cutoff.
        live.play(session.frames[:3])
        live.wait_for("creation", 2)
        live.play(session.frames[3:40])
        live.wait_for("data")
        live.play(session.frames[40:60])
        live.play(session.frames[60:])
        capture = live.stop()
    expected = dump.read(session.frames, calls)
    assert capture.contents() == expected.contents()
    assert capture.server.end.status == Status.FIN
    assert capture.server.end.bytes == 2 * MIB
    return capture, expected


@pytest.mark.parametrize(
    "calls",
    [
        call("cutoff", 8000),
        call("cutoff_direction", 8000, TO_CLIENT),
        on("creation", call("stream_cutoff", 8000), port=SERVER_PORT),
        on("data", call("discard"), port=SERVER_PORT),
    ],
    ids=["default", "direction", "stream", "discard"],
)
def test_the_kernel_drops_a_tail_and_the_stream_still_counts_it(bed, dump, calls):
    capture, expected = cut_download(dump, bed, calls)
    assert capture.stats.pkts_kernel >= 2 * MIB // 1460 - 60
    if "discard" not in calls:
        for name in ("pkts_captured", "pkts_discarded", "bytes_captured", "bytes_discarded"):
            assert getattr(capture.server.end, name) == getattr(expected.server.end, name)


@pytest.mark.not_on_module("it uses no socket filter")
def test_without_bpf_rights_the_cutoff_is_the_same(bed, dump):
    if Path("/proc/sys/kernel/unprivileged_bpf_disabled").read_text().strip() == "0":
        pytest.skip("this kernel lets anyone load a socket filter")
    capture, _ = cut_download(dump, bed, call("cutoff", 8000), prefix=NO_BPF)
    assert capture.stats.pkts_kernel == 0


def test_a_reused_tuple_is_not_cut_in_the_kernel(bed, dump):
    old, new = exchange(down=200 * KIB), exchange(down=5000, isn=(77_000_000, 5))
    with dump.listen(bed, call("cutoff", 8000)) as live:
        live.play(old.frames[:40])
        live.play(old.frames[40:] + new.frames)
        first, second = live.stop().select(direction=TO_CLIENT)
    assert (first.data, first.end.bytes) == (old.stream(TO_CLIENT)[:8000], 200 * KIB)
    assert (second.data, second.end.bytes) == (new.stream(TO_CLIENT), 5000)


def overloaded(dump, bed, calls, *phases):
    """Plays each phase into a capture whose data callback is stuck until the end."""
    # On a slow machine a connection can be idle for a whole phase.
    patient = parameters(inactivity_timeout=3600)
    with dump.listen(bed, calls, patient, STALL, memory=16 * MIB) as live:
        for frames in phases:
            live.play(frames)
        live.release()
        capture = live.stop()
    assert capture.stats.pkts_lost == 0
    return capture


def elephants(size=4 * MIB):
    return [exchange(number, down=size) for number in range(1, 6)]


@pytest.mark.parametrize("by", ["class", "callback"])
def test_high_priority_and_handshakes_lose_nothing(bed, dump, by):
    bulk = elephants()
    urgent = [exchange(number, down=100 * KIB, port=URGENT_PORT) for number in range(6, 11)]
    mice = [exchange(number, down=3000) for number in range(11, 111)]
    calls = call("priority_class", 1, f"port {URGENT_PORT}")
    if by == "callback":
        ports = [URGENT_PORT, *(session.client.port for session in urgent)]
        raised = call("stream_priority", 1)
        calls = [word for port in ports for word in on("creation", raised, port=port)]
    # A stuck worker runs no creation callback, so the urgent connections open before the stall.
    opening = [frame for session in urgent for frame in session.frames[:3]]
    rest = [session.frames[3:] for session in urgent] + [session.frames for session in mice]
    phases = [interleave(session.frames for session in bulk), interleave(rest)]
    phases = [opening, *phases] if by == "callback" else [phases[0], opening + phases[1]]
    capture = overloaded(dump, bed, calls, *phases)
    for session in urgent:
        for way, side in enumerate(["src_port", "dst_port"]):
            stream = capture.stream(**{side: session.client.port})
            assert (stream.data, stream.end.pkts_dropped) == (session.stream(way), 0)
    for session in bulk + mice:
        stream = reply(capture, session)
        assert_only_the_senders_bytes(stream, session.stream(TO_CLIENT))
        assert stream.end.pkts_dropped and stream.end.error & Error.DROPPED
        assert stream.end.bytes_dropped > (stream.end.pkts_dropped - 1) * 80
    assert not any(stream.end.error & Error.NO_HANDSHAKE for stream in capture.streams)
    assert {stream.end.status for stream in capture.streams} == {Status.FIN}
    assert len(capture.streams) == 220


def test_each_priority_has_its_watermark(bed, dump):
    ports = [80, 81, 82]
    low, middle, high = (exchange(n, down=12 * MIB, port=port) for n, port in enumerate(ports, 1))
    calls = call("priority_class", 3, "port 81") + call("priority_class", 9, "port 82")
    phases = [low.frames, middle.frames[:5000], high.frames[:5000]]
    capture = overloaded(dump, bed, calls + parameters(base_threshold=40), *phases)
    kept = [capture.stream(src_port=port).end.bytes_captured for port in ports]
    assert sum(kept) <= 16 * MIB
    assert [size / sum(kept) for size in kept] == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


def test_a_priority_that_a_callback_sets_has_its_reserve_in_every_shard(bed, dump):
    urgent = exchange(17, port=URGENT_PORT).frames[:3]
    bulk = interleave(exchange(number, down=2 * MIB).frames for number in range(1, 17))
    calls = call("workers", 2) + parameters(base_threshold=40, inactivity_timeout=3600)
    calls += on("creation", call("stream_priority", 1), port=URGENT_PORT)
    with dump.listen(bed, calls, STALL, memory=32 * MIB) as live:
        live.play(urgent)
        live.wait_for("creation", 2)
        live.play(bulk)
        kept = live.stop().stats.bytes_captured
    # Chunks have 18 MiB, and with two priorities the lower gets 68.5% of that.
    assert 6 * MIB < kept < 13 * MIB


def test_the_overload_cutoff_keeps_the_heads(bed, dump):
    bulk, mice = elephants(), [exchange(number, down=50 * KIB) for number in range(6, 26)]
    phases = [interleave(session.frames for session in group) for group in (bulk, mice)]
    capture = overloaded(dump, bed, parameters(overload_cutoff=10 * KIB), *phases)
    for session in mice:
        stream = reply(capture, session)
        assert_only_the_senders_bytes(stream, session.stream(TO_CLIENT))
        assert 10 * KIB <= len(stream.data) < 10 * KIB + session.segment_size
    assert all(len(reply(capture, session).runs[0][1]) > MIB for session in bulk)


def test_nothing_is_dropped_below_the_base_threshold(bed, dump):
    bulk = elephants(MIB)
    frames = interleave(session.frames for session in bulk)
    capture = overloaded(dump, bed, parameters(overload_cutoff=KIB), frames)
    assert [reply(capture, s).data for s in bulk] == [s.stream(TO_CLIENT) for s in bulk]


def test_a_stream_resumes_after_a_loss_and_says_so(bed, dump, mode):
    session = tcp()
    session.send(TO_CLIENT, noise(16 * MIB))
    flood = len(session.frames)
    session.send(TO_CLIENT, noise(100 * KIB, 1))
    with dump.listen(bed, STALL, parameters(flush_timeout=50), memory=16 * MIB) as live:
        captured = live.play(session.frames[:flood]).bytes_captured
        live.release()
        live.wait_for("data", captured // 16384)
        live.play(session.frames[flood:])
        stream = live.stop().stream(dst_port=client_port(1))
    assert_only_the_senders_bytes(stream, session.stream(TO_CLIENT))
    assert stream.runs[-1] == (16 * MIB, noise(100 * KIB, 1))
    resumed = next(chunk for chunk in stream.chunks if chunk.data_offset == 16 * MIB)
    assert resumed.error == Error.DROPPED | Error.GAP
