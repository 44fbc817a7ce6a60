"""What the real engines still find when the overload lasts and the spool has filled."""

import time
from collections import Counter

import pytest

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.backlog import SMALL_SPOOL, bulk, pile_up
from support.engines import Snort3, Suricata
from support.evidence import event_rules
from support.running import worker_held
from support.sending import pour
from support.traffic import KIB, MIB, connect, exchange, in_vxlan, interleave

MARKER = b"an-inert-marker-4711"
ALERT = b"a-first-alert-0815"
RAW, URI, HEADER, FIRST = 1, 2, 3, 4
RULES = f"""
alert tcp any any -> any any (msg:"m"; flow:established; content:"{MARKER.decode()}"; sid:1;)
alert tcp any any -> any 80 (msg:"m"; flow:established; content:"/inert-uri"; http_uri; sid:2;)
alert tcp any 80 -> any any (msg:"m"; flow:established; content:"X-Inert: 1"; http_header; sid:3;)
alert tcp any any -> any any (msg:"m"; flow:established; content:"{ALERT.decode()}"; sid:4;)
"""
# The backlog's age must not depend on how long the machine takes to pour it.
OPTIONS = ["threads=1", "memory=4M", SMALL_SPOOL, "max-delay=10min"]
# So much that the cutoff is down to a few heads when the test's own flows begin.
BURDEN = bulk(12 * MIB, flows=6)


def found(engine):
    """How many rules have alerted on each of connect's numbers."""
    pairs = {(a.sid, max(a.flow.src_port, a.flow.dst_port) - 20000) for a in engine.alert_list()}
    return Counter(sid for sid, _ in pairs)


def under_overload(bed, engine, frames, *options):
    frames = BURDEN + frames
    if isinstance(engine, Suricata):
        # As shipped it reassembles only a flow's first MiB, also when calm.
        engine.arguments += ["--set", "stream.reassembly.depth=0"]
    with engine.listen(bed, options=[*OPTIONS, *options]) as running:
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(running.process.pid):
            held = pile_up(bed, engine, frames, running.process.pid)
        stats = engine.wait_for_packets(len(frames))
        running.stop()
    assert stats["lost"] == 0
    return held


def deep_attacks(count, port=7000):
    """In both directions, whole and divided, each far more than a window past any other."""
    sessions = [connect(number, port) for number in range(count)]
    for number, session in enumerate(sessions):
        direction, divided_at = (TO_CLIENT, TO_SERVER)[number % 2], number // 2 * 5
        session.send(direction, b"." * (MIB + number * 777))
        session.segment(direction, payload=b"." * 900 + MARKER[:divided_at])
        session.segment(direction, payload=MARKER[divided_at:] + b"." * 900)
        session.send(direction, b"." * (300 * KIB))
        session.close()
    return interleave(session.frames for session in sessions)


def test_short_flows_with_a_hit_are_chosen_from_a_crowd(engine_class, bed, tmp_path):
    def short(number):
        session = connect(number, 7000)
        session.send(TO_SERVER, b"." * 3000 + (b"" if number % 100 else MARKER) + b"." * 100)
        session.close()
        return session.frames

    crowd = [frame for number in range(10, 2010) for frame in short(number)]
    # Their handshakes are long gone when these speak.
    whole, divided, fragmented = late = [connect(number, 7000) for number in range(3)]
    divided.segment(TO_SERVER, payload=b"." * 900 + MARKER[:9])
    early = [frame for session in late for frame in session.frames]
    for session in late:
        session.frames.clear()
    whole.send(TO_SERVER, MARKER)
    divided.segment(TO_SERVER, payload=MARKER[9:] + b"." * 900)
    fragmented.send(TO_SERVER, b"." * 600 + MARKER + b"." * 600, fragment_at=[608])
    for session in late:
        session.close()
    middle = len(crowd) // 3
    frames = crowd[:middle] + early + crowd[middle:] + [f for one in late for f in one.frames]
    engine = engine_class(tmp_path, RULES)
    stats = under_overload(bed, engine, frames)
    assert stats["flows_passed_over"] > 1000
    assert found(engine) == {RAW: 20 + len(late)}


