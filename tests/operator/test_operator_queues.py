"""One flow on several queues or interfaces, and several readers of one interface."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from operator_sensor import read_with_stock_capture, watching, with_worker_counters, worker_counters
from operator_traffic import MARKER, alerted, attack, from_client, listed, rule

from scap_eval.rig.namespace import replay_socket
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.backlog import bulk
from support.engines import Suricata
from support.running import Running
from support.sending import pour
from support.traffic import KIB, MIB, connect, download, interleave, saved, window_acks

JOINED = "sensor0:sensor1"
STREAM_FAULTS = ("reassembly_gap", "overlap", "ack_unseen_data", "pkt_on_wrong_thread")


@pytest.fixture
def tap(bed):
    """A bed with an interface for each direction, and a third that is not to be captured."""
    for number in (1, 2):
        bed.add_pair(f"replay{number}", f"sensor{number}")
    bed.sensor_interface = JOINED
    return bed


@contextmanager
def split_by_direction(bed):
    """A way to send that gives each direction its own link, and its own CPU's receive queue."""
    allowed = os.sched_getaffinity(0)
    cpus = min(allowed), max(allowed)
    with replay_socket(bed, "replay0") as down, replay_socket(bed, "replay1") as up:

        def send(frame):
            os.sched_setaffinity(0, {cpus[from_client(frame)]})
            (up if from_client(frame) else down).send(frame)

        try:
            yield send
        finally:
            os.sched_setaffinity(0, allowed)


def with_early_acks(number):
    """Each ACK comes before the second of the two segments that it is for."""
    session = connect(number)
    session.send(TO_SERVER, b"hello")
    session.send(TO_CLIENT, b"." * (40 * KIB))
    session.send(TO_CLIENT, MARKER + b"." * (8 * KIB))
    frames = session.frames
    for at in range(5, len(frames)):
        if from_client(frames[at]):
            frames[at - 1], frames[at] = frames[at], frames[at - 1]
    session.close()
    return frames


def test_a_taps_two_interfaces_make_one_flow_on_one_worker(engine_class, tap, tmp_path):
    def traffic(first):
        flows = [attack(number) for number in range(first, first + 30)]
        return interleave(flows + [with_early_acks(first + 30 + number) for number in range(6)])

    stock, ours = (engine_class(tmp_path / name, rule()) for name in ("stock", "scap"))
    workers = 3 if engine_class is Suricata else 1
    calm, behind = traffic(0), bulk(3 * MIB, flows=48) + traffic(100)
    # However the flows fall, the fullest worker holds from an eighth to a half of its memory.
    options = [f"threads={workers}", f"memory={13 * workers}M", "balance=flows"]
    read_with_stock_capture(stock, saved(tmp_path / "in.pcap", calm + behind))
    with (
        split_by_direction(tap) as send,
        watching(tap, ours, *options, arguments=with_worker_counters(ours), send=send) as sensor,
    ):
        with replay_socket(tap, "replay2") as other:
            for frame in attack(99):
                other.send(frame)
        sensor.feed(calm)
        assert sensor.pile_up(behind, workers)["step"] in (1, 2)
    assert alerted(ours) == alerted(stock) == {*range(36), *range(100, 136)}
    assert ours.stats()["flows"] == 2 * 36 + 48
    if engine_class is Suricata:
        theirs, tcp = stock.counters()["tcp"], ours.counters()["tcp"]
        assert all(tcp[name] <= theirs[name] for name in STREAM_FAULTS)
        assert (tcp["pkt_on_wrong_thread"], tcp["sessions"]) == (0, 2 * 36 + 48)
        # That counter looks at each direction by itself.
        assert all(w["tcp"]["syn"] == w["tcp"]["synack"] > 0 for w in worker_counters(ours))
        assert {event["in_iface"] for event in ours.events("alert")} == {JOINED}


