"""backend=xdp through the real libdaq, on this machine's kernel and in the guests."""

from itertools import pairwise

import pytest
from daq.conftest import Client

from scap_eval.rig.process import wait_until
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import PATIENCE, payload_ranges
from support.guest.bed import GuestBed
from support.guest.fixtures import BPF_KERNELS
from support.running import run
from support.sending import keep_frames_for_xdp, keep_gro_open, play
from support.traffic import (
    KIB,
    MIB,
    connect,
    download,
    in_vxlan,
    saved,
    tagged,
    window_acks,
    with_payload,
)

XDP = ("backend=xdp", "mirror=yes", "memory=16M", "deliver=packets")
HEADERS_LEN = 66  # Ethernet, IPv4, and TCP with timestamps


@pytest.fixture(params=["plain", "sanitized", *BPF_KERNELS])
def place(request):
    return request.param


@pytest.fixture
def bed(request, place, guest_of):
    if place in ("plain", "sanitized"):
        yield request.getfixturevalue("host_bed")
    else:
        with GuestBed(guest_of(place)) as entered:
            yield entered


@pytest.fixture
def client(place, tmp_path):
    return Client("sanitized" if place == "sanitized" else "plain", tmp_path)


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    return Client("plain", tmp_path / "other")


def is_attached(bed):
    return "prog/xdp" in bed.run("ip", "-d", "link", "show", bed.sensor_interface)


def in_parts(bed, client, frames, splits):
    """Sends each part only when the one before has had its effect."""
    for start, end in pairwise([0, *splits, len(frames)]):
        play(bed, frames[start:end], mbps=50)
        stats = client.wait_for_packets(end)
    return stats


def watched(bed, client, witness, frames, splits, *options):
    """Returns the statistics, and what a plain capture on the same port has seen."""
    keep_frames_for_xdp(bed)
    with (
        client.listen(bed, *XDP, *options) as engine,
        witness.listen(bed, "backend=afpacket", "memory=16M", "dry-run") as plain,
    ):
        stats = in_parts(bed, client, frames, splits)
        witness.wait_for_packets(len(frames) - stats["kernel_dropped"])
        assert "cutting flows in the driver with XDP" in engine.stop()
        plain.stop()
    assert (stats["backend"], stats["seen"]) == ("xdp", len(frames))
    assert len(witness.delivered()) == len(frames) - stats["kernel_dropped"]
    return stats, witness.delivered()


def withheld(client):
    (record,) = client.ledger()
    parts = [part for part in record["ranges"] if part["bytes"]]
    return sorted((p["direction"], p["reason"], p["packets"], p["bytes"]) for p in parts)


@pytest.mark.parametrize("tags", [[], [(0x88A8, 5), (0x8100, 6)]], ids=["fin", "qinq-rst"])
def test_a_tail_is_dropped_in_the_driver_and_counted_as_in_a_file(bed, client, other, tags):
    for end in (bed.replay_interface, bed.sensor_interface):
        bed.run("ip", "link", "set", end, "mtu", "1600")
    session = connect(1)
    session.send(TO_SERVER, b"a request")
    session.send(TO_CLIENT, b"." * MIB)
    if tags:
        bed.run("ethtool", "-K", bed.sensor_interface, "rxvlan", "off")
        session.reset()
    else:
        session.close()
    frames = [tagged(frame, *tags) for frame in session.frames]
    stats, passed = watched(bed, client, other, frames, [40], "cutoff=8K")
    assert stats["kernel_dropped"] >= len(frames) - 45 - window_acks(MIB)
    assert set(frames[-1:] if tags else frames[-3:-1]) <= set(passed)
    other.read(saved(other.directory / "input.pcap", frames), "cutoff=8K", "deliver=packets")
    assert with_payload(client.delivered()) == with_payload(other.delivered())
    assert withheld(client) == withheld(other)
    start, end = payload_ranges(client.ledger()[0])["to_client", "cutoff"]
    assert 8 * KIB <= start < 8 * KIB + session.segment_size and end == MIB