def test_attacks_far_past_the_cutoff_are_rescued(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    held = under_overload(bed, engine, deep_attacks(8))
    assert found(engine) == {RAW: 8}
    assert (held["step"], held["rescues"], held["kernel_dropped"]) == (3, 8, 0)
    assert held["shed"] == held["shed_by"]["scanned"]
    reasons = {part["reason"] for record in engine.losses() for part in record["ranges"]}
    assert reasons == {"scanned"}


def test_the_cutoff_alone_misses_them(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    held = under_overload(bed, engine, deep_attacks(8), "triage=no")
    assert found(engine) == {}
    assert (held["step"], held["shed_by"]["scanned"]) == (4, 0)


def test_suricata_sees_the_gaps_and_nothing_else_amiss(bed, tmp_path):
    engine = Suricata(tmp_path, RULES + event_rules("stream"))
    under_overload(bed, engine, deep_attacks(8))
    assert found(engine) == {RAW: 8} and engine.counters()["tcp"]["ack_unseen_data"]
    assert {flow["tcp"]["state"] for flow in engine.events("flow") if "tcp" in flow} == {"closed"}


def test_a_tunnelled_attack_is_rescued(bed, tmp_path):
    engine, session = Suricata(tmp_path, RULES), connect(1)
    session.segment_size = 1300
    session.send(TO_CLIENT, b"." * MIB + MARKER + b"." * (100 * KIB))
    session.close()
    under_overload(bed, engine, [in_vxlan(frame, 7) for frame in session.frames])
    assert found(engine) == {RAW: 1}


def test_the_kernel_cuts_what_cannot_be_scanned(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    held = under_overload(bed, engine, deep_attacks(2), "triage-rate=64K")
    # The statistics show step 4 only for a second after the last tail that could not be scanned.
    assert "cutting the tails of long flows" in (tmp_path / "output.log").read_text()
    assert held["kernel_dropped"] > held["shed"] / 2 > held["shed_by"]["scanned"]
    engine.ledger()


def late_requests():
    """The URI is encoded, so that only an HTTP parser that is in step finds it."""
    sessions = [connect(number, 80) for number in range(4)]
    for number, session in enumerate(sessions):
        for _ in range(2):
            exchange(session, upload=number % 2 * MIB, download=MIB)
        exchange(session, b"/%69nert%2d%75ri", header=b"X-Inert: 1\r\n", download=200)
        session.close()
    return interleave(session.frames for session in sessions)


@pytest.mark.parametrize("triage", ["yes", "no"])
def test_a_late_request_and_its_response_are_parsed(engine_class, bed, tmp_path, triage):
    engine = engine_class(tmp_path, RULES)
    held = under_overload(bed, engine, late_requests(), f"triage={triage}")
    # After a gap Snort no longer finds where a response begins, and Snort 3 not a request either.
    requests = 2 if engine_class is Snort3 else 4
    assert found(engine) == {URI: requests} | ({HEADER: 4} if engine_class is Suricata else {})
    assert (held["kernel_dropped"] > 0) == (triage == "no")
    engine.ledger()


def test_without_renewed_heads_they_are_not(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    under_overload(bed, engine, late_requests(), "triage=no", "renewed-heads=0")
    assert found(engine)[URI] == 2


def resume_after(bed, engine, session, *options, condition):
    """Cuts the session in the kernel, lets the engine catch up, and sends an attack."""
    session.send(TO_CLIENT, b"." * (8 * MIB))
    first = len(session.frames)
    session.send(TO_CLIENT, b"." * (100 * KIB) + MARKER + b"." * (100 * KIB))
    session.close()
    with engine.listen(bed, options=[*OPTIONS, "triage=no", *options]) as running:
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(running.process.pid):
            held = pile_up(bed, engine, session.frames[:first], running.process.pid)
        assert held["kernel_dropped"] > 0
        engine.wait_for_packets(first)
        calm = time.time()
        engine.wait_for(lambda stats: condition(stats, calm))
        pour(bed, session.frames[first:], running.process.pid)
        stats = engine.wait_for_packets(len(session.frames))
        running.stop()
    engine.ledger()
    return stats


def test_a_cut_flow_is_inspected_again_once_it_is_calm(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, RULES)
    stats = resume_after(bed, engine, connect(1), condition=lambda s, calm: s["time"] > calm + 2)
    assert found(engine) == {RAW: 1}
    assert stats["resumptions"] == 1


@pytest.mark.parametrize("kind", [Suricata, Snort3], ids=lambda kind: kind.name)
def test_an_alert_promotes_its_flow(bed, tmp_path, kind):
    engine, session = kind(tmp_path, RULES), connect(1)
    session.send(TO_CLIENT, ALERT)
    resume_after(bed, engine, session, condition=lambda stats, _: stats["promotions"] == 1)
    assert found(engine) == {FIRST: 1, RAW: 1}
