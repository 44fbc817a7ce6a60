"""Several shards in the process: each has its own flows, and their streams are those of one."""

import gzip
import os
import signal
import subprocess
import sys
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from library_api import Status, call, on, parameters, stream_parameters
from library_dump import PROBE, Dump
from library_events import Capture, identity
from library_traffic import (
    SERVER_PORT,
    client_port,
    ends,
    exchange,
    flipped,
    fragment,
    noise,
    ticks,
    timed,
    udp,
)

from scap_eval.bed import Bed
from scap_eval.rig.namespace import replay_socket
from scap_traces.packets import UDP, Endpoint, fragment_frames
from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support.accounts import PATIENCE
from support.odd_times import mishaps, saved_with_times, shifted
from support.paths import STAGE
from support.running import Running
from support.sending import keep_frames_for_xdp, pour_through
from support.traffic import KIB, MIB, in_vxlan, interleave

pytestmark = pytest.mark.not_on_module("it has shards of its own")

EIGHT = call("workers", 8)
NO_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
SCHEDULING = {"thread", "on_calling_thread", "cpus", "concurrent", "worker", "processing_time"}


def own_fields(event):
    left_out = {*SCHEDULING, "user_state", "opposite"}
    return {name: value for name, value in vars(event).items() if name not in left_out}


def events_by_stream(capture):
    return {(identity(s.end), s.end.start): [*map(own_fields, s.events)] for s in capture.streams}


def totals(capture):
    return {**vars(capture.stats), "connections_steered": None}


def in_fragmented_tunnel(frames, number, last_first):
    pieces = []
    for ident, outer in enumerate((in_vxlan(frame, 7) for frame in frames), 100 * number):
        parts = [outer]
        if len(outer) > 600:
            parts = fragment_frames(outer[26:30], outer[30:34], UDP, outer[34:], [512], ident)
        pieces += parts[::-1] if last_first else parts
    return pieces


def medley(tunnel_last_first):
    """Flows of every kind whose shard is not plain from each of their frames, and what has none."""
    flows = [exchange(n, down=n * 397, ipv6=n % 3 == 0).frames for n in range(1, 101)]
    flows += [[in_vxlan(frame, 5) for frame in exchange(n).frames] for n in range(101, 121)]
    flows += [
        in_fragmented_tunnel(exchange(n, down=1000).frames, n, tunnel_last_first)
        for n in range(121, 141)
    ]
    for number in range(141, 181):
        session = udp(number, ipv6=number % 4 < 2)
        for way in (TO_SERVER, TO_CLIENT):
            session.send(way, b"whole")
            session.send(way, noise(3000, number), fragment_at=[1400], last_first=number % 2)
        flows.append(session.frames)
    return interleave(flows)


def leftovers():
    """Frames that only the count of ignored packets sees."""
    hosts = bytes([198, 18, 9, 1]), bytes([198, 19, 0, 1])
    orphans = [fragment(*hosts, UDP, 8, b"." * 800, True, ident) for ident in range(5000)]
    return [PROBE, *orphans, flipped(orphans[0], 24)]


@pytest.mark.parametrize("workers", [2, 8, 20])
def test_shards_of_a_file_give_the_events_of_one(dump, workers):
    device = dump.file([*medley(tunnel_last_first=True), *leftovers()])
    calls = parameters(chunk_size=3000, overlap_size=10) + call("cutoff", 30_000)
    # Enough that no shard has to end a chunk early.
    settings = {"need_pkts": True, "memory": 1024 * MIB}
    one, many = (dump.run(device, calls, call("workers", n), **settings) for n in (1, workers))
    assert (len(one.streams), one.stats.pkts_ignored) == (360, len(leftovers()))
    assert events_by_stream(many) == events_by_stream(one)
    assert totals(many) == totals(one)
    assert len({event.worker for event in many.events}) > 0.8 * workers


def test_a_flow_of_a_file_has_the_same_worker_in_every_run(dump):
    device = dump.file(medley(tunnel_last_first=False))
    first, second = (
        {identity(stream.end): stream.end.worker for stream in dump.run(device, EIGHT).streams}
        for _ in range(2)
    )
    assert first == second
    assert max(Counter(first.values()).values()) < 2 * len(first) / 8


def test_a_shards_clock_follows_the_other_shards_packets(dump):
    frames = timed(*(exchange(n, close=False) for n in range(1, 41))) + ticks(3)
    capture = dump.read_timed(frames, EIGHT, parameters(inactivity_timeout=1))
    assert [s.end.status for s in capture.select(src_port=SERVER_PORT)] == [Status.TIMEOUT] * 40


