"""Signatures that lie across IP fragments, which come last first among whole packets."""

from operator_sensor import SMALL, watching
from operator_traffic import MARKER, alerted, connect6, rule

from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support.backlog import bulk
from support.engines import Suricata
from support.traffic import KIB, MIB, connect, interleave

RULES = rule("flow:established,only_stream;") + "\n" + rule("", "udp", sid=2)
PAYLOAD = b"." * 390 + MARKER + b"." * 700
PIECES = {"fragment_at": [400, 800], "last_first": True}


def opened(number):
    return (connect, connect6)[number % 2](number)


def in_a_request(number):
    session = opened(number)
    session.send(TO_SERVER, b"whole")
    session.send(TO_SERVER, PAYLOAD, **PIECES)
    session.send(TO_SERVER, b"whole")
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames


def after_a_long_reply(number):
    session = opened(number)
    session.send(TO_SERVER, b"whole")
    session.send(TO_CLIENT, b"." * (400 * KIB))
    session.send(TO_SERVER, PAYLOAD, **PIECES)
    session.send(TO_CLIENT, b"ok")
    session.close()
    return session.frames


def deep_in_datagrams(number):
    ends = opened(number)
    session = UdpSession(ends.client, ends.server)
    for _ in range(200):
        session.send(TO_SERVER, b"." * 1000)
    session.send(TO_SERVER, PAYLOAD, **PIECES)
    session.send(TO_SERVER, b"." * 1000)
    return session.frames


def deep_in_a_stream(number):
    session = opened(number)
    session.send(TO_CLIENT, b"." * (400 * KIB))
    session.send(TO_CLIENT, PAYLOAD, **PIECES)
    session.send(TO_CLIENT, b"." * (10 * KIB))
    session.close()
    return session.frames


def attacks(kinds, each=4):
    return interleave(kinds[number // each](number) for number in range(each * len(kinds)))


def found(engine):
    return alerted(engine) | alerted(engine, sid=2)


def assert_all_reassembled(engine, output, datagrams):
    if isinstance(engine, Suricata):
        defrag = engine.counters()["defrag"]
        assert sum(defrag[version]["fragments"] for version in ("ipv4", "ipv6")) == 3 * datagrams
        assert sum(defrag[version]["reassembled"] for version in ("ipv4", "ipv6")) == datagrams
    elif engine.name == "snort3":
        assert f"total_frags: {3 * datagrams}\n" in output
        assert f" reassembled: {datagrams}\n" in output
    else:
        assert f"Total Fragments: {3 * datagrams}\n" in output
        assert f"Frags Reassembled: {datagrams}\n" in output


def test_the_alert_fires_on_any_worker_when_a_cutoff_takes_the_packets_around(
    engine_class, bed, tmp_path
):
    engine, workers = engine_class(tmp_path, RULES), 4 if engine_class is Suricata else 1
    with watching(bed, engine, "cutoff=8K", f"threads={workers}") as sensor:
        sensor.pour(attacks([in_a_request, after_a_long_reply, deep_in_datagrams], each=12))
    assert engine.stats()["kernel_dropped"] > sensor.sent / 2
    assert found(engine) == set(range(36))
    assert_all_reassembled(engine, sensor.output, 36)


def test_the_alert_fires_under_overload(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    kinds = [in_a_request, after_a_long_reply, deep_in_datagrams, deep_in_a_stream]
    with watching(bed, engine, *SMALL) as sensor:
        sensor.pile_up(bulk(12 * MIB, flows=6) + attacks(kinds))
    assert engine.stats()["shed"] > sensor.sent / 2
    assert found(engine) == set(range(16))
    assert_all_reassembled(engine, sensor.output, 16)


def test_a_flood_of_datagrams_is_shed_in_whole_datagrams(engine_class, bed, tmp_path):
    """Several times the memory, in either order, of which no cutoff may take anything."""
    sessions = [UdpSession(ends.client, ends.server) for ends in map(opened, range(40))]
    frames = []
    for turn in range(120):
        for number, session in enumerate(sessions):
            session.send(TO_SERVER, b"." * 1400, **PIECES | {"last_first": (turn + number) % 3})
            frames += session.frames[-3:]
    engine = engine_class(tmp_path, RULES)
    with watching(bed, engine, *SMALL) as sensor:
        sensor.pile_up(frames)
    delivered = engine.stats()["delivered"]
    assert 0 < delivered < len(frames) / 2 and delivered % 3 == 0
    assert_all_reassembled(engine, sensor.output, delivered // 3)
    engine.ledger()
