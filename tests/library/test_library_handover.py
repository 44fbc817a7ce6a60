"""Live, fragments of tunnel packets reach one shard, and their flows may belong to another."""

from random import Random

import pytest
from library_api import call
from library_dump import Dump
from library_traffic import exchange, noise, udp

from scap_traces.packets import UDP, fragment_frames
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.traffic import MIB, in_vxlan, interleave

pytestmark = pytest.mark.not_on_module("it has shards of its own")

EIGHT = call("workers", 8)

# These end after the UDP and VXLAN headers, inside each inner header, and in the payload.
CUTS = [8, 16, 24, 40, 56, 512]

# The rest depend on the clock or on the threads.
FIELDS = ["event", "data_offset", "data", "error"]


def tunnelled(frames, number):
    """Leaves some packets whole, and cuts the others anywhere and shuffles their fragments."""
    random, pieces = Random(number), []
    for ident, frame in enumerate(frames, 100 * number):
        outer = in_vxlan(frame, 7)
        cuts = [cut for cut in CUTS if cut < len(outer) - 34 and random.random() < 0.3]
        cuts += [1024] if len(outer) > 1500 else []
        # The two directions of a flow need not pass between the same two ends of a tunnel.
        near = bytes([198, 18, 255, random.randrange(1, 9)])
        datagram = outer[34:40] + bytes(2) + outer[42:]
        parts = fragment_frames(near, outer[30:34], UDP, datagram, cuts, ident)
        random.shuffle(parts)
        pieces += parts
    return pieces


def datagrams(number):
    """Only the order of arrival puts these in order, and some are fragments inside the tunnel."""
    session = udp(number, ipv6=number % 2)
    for turn in range(6):
        session.send(TO_SERVER, noise(700, turn))
        session.send(TO_CLIENT, noise(2000, turn), fragment_at=[800, 1600], last_first=turn % 2)
    return session.frames


def traffic():
    flows = [exchange(number, ipv6=number % 2).frames for number in range(1, 25)]
    flows += [datagrams(number) for number in range(25, 49)]
    return interleave(tunnelled(frames, number) for number, frames in enumerate(flows))


def outcome(capture):
    events = sorted(
        (
            (stream.end.src_port, stream.end.dst_port),
            [[getattr(event, field, None) for field in FIELDS] for event in stream.events],
        )
        for stream in capture.streams
    )
    return capture.contents(), events


def check_the_wire(dump, bed):
    frames = traffic()
    expected = dump.read(frames)
    assert (len(expected.streams), expected.stats.pkts_ignored) == (96, 0)
    with dump.listen(bed, EIGHT, memory=256 * MIB) as live:
        assert len(live.readers()) == 8
        live.play(frames)
        capture = live.stop()
    assert outcome(capture) == outcome(expected)
    assert (capture.stats.pkts_lost, capture.stats.pkts_held) == (0, 0)


def test_any_cut_and_order_of_fragments_gives_the_events_of_one_worker(dump, bed, mode):
    check_the_wire(dump, bed)


def test_handing_over_does_not_race_under_tsan(tmp_path, host_bed):
    check_the_wire(Dump("threads", tmp_path), host_bed)


def test_a_file_gives_them_too(dump, mode):
    assert outcome(dump.read(traffic(), EIGHT)) == outcome(dump.read(traffic()))


def crowd():
    """More unfinished datagrams than an eighth of the memory for fragments would hold."""
    pairs = []
    for number in range(1, 601):
        session = udp(number)
        session.send(TO_SERVER, noise(1300, number))
        outer = in_vxlan(session.frames[0], 7)
        pairs.append(fragment_frames(outer[26:30], outer[30:34], UDP, outer[34:], [16], number))
    return [last for _, last in pairs] + [first for first, _ in pairs]


def test_a_shard_of_a_file_has_room_for_as_many_fragments_as_one_reader(dump):
    expected = dump.read(crowd())
    assert len(expected.streams) == 600
    assert dump.read(crowd(), EIGHT).contents() == expected.contents()


def test_a_live_shard_has_room_for_as_many_fragments_as_one_reader(dump, bed):
    with dump.listen(bed, EIGHT, memory=128 * MIB) as live:
        live.play(crowd())
        capture = live.stop()
    assert capture.contents() == dump.read(crowd()).contents()


def test_a_fragmented_tunnel_in_a_fragmented_tunnel_loses_nothing(dump, bed):
    flows = []
    for number in range(1, 41):
        session = udp(number)
        session.send(TO_SERVER, noise(2000, number), fragment_at=[800, 1600], last_first=True)
        flows.append(tunnelled(tunnelled(session.frames, number), 100 + number))
    frames = interleave(flows)
    with dump.listen(bed, EIGHT, memory=128 * MIB) as live:
        live.play(frames)
        capture = live.stop()
    assert len(capture.streams) == 40
    assert capture.contents() == dump.read(frames).contents()