def test_every_shard_knows_the_strays(dump):
    packets = shifted(mishaps()["everywhere"], -3600, 103)
    device = f"file:{saved_with_times(dump.directory / 'input.pcap', packets)}"
    assert events_by_stream(dump.run(device, EIGHT)) == events_by_stream(dump.run(device))


def test_a_stalled_worker_does_not_hold_up_another_shard_of_a_file(dump):
    # More than the memory comes first, so one reader would wait for ever.
    hog = exchange(1, down=20 * MIB)
    later = [exchange(number, down=1000, port=80).frames for number in range(2, 22)]
    calls = on("data", call("stall"), port=SERVER_PORT) + on("data", call("release"), port=80)
    capture = dump.read(hog.frames + interleave(later), call("workers", 2), calls, memory=16 * MIB)
    assert capture.stream(src_port=SERVER_PORT).data == hog.stream(TO_CLIENT)


def test_a_gzipped_file_has_one_reader_and_every_worker(dump):
    device = dump.file(medley(tunnel_last_first=True))
    expected = dump.run(device)
    path = Path(device.removeprefix("file:"))
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    capture = dump.run(device, EIGHT)
    assert capture.contents() == expected.contents()
    assert {event.worker for event in capture.events} == set(range(8))


def test_a_stop_in_a_callback_ends_every_shard(dump):
    frames = interleave(exchange(number, down=100 * KIB).frames for number in range(1, 41))
    capture = dump.read(frames, EIGHT, on("data", call("stop")))
    assert 0 < capture.stats.pkts < len(frames)


def check_that_a_stop_leaves_a_prefix(dump, workers):
    frames = interleave(exchange(number, down=100 * KIB).frames for number in range(1, 41))
    # One shard is held at the start until the others have stopped the capture.
    calls = on("creation", call("stall"), port=client_port(1))
    calls += on("data", call("stop") + call("release"), port=SERVER_PORT, chunk=3)
    stopped = dump.read(frames, call("workers", workers), calls)
    assert 0 < stopped.stats.pkts < len(frames)
    prefix = dump.read(frames[: stopped.stats.pkts])
    assert stopped.contents() == prefix.contents()
    assert totals(stopped) == totals(prefix)


@pytest.mark.parametrize("workers", [2, 8])
def test_a_stop_leaves_a_prefix_of_the_file(dump, workers):
    check_that_a_stop_leaves_a_prefix(dump, workers)


def test_a_stop_does_not_race_under_tsan(tmp_path):
    check_that_a_stop_leaves_a_prefix(Dump("threads", tmp_path), 4)