def test_a_tail_is_accounted_for_when_gro_lets_acks_overtake_data(bed, client):
    frames = download(1, MIB)
    keep_gro_open(bed)
    with client.listen(bed, *XDP, "cutoff=8K") as engine:
        stats = in_parts(bed, client, frames, [40])
        engine.stop()
    wire = [frame for frame in client.delivered() if frame in frames]
    assert wire != sorted(wire, key=frames.index)
    assert stats["kernel_dropped"] >= len(frames) - 45 - window_acks(MIB)
    (record,) = client.ledger()
    start, end = payload_ranges(record)["to_client", "cutoff"]
    inspected = sum(len(frame) - HEADERS_LEN for frame in wire if frame.endswith(b"...."))
    assert 8 * KIB <= start <= inspected and end == MIB
    assert inspected + sum(part["bytes"] for part in record["ranges"]) == MIB


def test_the_driver_leaves_out_of_its_keys_what_the_feed_does(bed, client, other):
    session = connect(1)
    session.segment_size = 1300
    session.send(TO_CLIENT, b"." * 512 * KIB)
    frames = [in_vxlan(tagged(f, (0x8100, 1 + n % 3)), n % 2) for n, f in enumerate(session.frames)]
    options = ("cutoff=8K", "vlan-tracking=no", "tunnel-tracking=no")
    stats, _ = watched(bed, client, other, frames, [40], *options)
    assert stats["flows"] == 1
    assert stats["kernel_dropped"] >= len(frames) - 45 - window_acks(512 * KIB)


def test_a_bypassed_flow_stays_in_the_driver_until_its_tuple_is_reused(bed, client, other):
    first, second = download(1, MIB, b"VERDICT"), download(1, 9 * KIB, isn=(1_000_500, 2_900_000))
    stats, passed = watched(bed, client, other, first + second, [4], "+verdict=3")
    assert stats["kernel_dropped"] == stats["bypassed"] == len(first) - 6
    assert client.delivered() == passed == first[:4] + first[-3:-1] + second
    assert payload_ranges(client.ledger()[0]) == {("to_client", "bypass"): (0, MIB)}


def test_refusals_say_why_and_kill_9_leaves_nothing(bed, client, other):
    def refusal(*options, without=None):
        prefix = ["setpriv", f"--bounding-set={without}"] if without else []
        command = other.command("passive", bed.sensor_interface, *options)
        status, output = run(bed.wrap([*prefix, *command]), other.directory)
        assert status == 1
        return output

    assert "is a mirror port, say so with mirror=yes" in refusal("backend=xdp")
    for rights in ("-bpf,-sys_admin", "-net_admin,-sys_admin"):
        assert "it needs CAP_BPF and CAP_NET_ADMIN" in refusal(*XDP, without=rights)
    assert not is_attached(bed)
    with client.listen(bed, *XDP):
        assert "cannot attach to sensor0: another XDP program is attached" in refusal(*XDP)
        assert is_attached(bed)
    wait_until(lambda: not is_attached(bed), PATIENCE, "the program to be detached")


def test_it_attaches_again_to_a_new_interface(bed, client):
    ends, frames = (bed.replay_interface, bed.sensor_interface), download(1, 200 * KIB)
    with client.listen(bed, *XDP, "cutoff=8K") as engine:
        bed.run("ip", "link", "delete", ends[1])
        engine.wait_for_output("is gone")
        bed.run("ip", "link", "add", ends[0], "type", "veth", "peer", "name", ends[1])
        for end in ends:
            bed.run("ip", "link", "set", end, "up")
        engine.wait_for_output("is up")
        wait_until(lambda: is_attached(bed), PATIENCE, "the program to be attached")
        keep_frames_for_xdp(bed)
        stats = in_parts(bed, client, frames, [40])
        engine.stop()
    assert stats["seen"] == len(frames)
    assert stats["kernel_dropped"] >= len(frames) - 45 - window_acks(200 * KIB)
    assert not is_attached(bed)
