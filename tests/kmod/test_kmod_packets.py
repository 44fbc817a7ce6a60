"""Original packets for an engine: what the module's ring delivers, cuts and loses."""

from kmod_sensors import IN_ORDER
from library_traffic import exchange, noise, udp

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.sending import play
from support.traffic import (
    KIB,
    MIB,
    connect,
    download,
    in_vxlan,
    interleave,
    tagged,
    window_acks,
    with_payload,
)


def in_two_parts(sensor, frames, split):
    """Sends the rest only when the beginning has had its effect."""
    play(sensor.bed, frames[:split])
    sensor.wait_for_packets(split)
    play(sensor.bed, frames[split:])
    return sensor.wait_for_packets(len(frames))


def test_the_ring_gives_what_a_packet_socket_gives(guest_bed, sensors):
    tags = [[], [(0x8100, 0)], [(0x8100, 0xE005)], [(0x88A8, 1), (0x8100, 2), (0x8100, 3)]]
    flows = [[tagged(f, *tags[n % 4]) for f in download(n, 900)] for n in range(40)]
    datagram = udp(50)
    datagram.send(TO_SERVER, noise(4000), fragment_at=[1400, 2800], last_first=True)
    not_ip = [bytes.fromhex("020000000001 020000000002 88b5") + noise(n) for n in (1, 46, 1500)]
    flows += [datagram.frames, not_ip, [in_vxlan(f, 7) for f in download(60, 900)]]
    frames = interleave(flows)
    module = sensors.packets(IN_ORDER, memory=8 * MIB)
    stock = sensors.packets(IN_ORDER, backend="afpacket", memory=64 * MIB)
    # More than the ring holds, so that it wraps, but never at once.
    parts = [frames, *(exchange(n, down=900 * KIB).frames for n in range(70, 73))]
    sent = []
    for part in parts:
        play(guest_bed, part)
        sent += part
        for sensor in (module, stock):
            sensor.wait_for_packets(len(sent))
    for sensor, backend in ((module, "kmod"), (stock, "afpacket")):
        sensor.expect(sent)
        assert (sensor.client.stats()["backend"], sensor.client.uninspected()) == (backend, [])


def test_a_cutoff_is_enforced_in_the_module_and_counted_by_flow(sensors):
    session = connect(1)
    session.send(TO_CLIENT, b"." * 512 * KIB)
    session.send(TO_SERVER, b"a late request")
    session.send(TO_CLIENT, b"." * 512 * KIB)
    session.close()
    sensor = sensors.packets("cutoff=8K")
    stats = in_two_parts(sensor, session.frames, 40)
    assert any(b"a late request" in frame for frame in sensor.stop())
    assert "cutting flows in the module" in sensor.running.output()
    assert stats["seen"] == len(session.frames)
    assert stats["kernel_dropped"] >= len(session.frames) - 50 - window_acks(MIB)
    (record,) = sensor.client.ledger()
    head = 6 * session.segment_size
    start, end = payload_ranges(record)["to_client", "cutoff"]
    assert 8 * KIB <= start <= head and end == MIB
    # A segment shows each reply's gap, and the second reply's first acknowledges the request.
    # After a pause, the one or two that were held back pass too.
    passed = MIB - head - sum(part["bytes"] for part in record["ranges"])
    assert passed / session.segment_size in (3, 4, 5)


def test_the_module_leaves_out_of_its_keys_what_the_feed_does(sensors):
    session = connect(1)
    session.segment_size = 1300
    session.send(TO_CLIENT, b"." * 512 * KIB)
    frames = [in_vxlan(tagged(f, (0x8100, 1 + n % 3)), n % 2) for n, f in enumerate(session.frames)]
    options = ("cutoff=8K", "vlan-tracking=no", "tunnel-tracking=no")
    stats = in_two_parts(sensors.packets(*options), frames, 40)
    assert stats["flows"] == 1
    assert stats["kernel_dropped"] >= len(frames) - 45 - window_acks(512 * KIB)


def test_a_bypassed_flow_stays_in_the_module_until_its_tuple_is_reused(sensors):
    first, second = download(1, MIB, b"VERDICT"), download(1, 9 * KIB, isn=(1_000_500, 2_900_000))
    sensor = sensors.packets("+verdict=3", "deliver=packets")
    stats = in_two_parts(sensor, first + second, 4)
    assert stats["kernel_dropped"] == stats["bypassed"] == len(first) - 6
    assert sensor.stop() == first[:4] + first[-3:-1] + second
    assert payload_ranges(sensor.client.ledger()[0]) == {("to_client", "bypass"): (0, MIB)}


def test_a_full_ring_loses_tails_and_low_priorities_first(guest_bed, sensors):
    elephant = exchange(1, down=3 * MIB).frames
    fins = elephant[-3:-1]
    mice = interleave(exchange(number, down=3000).frames for number in range(2, 12))
    crowd = interleave(exchange(number, down=8000).frames for number in range(12, 72))
    urgent = exchange(99, down=10 * KIB, port=22).frames
    frames = elephant + mice + crowd + urgent
    sensor = sensors.packets(IN_ORDER, "priority=2:tcp port 22", memory=8 * MIB)
    with sensor.frozen():
        start = guest_time(guest_bed)
        play(guest_bed, frames)
        end = guest_time(guest_bed)
    stats = sensor.wait_for_packets(len(frames))
    delivered = sensor.stop()
    kept = set(delivered)
    assert delivered == [frame for frame in frames if frame in kept]
    assert set(elephant[:1000] + fins + mice + urgent) <= kept
    assert not set(elephant[-500:-10]) & kept
    assert set(crowd) - kept
    assert (stats["seen"], stats["lost"]) == (len(frames), len(frames) - len(delivered))
    (lost,) = sensor.client.uninspected()
    assert (lost["type"], lost["packets"]) == ("lost", stats["lost"])
    assert start - 30 < lost["start"] < start + 1
    assert end <= lost["end"] < end + 30


def guest_time(bed):
    return int(bed.guest.shell("date +%s"))


def test_a_tail_that_began_while_the_ring_was_calm_is_still_lost_first(guest_bed, sensors):
    """The ring is calm for the first 20 KB of each flow, and then a single flow fills it."""
    old = [exchange(number, down=40 * KIB).frames for number in range(2, 12)]
    starts, tails = interleave(flow[:30] for flow in old), interleave(flow[30:-4] for flow in old)
    young = exchange(20, down=8 * KIB).frames
    late = exchange(1, down=3 * MIB).frames + tails + young[3:]
    sensor = sensors.packets(IN_ORDER, "head=16K", memory=8 * MIB)
    play(guest_bed, starts + young[:3])
    sensor.wait_for_packets(len(starts) + 3)
    with sensor.frozen():
        play(guest_bed, late)
    sensor.wait_for_packets(len(starts) + 3 + len(late))
    kept = set(sensor.stop())
    assert set(young) <= kept
    assert with_payload(tails) and not set(with_payload(tails)) & kept
