"""The live back end, through the real libdaq, in a sealed network namespace."""

import re
import signal

import pytest

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.backlog import SMALL_SPOOL, bulk, pile_up
from support.running import run
from support.sending import play, pour
from support.stalls import with_stalls
from support.traffic import KIB, MIB, connect, download, in_vxlan, interleave, tagged, window_acks

NO_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


def in_two_parts(bed, client, frames, split):
    """Sends the rest only when the beginning has had its effect."""
    play(bed, frames[:split])
    client.wait_for_packets(split)
    play(bed, frames[split:])
    return client.wait_for_packets(len(frames))


def test_calm_capture_is_the_wire_with_its_vlan_tags(bed, client):
    tags = [[], [(0x8100, 0)], [(0x8100, 0xE005)], [(0x88A8, 1), (0x8100, 2), (0x8100, 3)]]
    flows = [[tagged(f, *tags[n % 4]) for f in download(n, 900)] for n in range(40)]
    frames = interleave([*flows, download(99, MIB)])
    with client.listen(bed) as engine:
        play(bed, frames)
        client.wait_for_packets(len(frames))
        assert "cutting flows in the kernel with eBPF" in engine.stop()
    assert client.delivered() == frames
    assert client.stats()["backend"] == "afpacket"
    assert client.ledger() == []


@pytest.mark.parametrize(
    "wrap",
    [lambda f: f, lambda f: tagged(f, (0x88A8, 5), (0x8100, 6)), lambda f: in_vxlan(f, 7)],
    ids=["plain", "qinq", "vxlan"],
)
def test_the_kernel_enforces_a_cutoff_and_counts_it_by_flow(bed, client, wrap):
    bed.run("ip", "link", "set", bed.replay_interface, "mtu", "1600")
    bed.run("ip", "link", "set", bed.sensor_interface, "mtu", "1600")
    session = connect(1)
    session.send(TO_CLIENT, b"." * MIB)
    session.send(TO_SERVER, b"a late request")
    session.send(TO_CLIENT, b"." * MIB)
    session.close()
    frames = [wrap(frame) for frame in session.frames]
    with client.listen(bed, "cutoff=8K") as engine:
        stats = in_two_parts(bed, client, frames, 40)
        engine.stop()
    assert stats["seen"] == len(frames)
    assert stats["kernel_dropped"] >= len(frames) - 50 - window_acks(2 * MIB)
    assert any(b"a late request" in frame for frame in client.delivered())
    (record,) = client.ledger()
    head = 6 * session.segment_size
    start, end = payload_ranges(record)["to_client", "cutoff"]
    assert 8 * KIB <= start <= head and end == 2 * MIB
    # A segment shows each reply's gap, and the second reply's first acknowledges the request.
    # After a pause, the one or two that were held back pass too.
    passed = 2 * MIB - head - sum(part["bytes"] for part in record["ranges"])
    assert passed / session.segment_size in (3, 4, 5)


def test_a_whitelisted_flow_stays_in_the_kernel_until_its_tuple_is_reused(bed, client):
    first, second = download(1, MIB, b"VERDICT"), download(1, 50 * KIB, isn=(1_000_500, 2_900_000))
    with client.listen(bed, "+verdict=3") as engine:
        stats = in_two_parts(bed, client, first + second, 4)
        daq = client.daq_stats(engine.stop())
    assert stats["kernel_dropped"] == stats["bypassed"] == daq["filtered"] == len(first) - 6
    assert client.delivered() == first[:4] + first[-3:-1] + second
    assert payload_ranges(client.ledger()[0]) == {("to_client", "bypass"): (0, MIB)}


def test_without_bpf_rights_it_cuts_in_user_space_and_says_so(bed, client):
    with open("/proc/sys/kernel/unprivileged_bpf_disabled") as switch:
        if switch.read().strip() == "0":
            pytest.skip("this kernel lets anyone load a socket filter")
    frames = download(1, MIB)
    with client.listen(bed, "cutoff=8K", prefix=NO_BPF) as engine:
        stats = in_two_parts(bed, client, frames, 40)
        assert "needs CAP_BPF); cutting flows in user space" in engine.stop()
    assert not stats["kernel_filter"] and not stats["kernel_dropped"]
    assert stats["filtered"] > len(frames) - 20 - window_acks(MIB)


def test_a_stuck_engine_loses_tails_not_heads(bed, client):
    elephants = interleave(download(n, 4 * MIB) for n in range(5))
    mice = [download(n, 3000) for n in range(5, 105)]
    frames = elephants + interleave(mice)
    with client.listen(bed, "memory=16M", SMALL_SPOOL, "+stall=1") as engine:
        pour(bed, frames, engine.process.pid)
        stats = client.wait_for(lambda stats: stats["seen"] == len(frames))
        assert (stats["step"], stats["lost"]) == (4, 0)
        assert stats["backlog_bytes"] <= 12 * MIB and stats["kernel_dropped"] > 0
        engine.send(signal.SIGUSR1)
        client.wait_for(lambda stats: (stats["queued"], stats["step"]) == (0, 0))
        output = engine.stop()
    assert "spool is full" in output and f"{client.stats()['shed']} were shed" in output
    assert client.daq_stats(output)["dropped"] == client.stats()["shed"] > 0
    delivered = client.delivered()
    assert set(interleave(mice)) <= set(delivered[:1500])
    assert {record["src_port"] for record in client.ledger()} <= set(range(20000, 20005))