def test_interfaces_that_suricata_does_not_tell_apart_are_joined(tap, tmp_path):
    engine, tap.sensor_interface = Suricata(tmp_path, rule()), "sensor0"
    arguments = ["--scap=sensor1", "--set", "livedev.use-for-tracking=false"]
    behind = bulk(1500 * KIB, flows=250) + interleave(attack(n, reply=50 * KIB) for n in range(10))
    with (
        split_by_direction(tap) as send,
        watching(tap, engine, "threads=1", "memory=12M", arguments=arguments, send=send) as sensor,
    ):
        assert sensor.pile_up(behind)["step"] >= 1
    assert f"capturing {JOINED} as one" in sensor.output
    assert (alerted(engine), engine.stats()["flows"]) == ({*range(10)}, 260)


@pytest.mark.parametrize("kernel_filter", ["yes", "no"])
def test_joined_interfaces_share_a_cutoff_and_one_can_be_replaced(
    engine_class, tap, tmp_path, kernel_filter
):
    engine, frames = engine_class(tmp_path, rule()), download(1, MIB)
    with watching(tap, engine, "cutoff=8K", f"kernel-filter={kernel_filter}") as sensor:
        tap.run("ip", "link", "delete", "sensor1")
        sensor.running.wait_for_output("interface sensor1 is gone")
        tap.add_pair("replay1", "sensor1")
        sensor.running.wait_for_output("interface sensor1 is up")
        for name, count in (("sensor0", 1), ("sensor1", 1), ("sensor2", 0)):
            assert f"promiscuity {count}" in tap.run("ip", "-d", "link", "show", name)
        with split_by_direction(tap) as sensor.send, replay_socket(tap, "replay2") as other:
            other.send(frames[0])
            sensor.feed(frames[:40])
            sensor.pour(frames[40:] + attack(2))
    assert alerted(engine) == {2}
    assert payload_ranges(listed(engine)[1])["to_client", "cutoff"][1] == MIB
    most_passed = 50 + window_acks(MIB)
    assert (engine.stats()["kernel_dropped"] >= len(frames) - most_passed) == (
        kernel_filter == "yes"
    )


def test_interfaces_that_cannot_be_joined_are_named(engine_class, tap, tmp_path):
    tap.run("ip", "tuntap", "add", "tun0", "mode", "tun")
    for name, options, message in [
        ("sensor0:absent0", [], "no such interface: absent0"),
        ("sensor0:sensor0", [], "sensor0 is given twice"),
        ("sensor0:", [], "with a colon between"),
        ("sensor0:lo", [], "lo cannot be captured together"),
        ("sensor0:tun0", [], "different link types"),
        (JOINED, ["backend=kmod"], "only backend afpacket joins interfaces"),
    ]:
        status, output = engine_class(tmp_path).attempt(name, options=options, wrap=tap.wrap)
        assert status != 0 and message in output


def test_two_engines_and_several_workers_each_get_each_packet_once(engine_class, bed, tmp_path):
    """The second engine's cutoff, which is enforced in the kernel, is its own affair."""
    first, second = Suricata(tmp_path / "first", rule()), engine_class(tmp_path / "second", rule())
    frames = interleave([download(500, MIB), *(attack(number) for number in range(60))])
    with ExitStack() as stack:
        sensors = [
            stack.enter_context(first.listen(bed, options=["threads=3"])),
            stack.enter_context(second.listen(bed, options=["cutoff=8K"])),
        ]
        second.wait_for(lambda stats: stats["running"])
        pour(bed, frames, *(sensor.process.pid for sensor in sensors))
        for engine in (first, second):
            engine.wait_for_packets(len(frames))
        with ThreadPoolExecutor() as pool:
            outputs = list(pool.map(Running.stop, sensors))
    for engine in (first, second):
        assert engine.alerts() == {(1, 20000 + number): 1 for number in range(60)}
        assert engine.stats()["seen"] == len(frames)
    assert first.counters()["decoder"]["pkts"] == first.stats()["delivered"] == len(frames)
    assert "W: 3" in outputs[0] and second.stats()["kernel_dropped"] > 0
    assert engine_class is not Suricata or second.counters()["tcp"]["pkt_on_wrong_thread"] == 0
