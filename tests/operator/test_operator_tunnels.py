"""Mirrors that carry a whole network in one tunnel."""

import struct

from operator_sensor import set_mtu, watching, with_worker_counters, worker_counters
from operator_traffic import FIRST_PORT, MARKER, alerted, attack, from_client, listed, rule

from scap_traces.packets import UDP, Endpoint, ip_frame, udp_datagram
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import payload_ranges
from support.backlog import bulk
from support.engines import Suricata
from support.traffic import KIB, MIB, connect, download, in_vxlan, interleave

GRE, HAS_KEY, HAS_SEQUENCE = 47, 0x2000, 0x1000
SOURCE, COLLECTOR = Endpoint.parse("198.18.255.1", 50000), Endpoint.parse("198.18.255.2", 6081)
FLOWS, WORKERS = 10_000, 4


def in_gre(frame, key):
    header = struct.pack("!H2sI", HAS_KEY, frame[12:14], key)
    return ip_frame(SOURCE.address, COLLECTOR.address, GRE, header + frame[14:])


def in_tagged_gre(frame, key):
    return in_gre(frame[:12] + struct.pack("!HH", 0x8100, 5) + frame[12:], key)


def in_erspan(frame, session):
    header = struct.pack("!HHIHHI", HAS_SEQUENCE, 0x88BE, 0, 1 << 12, session, 0)
    return ip_frame(SOURCE.address, COLLECTOR.address, GRE, header + frame)


def in_geneve(frame, vni):
    datagram = udp_datagram(SOURCE, COLLECTOR, struct.pack("!HHI", 0, 0x6558, vni << 8) + frame)
    return ip_frame(SOURCE.address, COLLECTOR.address, UDP, datagram)


TUNNELS = [in_gre, in_tagged_gre, in_erspan, in_vxlan, in_geneve]


def decoded_by(engine_class):
    """To Snort 2.9, VXLAN and GENEVE are only UDP."""
    return TUNNELS[:3] if engine_class.name == "snort" else TUNNELS


def test_ten_thousand_flows_in_one_mirror_are_balanced_and_cut_one_by_one(
    engine_class, bed, tmp_path
):
    """Together they are far past the cutoff. Each kind of tunnel carries them all in turn."""
    engine = engine_class(tmp_path, rule() + "\n" + rule("", "udp", sid=2))
    crowd = []
    for number in range(FLOWS):
        session = connect(number)
        session.send(TO_SERVER, b"." * 20 if number % 100 else MARKER)
        crowd += session.frames
    elephant = download(FLOWS, 400 * KIB)
    suricata, kinds = engine_class is Suricata, [in_gre, in_erspan, in_vxlan, in_geneve]

    def mirrored(frames):
        """Each kind has its own port, or the engine would take its flows for the last kind's."""
        return [wrap(at_port(f, 7000 + n), 7) for n, wrap in enumerate(kinds) for f in frames]

    options = ["cutoff=8K", "memory=256M", f"threads={WORKERS if suricata else 1}"]
    options.append("tunnel-tracking=yes")
    set_mtu(bed, 1600)
    with watching(bed, engine, *options, arguments=with_worker_counters(engine)) as sensor:
        sensor.feed(mirrored(crowd + elephant[:40]))
        sensor.pour(mirrored(elephant[40:]))
    stats, records, alerts = engine.stats(), engine.ledger(), engine.alert_list()
    assert stats["flows"] == len(kinds) * (FLOWS + 1)
    assert sorted((r["src_port"], r["dst_port"], r["tunnel_id"]) for r in records) == [
        (FIRST_PORT + FLOWS, 7000 + turn, 7) for turn in range(4)
    ]
    assert stats["kernel_dropped"] >= len(kinds) * (len(elephant) - 50)
    if suricata:
        assert len({alert.flow for alert in alerts}) == len(kinds) * FLOWS // 100
        workers = worker_counters(engine)
        assert all(w["tcp"]["sessions"] > 0.9 * stats["flows"] / WORKERS for w in workers)
        assert len(workers) == WORKERS and all(
            w["tcp"]["syn"] == w["tcp"]["synack"] for w in workers
        )
    elif engine.name == "snort3":
        assert len({alert.flow for alert in alerts}) == len(kinds) * FLOWS // 100
    else:
        assert len({alert.flow for alert in alerts if alert.sid == 1}) == 2 * FLOWS // 100
        assert sum(alert.sid == 2 for alert in alerts) == 2 * FLOWS // 100


def at_port(frame, port):
    """Moves the server, and makes up for it in the urgent pointer so that the checksum holds."""
    at = 36 if from_client(frame) else 34
    urgent = (7000 - port) % 0xFFFF
    return frame[:at] + port.to_bytes(2) + frame[at + 2 : 52] + urgent.to_bytes(2) + frame[54:]


def test_tenants_with_one_tuple_do_not_cut_each_other(engine_class, bed, tmp_path):
    """The engines ignore a tunnel's id, so only a packet rule can tell what they were given."""
    protocol = "tcp-pkt" if engine_class is Suricata else "tcp"
    engine = engine_class(tmp_path, rule("", protocol) + "\n" + rule("", "udp", sid=2))
    frames = []
    for number, wrap in enumerate(TUNNELS):
        greedy, modest = connect(number), connect(number)
        greedy.send(TO_CLIENT, b"." * MIB + MARKER)
        modest.send(TO_SERVER, MARKER)
        modest.send(TO_CLIENT, b"." * (7 * KIB))
        frames += [wrap(f, 1) for f in greedy.frames] + [wrap(f, 2) for f in modest.frames]
    set_mtu(bed, 1600)
    with watching(bed, engine, "cutoff=8K", "tunnel-tracking=yes") as sensor:
        sensor.pour(frames)
    assert [record["tunnel_id"] for record in engine.ledger()] == [1] * len(TUNNELS)
    assert engine.stats()["kernel_dropped"] > len(frames) / 2
    assert alerted(engine) == set(range(len(decoded_by(engine_class))))
    # Snort 3 matches a rule for UDP against the outer datagram too.
    alerts = [a for a in engine.alert_list() if a.sid == 1 or engine.name != "snort3"]
    assert len(alerts) == len(TUNNELS)


def test_directions_with_different_tunnel_ids_are_one_flow(engine_class, bed, tmp_path):
    engine, kinds = engine_class(tmp_path, rule()), decoded_by(engine_class)
    flows = [
        [wrap(frame, 1 + from_client(frame)) for frame in attack(number, reply=400 * KIB)]
        for number, wrap in enumerate(kinds)
    ]
    options = ["threads=1", "memory=8M", "cutoff=8K"]
    set_mtu(bed, 1600)
    with watching(bed, engine, *options) as sensor:
        held = sensor.pile_up(bulk(1500 * KIB, flows=250) + interleave(flows))
    assert held["step"] == 2 and held["kernel_dropped"] > 0
    assert engine.stats()["flows"] == 250 + len(kinds)
    assert alerted(engine) == set(listed(engine)) == set(range(len(kinds)))
    assert all(payload_ranges(r)["to_client", "cutoff"][1] == 400 * KIB for r in engine.ledger())