def test_priority_goes_before_heads(bed, client):
    urgent = download(1, 100 * KIB, port=22)
    frames = interleave(download(n, 10 * KIB) for n in range(2, 200)) + urgent
    with client.listen(
        bed, "memory=8M", "+stall=1", "deliver=packets", "priority=2:tcp port 22"
    ) as engine:
        play(bed, frames, mbps=50)
        client.wait_for(lambda stats: stats["seen"] == len(frames))
        engine.send(signal.SIGUSR1)
        client.wait_for_packets(len(frames))
        engine.stop()
    first_batch = 32
    assert set(urgent) <= set(client.delivered()[: first_batch + len(urgent)])


def test_ring_overflow_is_lost_with_its_time(bed, client):
    frames = download(1, 4 * MIB)
    with client.listen(bed, "memory=4M") as engine:
        engine.suspend()
        play(bed, frames)
        engine.send(signal.SIGCONT)
        stats = client.wait_for_packets(len(frames))
        output = engine.stop()
    assert stats["seen"] == len(frames) and stats["lost"] > 0
    assert re.search(r"from \S+Z to \S+Z;", output)
    (lost,) = (record for record in client.ledger() if record["type"] == "lost")
    assert lost["packets"] == stats["lost"] and lost["start"] < lost["end"]


def test_a_slow_stop_loses_nothing_that_the_ring_holds(bed, plain_client):
    frames = bulk(3 * MIB)
    with plain_client.listen(bed, prefix=with_stalls("STALLS_SLOW_RING")) as engine:
        engine.suspend()
        play(bed, frames)
        engine.send(signal.SIGCONT)
        engine.stop()
    stats = plain_client.stats()
    assert (stats["seen"], stats["lost"]) == (len(frames), 0)


def test_a_reset_during_an_overload_leaves_what_waited(bed, client):
    """The first packet's callback resets the statistics, once it is let go."""
    frames = bulk(6 * MIB)
    with client.listen(bed, "memory=4M", SMALL_SPOOL, "+stall=1", "+reset=1") as engine:
        full = pile_up(bed, client, frames, engine.process.pid)
        engine.send(signal.SIGUSR1)
        stats = client.wait_for_packets(len(frames))
        daq = client.daq_stats(engine.stop())
    assert full["shed"] > 1000
    assert daq["received"] == daq["analyzed"] == stats["delivered"] - 1
    assert daq["received"] + daq["dropped"] == full["queued"] - 1


def test_a_backlog_at_the_stop_is_counted(bed, client):
    frames = download(1, MIB)
    with client.listen(bed, "+stall=1") as engine:
        play(bed, frames)
        client.wait_for(lambda stats: stats["seen"] == len(frames))
        engine.stop()
    stats = client.stats()
    assert (stats["seen"], stats["shed_by"]["stopped"]) == (len(frames), len(frames) - 1)
    assert payload_ranges(client.ledger()[0])["to_client", "stopped"] == (0, MIB)


def test_capture_outlives_its_interface(bed, client):
    frames = download(1, 5000)
    ends = (bed.replay_interface, bed.sensor_interface)
    bed.run("ip", "link", "set", ends[1], "down")
    with client.listen(bed) as engine:
        engine.wait_for_output("is down")
        bed.run("ip", "link", "set", ends[1], "up")
        engine.wait_for_output("is up")
        play(bed, frames)
        client.wait_for_packets(len(frames))
        bed.run("ip", "link", "delete", ends[1])
        engine.wait_for_output("is gone")
        bed.run("ip", "link", "add", ends[0], "type", "veth", "peer", "name", ends[1])
        for end in ends:
            bed.run("ip", "link", "set", end, "up")
        engine.wait_for_output("is up", times=2)
        play(bed, frames)
        client.wait_for_packets(2 * len(frames))
        engine.stop()
    assert client.delivered() == 2 * frames


def test_nothing_is_left_after_kill_9(bed, client):
    with client.listen(bed):
        assert "promiscuity 1" in bed.run("ip", "-d", "link", "show", bed.sensor_interface)
    assert "promiscuity 0" in bed.run("ip", "-d", "link", "show", bed.sensor_interface)


def test_missing_rights_are_named(bed, client, tmp_path):
    command = client.command("passive", bed.sensor_interface)
    status, output = run(bed.wrap(["setpriv", "--bounding-set=-net_raw", *command]), tmp_path)
    assert status == 1
    assert "cannot capture on sensor0" in output and "CAP_NET_RAW" in output


@pytest.mark.parametrize("expression", ["tcp port 25", "vlan 5 and tcp port 25"])
def test_a_filter_works_on_a_trunk(bed, client, expression):
    flows = [[tagged(f, (0x8100, 5)) for f in download(1, 900, port=port)] for port in (25, 80)]
    with client.listen(bed, f"+filter={expression}") as engine:
        play(bed, interleave(flows))
        client.wait_for_packets(2 * len(flows[0]))
        engine.stop()
    assert client.delivered() == flows[0]
