"""Eight shards on a multi-queue link: each has its own ring, and each flow has one worker."""

import os
import signal
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from scap_eval.rig.namespace import replay_socket
from support.placement import WORKERS, check_balance, frames_of, kinds_of_flows, placing, talk
from support.running import threads_named
from support.sending import keep_frames_for_xdp, pour, pour_through
from support.traffic import KIB, MIB, interleave, window_acks

QUEUES = ["numtxqueues", "8", "numrxqueues", "8"]
# Root with no other capability than this, as in a container.
ONLY = "--bounding-set=-all,+dac_override,+net_raw"


def add_link(bed, number):
    near, far = f"replay{number}", f"sensor{number}"
    bed.run("ip", "link", "add", near, *QUEUES, "type", "veth", "peer", "name", far, *QUEUES)
    for end in (near, far):
        bed.run("ip", "link", "set", end, "arp", "off", "up")


@pytest.fixture
def wide(bed):
    """The bed's first link stays, as one that is not to be captured."""
    add_link(bed, 1)
    bed.replay_interface, bed.sensor_interface = "replay1", "sensor1"
    return bed


@contextmanager
def scattered(bed, *interfaces):
    """A way to send that takes the interfaces and the CPUs in turn, whatever the flow."""
    allowed, turns = os.sched_getaffinity(0), count()
    cpus = sorted(allowed)
    links = [replay_socket(bed, name) for name in interfaces]

    def send(frame):
        turn = next(turns)
        os.sched_setaffinity(0, {cpus[turn // 3 % len(cpus)]})
        links[turn % len(links)].send(frame)

    try:
        yield send
    finally:
        os.sched_setaffinity(0, allowed)
        for link in links:
            link.close()


def intakes(placement):
    return len(threads_named(placement.running.process.pid, "scap-intake"))


def check_placement(bed, directory, *options, senders=("replay1",), balance="hosts", **settings):
    """Returns how many intakes there were, and the log."""
    kinds = kinds_of_flows()
    frames = frames_of(kinds)
    with placing(bed, directory, f"balance={balance}", *options, **settings) as placement:
        with replay_socket(bed, "replay0") as other:
            other.send(talk(999)[0])
        with scattered(bed, *senders) as send:
            pour_through(send, frames, placement.running.process.pid)
        placement.accounts.wait_for_packets(len(frames))
        rings = intakes(placement)
    placement.check_each_once(frames)
    placement.check_flows(kinds)
    check_balance(placement, kinds, balance)
    return rings, placement.running.output()


@pytest.mark.parametrize("balance", ["hosts", "flows"])
@pytest.mark.parametrize("build", ["plain", "threads"])
def test_each_flow_goes_through_one_ring_to_one_worker(wide, tmp_path, balance, build):
    rings, log = check_placement(wide, tmp_path, "priority=2:udp", balance=balance, build=build)
    assert rings == WORKERS
    assert "8 workers, 256 MiB of which 64 are the rings" in log


@pytest.mark.parametrize("balance", ["hosts", "flows"])
def test_a_flow_that_arrives_and_leaves_on_joined_interfaces_has_one_worker(
    wide, tmp_path, balance
):
    add_link(wide, 2)
    wide.sensor_interface = "sensor1:sensor2"
    senders = ("replay1", "replay2", "sensor1")
    assert check_placement(wide, tmp_path, senders=senders, balance=balance)[0] == WORKERS


def test_xdp_has_a_ring_for_each_worker_too(wide, tmp_path):
    keep_frames_for_xdp(wide)
    assert check_placement(wide, tmp_path, "backend=xdp", "mirror=yes")[0] == WORKERS


def test_the_fanout_needs_no_more_than_cap_bpf(wide, tmp_path):
    prefix = ["prlimit", "--memlock=0", "setpriv", ONLY + ",+bpf"]
    assert check_placement(wide, tmp_path, prefix=prefix)[0] == WORKERS


@pytest.mark.parametrize(
    ("option", "reason", "balance"),
    [
        ("kernel-filter=no", "the kernel filter is off", "hosts"),
        ("kernel-filter=no", "the kernel filter is off", "flows"),
        ("memory=120M", "a ring needs 4 MiB; raise memory", "hosts"),
    ],
)
def test_one_intake_steers_where_the_kernel_cannot(wide, tmp_path, option, reason, balance):
    rings, log = check_placement(wide, tmp_path, option, balance=balance, build="threads")
    assert rings == 1
    assert f"8 workers share one ring ({reason})" in log


def test_with_net_raw_alone_the_log_names_what_is_missing(wide, tmp_path):
    rings, log = check_placement(wide, tmp_path, prefix=["setpriv", ONLY])
    # Some hosts let anyone load such a program.
    assert (rings == 1) == ("share one ring (no eBPF fanout" in log) == ("needs CAP_BPF" in log)


def test_loopback_shows_each_packet_once(bed, tmp_path):
    bed.run("ip", "link", "set", "lo", "up")
    bed.sensor_interface = "lo"
    frames = interleave(talk(number) for number in range(30))
    with placing(bed, tmp_path) as placement, replay_socket(bed, "lo") as link:
        pour_through(link.send, frames, placement.running.process.pid)
        placement.accounts.wait_for_packets(len(frames))
    placement.check_each_once(frames)


def test_flows_keep_their_workers_when_the_link_goes_and_comes_back(wide, tmp_path):
    flows = [talk(number) for number in range(40)]
    parts = [interleave(flow[part::3] for flow in flows) for part in range(3)]
    with placing(wide, tmp_path, build="threads") as placement:
        running = placement.running
        pour(wide, parts[0], running.process.pid)
        wide.run("ip", "link", "set", "sensor1", "down")
        running.wait_for_output("sensor1 is down")
        wide.run("ip", "link", "set", "sensor1", "up")
        running.wait_for_output("sensor1 is up")
        pour(wide, parts[1], running.process.pid)
        wide.run("ip", "link", "delete", "sensor1")
        running.wait_for_output("sensor1 is gone")
        add_link(wide, 1)
        running.wait_for_output("sensor1 is up", times=2)
        assert "promiscuity 1" in wide.run("ip", "-d", "link", "show", "sensor1")
        pour(wide, parts[2], running.process.pid)
    assert "promiscuity 0" in wide.run("ip", "-d", "link", "show", "sensor1")
    placement.check_each_once(interleave(flows))
    placement.check_flows({"all": flows})
    assert placement.accounts.stats()["link_errors"] >= 2


@pytest.mark.parametrize("threads", [WORKERS, 1])
def test_a_device_that_takes_the_index_of_a_deleted_one_is_not_captured(wide, tmp_path, threads):
    wide.sensor_interface = "sensor1:sensor0"
    index = wide.run("ip", "-o", "link", "show", "sensor1").split(":")[0]
    wanted = talk(1)
    with placing(wide, tmp_path, f"threads={threads}") as placement:
        wide.run("ip", "link", "delete", "sensor1")
        placement.running.wait_for_output("sensor1 is gone")
        wide.run("ip", "link", "add", "other", "index", index, "type", "veth", "peer", "far")
        for end in ("other", "far"):
            wide.run("ip", "link", "set", end, "arp", "off", "up")
        for name, frames in (("far", talk(2)), ("replay0", wanted)):
            with replay_socket(wide, name) as link:
                pour_through(link.send, frames, placement.running.process.pid)
        placement.accounts.wait_for_packets(len(wanted))
    placement.check_each_once(wanted)


@pytest.mark.parametrize("backend", ["afpacket", "xdp"])
def test_every_shard_cuts_in_the_kernel(wide, tmp_path, backend):
    keep_frames_for_xdp(wide)
    flows = [talk(number, reply=128 * KIB) for number in range(32)]
    starts, rests = interleave(f[:40] for f in flows), interleave(f[40:] for f in flows)
    options = ["cutoff=8K", f"backend={backend}", "mirror=yes"]
    with placing(wide, tmp_path, *options, build="threads") as placement:
        for frames, total in ((starts, len(starts)), (rests, len(starts) + len(rests))):
            pour(wide, frames, placement.running.process.pid)
            stats = placement.accounts.wait_for_packets(total)
    assert stats["kernel_dropped"] >= len(rests) - len(flows) * (8 + window_acks(128 * KIB))
    assert len(placement.accounts.ledger()) == len(flows)
    placement.check_flows({"all": flows})


def test_a_full_ring_costs_only_its_own_shard(wide, tmp_path):
    elephant, mice = talk(0, reply=10 * MIB), [talk(number) for number in range(1, 40)]
    with placing(wide, tmp_path) as placement, replay_socket(wide) as link:
        placement.running.suspend()
        for frame in elephant + interleave(mice):
            link.send(frame)
        placement.running.send(signal.SIGCONT)
        stats = placement.accounts.wait_for_packets(len(elephant) + sum(map(len, mice)))
    (loser,) = placement.workers_of(elephant)
    assert placement.lost[loser] == sum(placement.lost) == stats["lost"] > 0
    spared = [flow for flow in mice if placement.workers_of(flow) - {loser}]
    assert len(spared) > len(mice) / 2
    assert all(placement.workers_of([frame]) for flow in spared for frame in flow)
    assert placement.accounts.ledger()


@pytest.mark.parametrize("kernel_filter", ["yes", "no"])
def test_a_worker_can_be_parked_through_the_table(wide, tmp_path, kernel_filter):
    before, after = (interleave(talk(n, port) for n in range(200)) for port in (20000, 20001))
    with placing(wide, tmp_path, f"kernel-filter={kernel_filter}", build="threads") as placement:
        pour(wide, before, placement.running.process.pid)
        placement.accounts.wait_for_packets(len(before))
        placement.running.send(signal.SIGUSR1)
        placement.running.wait_for_output("the buckets have moved")
        pour(wide, after, placement.running.process.pid)
    placement.check_each_once(before + after)
    assert placement.workers_of(before) == set(range(WORKERS))
    assert placement.workers_of(after) == set(range(1, WORKERS))


def test_traffic_across_the_start_and_the_stop_is_one_unbroken_run(wide, tmp_path):
    """Each frame is sent once, so any that is seen twice or left out in between shows."""
    syns, sent, done = [talk(number)[0] for number in range(64)], [], Event()

    def keep_sending(link):
        while not done.wait(0.0005) and len(sent) < 200_000:
            sent.append(syns[len(sent) % len(syns)] + len(sent).to_bytes(8))
            link.send(sent[-1])

    with replay_socket(wide) as link, ThreadPoolExecutor(1) as sender:
        sending = sender.submit(keep_sending, link)
        try:
            with placing(wide, tmp_path) as placement:
                placement.accounts.wait_for(lambda stats: stats["seen"] > 200)
        finally:
            done.set()
        sending.result()
    got = [at for at, frame in enumerate(sent) if zlib.crc32(frame) in placement.workers]
    placement.check_each_once(sent[got[0] : got[-1] + 1])
    assert got[0] > 0 and got[-1] < len(sent) - 1
