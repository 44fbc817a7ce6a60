"""Worker threads, and stopping."""

from collections import Counter

import pytest
from library_api import Status, call, on, parameters
from library_dump import Dump
from library_traffic import SERVER_PORT, client_port, exchange, timed

from scap_traces.sessions import TO_CLIENT
from support.traffic import MIB, interleave


def crowd(count=200):
    return interleave(exchange(number, down=3000).frames for number in range(1, count + 1))


@pytest.mark.not_on_module("its callbacks always run on worker threads")
def test_one_worker_on_a_file_is_the_calling_thread(dump):
    events = dump.read(crowd(20)).events
    assert {(e.on_calling_thread, e.worker, e.concurrent) for e in events} == {(1, 0, 0)}
    assert events[-1].cpus == list(dump.cpus)


@pytest.mark.parametrize("workers", [2, 8])
def test_each_worker_is_one_pinned_thread_with_its_share(dump, workers):
    capture = dump.read(crowd(), call("workers", workers))
    places = {(event.worker, event.thread, *event.cpus) for event in capture.events}
    assert sorted(worker for worker, _, _ in places) == list(range(workers))
    assert len({thread for _, thread, _ in places}) == workers
    cpus = {cpu for _, _, cpu in places}
    assert cpus <= set(dump.cpus) and len(cpus) == min(workers, len(dump.cpus))
    assert not any(event.on_calling_thread for event in capture.events)


def test_workers_stay_on_the_allowed_cpus(dump):
    only = ["taskset", "--cpu-list", str(dump.cpus[-1])]
    capture = dump.read(crowd(20), call("workers", 3), prefix=only)
    assert {tuple(event.cpus) for event in capture.events} == {(dump.cpus[-1],)}


@pytest.mark.parametrize("memory", [4 * MIB, 64 * MIB])
def test_several_workers_give_the_streams_of_one(dump, labelled_trace, memory):
    device = f"file:{labelled_trace / 'trace.pcap'}"
    one, four = (
        dump.run(device, call("workers", workers), call("cutoff", 100_000), memory=memory)
        for workers in (1, 4)
    )
    assert len(one.streams) > 1000
    assert one.contents() == four.contents()


def test_workers_do_not_race_under_tsan(tmp_path):
    calls = [call("workers", 4), on("creation", call("stream_cutoff", 2000))]
    assert len(Dump("threads", tmp_path).read(crowd(), *calls, memory=4 * MIB).streams) == 400


@pytest.mark.not_on_module("injection waits for each callback, so no backlog forms")
def test_one_reader_steers_new_connections_from_a_worker_with_a_backlog(dump):
    # The backlog fits in memory, and stays until a later connection has ended the stall.
    hog = exchange(1, down=16 * MIB)
    later = [exchange(number, down=1000, port=80) for number in range(2, 202)]
    frames = timed(hog) + [(100 + time, frame) for time, frame in timed(*later)]
    calls = [
        call("workers", 2),
        parameters(inactivity_timeout=1000),
        on("data", call("stall"), port=SERVER_PORT, chunk=1),
        on("termination", call("release"), port=80),
    ]
    path = dump.timed_file(frames + timed(exchange(202, port=81), start=200))
    capture = dump.run("file:-", *calls, stdin=path.read_bytes())
    busy = capture.stream(src_port=SERVER_PORT)
    assert busy.data == hog.stream(TO_CLIENT)
    shares = Counter(stream.end.worker for stream in capture.select(src_port=80))
    assert shares[busy.end.worker] < 50
    assert 50 < capture.stats.connections_steered <= 201


def test_a_stop_before_the_start_reads_nothing(dump):
    capture = dump.read(crowd(5), call("stop"))
    assert (capture.events, capture.stats.pkts) == ([], 0)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("event", ["creation", "data"])
def test_a_stop_in_a_callback_ends_every_stream(dump, workers, event):
    sessions = [exchange(number, up=16384, down=2 * MIB) for number in range(1, 6)]
    frames = interleave(session.frames for session in sessions)
    stop = on(event, call("stop"), port=client_port(5))
    capture = dump.read(frames, call("workers", workers), stop, memory=4 * MIB)
    assert 5 <= capture.stats.pkts < len(frames)
    assert {stream.end.status for stream in capture.streams} == {Status.STOPPED}
    for stream in capture.streams:
        session = sessions[max(stream.end.src_port, stream.end.dst_port) - client_port(1)]
        assert stream.data == session.stream(stream.end.direction)[: stream.end.bytes]