def filler(size):
    return [PROBE.ljust(32 * KIB, b"\0")] * (size // (32 * KIB))


def test_no_shard_runs_so_far_ahead_of_a_slow_one_that_a_stop_is_late(dump):
    frames = exchange(1, down=MIB).frames + filler(96 * MIB)
    slow = on("data", call("spin", 10_000), port=SERVER_PORT)
    stop = on("data", call("stop"), port=SERVER_PORT, chunk=40)
    assert dump.read(frames, call("workers", 2), slow, stop).stats.pkts < len(frames) - 900


def test_a_callback_can_wait_for_another_shard_however_far_that_must_read(dump):
    later = interleave(exchange(number, port=80).frames for number in range(2, 22))
    frames = exchange(1).frames + filler(96 * MIB) + later
    calls = on("creation", call("stall"), port=SERVER_PORT) + on("data", call("release"), port=80)
    assert dump.read(frames, call("workers", 2), calls).stats.pkts == len(frames)


@pytest.mark.parametrize(("workers", "granted"), [(3, 16 * MIB), (4, 12 * MIB), (32, 3 * MIB // 2)])
def test_a_stream_can_ask_for_the_largest_chunk_with_any_number_of_workers(dump, workers, granted):
    session = exchange(down=2 * MIB)
    largest = on("creation", stream_parameters(chunk_size=16 * MIB), port=SERVER_PORT)
    stream = dump.read(session.frames, call("workers", workers), largest, memory=0).server
    assert stream.data == session.stream(TO_CLIENT)
    assert (stream.end.chunk_size, stream.sizes[0]) == (granted, min(granted, 2 * MIB))


def test_a_chunk_that_is_too_large_for_the_whole_memory_is_still_refused(dump):
    largest = on("creation", stream_parameters(chunk_size=16 * MIB), port=SERVER_PORT)
    (error,) = dump.attempt(dump.file(exchange().frames), EIGHT, largest).errors
    assert "too large for the memory" in error.message


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("left", [0, 100_001])
def test_a_file_that_shrinks_meanwhile_is_an_error_and_no_crash(dump, workers, left):
    device = dump.file(interleave(exchange(n, down=200 * KIB).frames for n in range(1, 11)))
    command = dump.command(device, call("workers", workers), on("data", call("stall")))
    with Running(command, dump.directory, '"event":"data"') as running:
        os.truncate(device.removeprefix("file:"), left)
        running.send(signal.SIGUSR1)
        assert running.process.wait(PATIENCE) == 0
        capture = Capture(running.output().splitlines())
    capture.check()
    (error,) = capture.errors
    assert "shrank while it was read" in error.message


def test_a_bus_error_that_is_not_the_files_still_kills(tmp_path):
    dump = Dump("plain", tmp_path)
    command = dump.command(dump.file(exchange().frames), on("data", call("stall")))
    with Running(["prlimit", "--core=0", *command], tmp_path, '"event":"data"') as running:
        running.send(signal.SIGBUS)
        assert running.process.wait(PATIENCE) == -signal.SIGBUS


def test_the_handler_of_bus_errors_outlives_dlclose():
    script = (
        "import ctypes, _ctypes, sys; _ctypes.dlclose(ctypes.CDLL(sys.argv[1])._handle);"
        "sys.exit('libstreamcap' not in open('/proc/self/maps').read())"
    )
    subprocess.run([sys.executable, "-c", script, STAGE / "lib/libstreamcap.so"], check=True)


@pytest.fixture
def wide_bed(host_bed):
    queues = ["numtxqueues", "8", "numrxqueues", "8"]
    near, far = host_bed.replay_interface, host_bed.sensor_interface = "replay1", "sensor1"
    host_bed.run("ip", "link", "add", near, *queues, "type", "veth", "peer", "name", far, *queues)
    for end in (near, far):
        host_bed.run("ip", "link", "set", end, "mtu", "2000", "arp", "off", "up")
    keep_frames_for_xdp(host_bed)
    return host_bed


def play_from_every_cpu(live, frames):
    allowed, turns = os.sched_getaffinity(0), count()
    cpus = sorted(allowed)

    def send(frame):
        os.sched_setaffinity(0, {cpus[next(turns) // 3 % len(cpus)]})
        link.send(frame)

    try:
        with replay_socket(live.bed) as link:
            pour_through(send, frames, live.running.process.pid)
    finally:
        os.sched_setaffinity(0, allowed)
    live.wait_until_counted(frames)


def check_the_wire_against_the_file(dump, bed, shards, *calls, **settings):
    frames = medley(tunnel_last_first=True)
    with dump.listen(bed, *calls, **settings) as live:
        play_from_every_cpu(live, frames)
        assert len(live.readers()) == shards
        capture = live.stop()
    assert capture.contents() == dump.read(frames, *calls).contents()
    assert len({event.worker for event in capture.events}) >= 8


@pytest.mark.parametrize(
    ("workers", "mib", "shards"), [(8, 128, 8), (12, 128, 8), (8, 64, 4), (20, 512, 16)]
)
def test_each_shard_of_a_multi_queue_link_has_a_ring(dump, wide_bed, workers, mib, shards):
    calls = call("workers", workers)
    check_the_wire_against_the_file(dump, wide_bed, shards, calls, memory=mib * MIB)


def between_two_hosts(numbers, port=SERVER_PORT, client="198.18.0.1", payload=b"hello"):
    """A datagram on each of several connections."""
    _, server = ends(port=port)
    sessions = [UdpSession(Endpoint.parse(client, client_port(n)), server) for n in numbers]
    for session in sessions:
        session.send(TO_SERVER, payload)
    return [session.frames[0] for session in sessions]


@pytest.mark.parametrize(("workers", "connections"), [(4, 4), (4, 40), (8, 80), (12, 120)])
def test_the_connections_of_two_hosts_reach_every_worker(dump, host_bed, workers, connections):
    calls = call("workers", workers) + parameters(inactivity_timeout=3600)
    with dump.listen(host_bed, calls) as live:
        live.play(between_two_hosts(range(connections)))
        shares = Counter(stream.end.worker for stream in live.stop().streams)
    assert len(shares) == workers
    assert max(shares.values()) <= 2 * connections / workers


def test_the_connections_of_two_hosts_avoid_a_stalled_worker(dump, host_bed):
    (first,) = between_two_hosts([1])
    calls = call("workers", 4) + parameters(chunk_size=5, inactivity_timeout=3600)
    with dump.listen(host_bed, calls, on("data", call("stall"), port=client_port(1))) as live:
        live.play([first] * 100)
        live.play(between_two_hosts(range(2, 32), port=80))
        capture = live.stop()
    others = set(range(4)) - {capture.stream(dst_port=SERVER_PORT).end.worker}
    assert {stream.end.worker for stream in capture.select(dst_port=80)} == others


@pytest.mark.parametrize("chunks_per_packet", [1, 200])
def test_a_full_queue_to_one_worker_costs_only_that_workers_connections(
    dump, host_bed, chunks_per_packet
):
    # Each of the eight connections has a worker to itself, and only one of those is the shard's.
    opening, stalled = between_two_hosts(range(8)), [4, 5]
    flood = between_two_hosts(stalled, payload=b"hello" * chunks_per_packet)
    calls = EIGHT + parameters(chunk_size=5, inactivity_timeout=3600)
    for number in stalled:
        calls += on("data", call("stall"), port=client_port(number), chunk=2)
    with dump.listen(host_bed, calls, memory=256 * MIB) as live:
        live.play(opening)
        live.wait_for("data", 8)
        assert live.play(flood * (2000 // chunks_per_packet)).pkts_dropped
        live.play(opening)
        capture = live.stop()
    streams = [capture.stream(src_port=client_port(number)) for number in range(8)]
    stuck = {streams[number].end.worker for number in stalled}
    assert {s.data for s in streams if s.end.worker not in stuck} == {b"hello" * 2}


def test_a_creation_goes_before_the_data_of_every_shard(dump, host_bed):
    clients = [f"198.18.0.{number}" for number in range(1, 17)]
    older = [frame for client in clients for frame in between_two_hosts(range(4), client=client)]
    calls = call("workers", 2) + parameters(chunk_size=5, inactivity_timeout=3600)
    with dump.listen(host_bed, calls, on("data", call("stall"), chunk=2)) as live:
        live.play(older)
        live.wait_for("data", len(older))
        live.play(older)
        live.wait_for("data", len(older) + 2)
        live.play(between_two_hosts(range(100, 140), port=80))
        capture = live.stop()
    for worker in range(2):
        kinds = [e.event for e in capture.events if e.worker == worker and e.event != "termination"]
        own = [e for e in capture.events if e.worker == worker and e.event == "creation"]
        late = sum(event.dst_port == 80 for event in own)
        after_the_stall = 2 * (len(own) - late) + 1
        assert kinds[after_the_stall : after_the_stall + late] == ["creation"] * late


def test_one_shard_gives_two_hosts_all_of_the_connections(dump, host_bed):
    frames = between_two_hosts(range(4096))
    calls = call("workers", 4) + parameters(max_connections=4096, max_shards=1)
    with dump.listen(host_bed, calls, parameters(inactivity_timeout=3600)) as live:
        live.play(frames)
        assert len(live.readers()) == 1
        captures = [live.stop(), dump.read(frames, calls)]
    for capture in captures:
        assert capture.stats.connections_evicted == 0
        assert {event.worker for event in capture.events} == set(range(4))


def test_the_interface_is_that_of_the_namespace_at_the_creation(dump, host_bed):
    frames = exchange().frames
    with Bed() as other:
        moved = call("namespace", 0, f"/run/netns/{other.namespace}")
        with dump.listen(host_bed, call("workers", 2), moved) as live:
            live.play(frames)
            assert live.stop().contents() == dump.read(frames).contents()


def test_evenly_spread_connections_stay_with_their_shards_workers(dump, host_bed):
    sessions = [udp(number) for number in range(1, 2001)]
    for session in sessions:
        session.send(TO_SERVER, b"hello")
    with dump.listen(host_bed, call("workers", 4), parameters(inactivity_timeout=3600)) as live:
        # In steps, since a shard that the machine has not run for a while looks like an idle one.
        steered = [
            live.play([s.frames[0] for s in sessions[at : at + 100]]).connections_steered
            for at in range(0, 2000, 100)
        ]
        live.stop()
    assert steered[-1] - steered[9] < 50


def test_without_bpf_rights_one_ring_serves_every_worker(dump, wide_bed):
    if Path("/proc/sys/kernel/unprivileged_bpf_disabled").read_text().strip() == "0":
        pytest.skip("this kernel lets anyone load a fanout program")
    check_the_wire_against_the_file(dump, wide_bed, 1, EIGHT, prefix=NO_BPF)


def test_the_kernel_drops_the_tails_of_every_shard(dump, wide_bed):
    flows = [exchange(number, down=200 * KIB).frames for number in range(1, 25)]
    calls = EIGHT + call("cutoff", 8000)
    with dump.listen(wide_bed, calls) as live:
        live.play(interleave(frames[:40] for frames in flows))
        live.play(interleave(frames[40:] for frames in flows))
        capture = live.stop()
    assert capture.contents() == dump.read(interleave(flows), calls).contents()
    assert capture.stats.pkts_kernel >= 24 * (200 * KIB // 1460 - 40)


def test_shards_do_not_race_under_tsan(tmp_path, wide_bed):
    dump = Dump("threads", tmp_path)
    calls = [EIGHT, on("data", call("keep") + call("stats"), chunk=1), call("cutoff", 20_000)]
    check_the_wire_against_the_file(dump, wide_bed, 8, *calls, memory=128 * MIB)
