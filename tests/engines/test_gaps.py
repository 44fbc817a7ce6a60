"""The engines' TCP windows follow a connection through a cut, however it is paced or wrapped."""

from collections import Counter

import pytest

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support import wrappings
from support.backlog import SMALL_SPOOL, bulk, play_peak
from support.engines import Suricata
from support.evidence import witness
from support.traffic import KIB, MIB, connect, download, exchange, interleave, new_frames, saved

SEGMENT = 1200
BODY = 480 * SEGMENT
RULE = (
    'alert tcp any any -> any 80 (msg:"u"; flow:established; content:"/inert-uri"; http_uri; '
    "sid:1;)"
)
REFUSING = ["memory=4M", "spool-size=0", "triage=no", "never-cut=7000"]
REQUEST = b"GET %s HTTP/1.1\r\nHost: a.example\r\n\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"


def burst(session, segments):
    for _ in range(segments):
        session.segment(TO_CLIENT, payload=b"." * SEGMENT)


def steadily(session):
    session.send(TO_CLIENT, b"." * BODY)


def with_stalls(session):
    """The window shrinks to nothing, and opens again with an ACK of no new data."""
    window = session.window
    for _ in range(BODY // SEGMENT // 48):
        for left in reversed(range(0, 48, 4)):
            burst(session, 4)
            session.window = left and left * SEGMENT + 128
            session.segment(TO_SERVER)
        session.window = window
        session.segment(TO_SERVER)


def with_leaps(session):
    """After a few ACKs for little, the receiver acknowledges a whole window at once."""
    for _ in range(BODY // SEGMENT // 60):
        for segments in (2, 2, 2, 54):
            burst(session, segments)
            session.segment(TO_SERVER)


PACES = [
    ({"window": 4 * KIB}, steadily),
    ({"window": 64 * KIB}, steadily),
    ({"window": 64 * KIB, "ack_lag": 40}, steadily),
    ({"window": 4 * MIB}, steadily),
    ({"window": 48 * SEGMENT + 128}, with_stalls),
    ({"window": 64 * KIB}, with_leaps),
]
WRAPS = [wrappings.plain, wrappings.pppoe, wrappings.in_gre("0000 6558")]


def ask_again(session):
    """The URI is encoded, so that only an HTTP parser that is in step finds it."""
    session.send(TO_SERVER, REQUEST % b"/%69nert%2d%75ri", split_at=[9])
    session.send(TO_CLIENT, RESPONSE % 0)
    session.close()


def conversations(paces=PACES):
    """Returns each connection's frames up to the end of a long response, and those after it."""
    firsts, rests = [], []
    for number in range(len(paces) * len(WRAPS)):
        (settings, send_body), wrap = paces[number // len(WRAPS)], WRAPS[number % len(WRAPS)]
        session = connect(number, 80, **settings)
        session.segment_size = SEGMENT
        session.send(TO_SERVER, REQUEST % b"/")
        session.send(TO_CLIENT, RESPONSE % BODY)
        send_body(session)
        firsts.append([wrap(frame) for frame in session.frames])
        rests.append([wrap(frame) for frame in new_frames([session], ask_again)])
    return interleave(firsts), interleave(rests)


def assert_each_asked_again(engine, paces=PACES):
    """The engine alerts on whatever it finds amiss too, such as a segment outside its window."""
    raised = Counter((alert.sid, alert.flow.src_port) for alert in engine.alert_list())
    assert raised == {(1, 20000 + number): 1 for number in range(len(paces) * len(WRAPS))}
    assert not engine.unusable()


@pytest.mark.parametrize("triage", ["yes", "no"])
def test_a_request_after_an_overload_is_parsed(engine_class, bed, tmp_path, triage):
    engine, (firsts, rests) = witness(engine_class, tmp_path, RULE), conversations()
    options = ["memory=8M", SMALL_SPOOL, f"triage={triage}"]
    stats = play_peak(bed, engine, options, [], bulk(8 * MIB, flows=40) + firsts, rests)
    assert_each_asked_again(engine)
    assert stats["shed"] > len(firsts) / 2 and (stats["kernel_dropped"] > 0) == (triage == "no")


def test_so_is_one_after_a_fixed_cutoff(engine_class, tmp_path):
    engine, (firsts, rests) = witness(engine_class, tmp_path, RULE), conversations()
    engine.read(saved(tmp_path / "trace.pcap", firsts + rests), options=["cutoff=8K"])
    assert_each_asked_again(engine)
    assert engine.stats()["filtered"] > len(firsts) * 3 / 4


def test_a_divided_hit_is_found_where_only_one_direction_is_seen(bed, tmp_path):
    rule = 'alert tcp any any -> any any (msg:"m"; content:"an-inert-marker"; sid:1;)'
    engine, session = Suricata(tmp_path, rule), connect(1)
    engine.arguments += ["--set", "stream.async-oneside=true"]
    session.send(TO_SERVER, b"." * (400 * KIB))
    session.send(TO_SERVER, b"." * 900 + b"an-inert-marker" + b"." * 900, split_at=[908])
    session.send(TO_SERVER, b"." * (100 * KIB))
    session.close()
    seen = [frame for frame in session.frames if frame[26:30] == session.client.address]
    play_peak(bed, engine, ["memory=8M", SMALL_SPOOL], [], bulk(8 * MIB, flows=40) + seen, [])
    assert engine.alerts() == {(1, session.client.port): 1}
    assert session.client.port in {record["src_port"] for record in engine.uninspected()}


def short_flows(size):
    """All heads, which cannot shorten, so that new connections are soon refused."""
    return [frame for n in range(size // (10 * KIB)) for frame in download(1000 + n, 10 * KIB)]


def test_a_connection_that_was_refused_from_its_start_is_parsed_afterwards(
    engine_class, bed, tmp_path
):
    """An engine learns the protocol from the first message each way."""
    paces = PACES[1:4]  # whose windows can all be parked
    engine, (firsts, rests) = witness(engine_class, tmp_path, RULE), conversations(paces)
    stats = play_peak(bed, engine, REFUSING, [], short_flows(6 * MIB) + firsts, rests)
    assert_each_asked_again(engine, paces)
    assert stats["shed_by"]["memory"] > len(firsts) / 2


def test_one_that_has_lost_windows_and_messages_goes_on_without_false_alerts(bed, tmp_path):
    rule = 'alert tcp any any -> any any (msg:"m"; flow:established; content:"MARKER"; sid:1;)'
    engine, session = witness(Suricata, tmp_path, rule), connect(1, 80, window=4 * KIB)
    exchange(session)
    before = session.frames.copy()
    for _ in range(3):
        exchange(session, download=300_000)
    during = session.frames[len(before) :]
    session.send(TO_CLIENT, b"....MARKER....", split_at=[7])
    session.close()
    after = session.frames[len(before) + len(during) :]
    # The last response is still under way when the load ends.
    during, after = during[:-100], during[-100:] + after
    play_peak(bed, engine, REFUSING, before, short_flows(6 * MIB) + during, after)
    assert [alert.sid for alert in engine.alert_list()] == [1]


def test_a_reset_at_the_end_of_a_cut_frees_the_tuple(engine_class, bed, tmp_path):
    """Suricata takes a reset only where it expects the next byte, which it was never shown."""
    engine = witness(engine_class, tmp_path, RULE)
    ended = [connect(number, 80) for number in range(4)]
    for number, session in enumerate(ended):
        session.send(TO_SERVER, b"." * 1000)
        session.send(number % 2, b"." * 900 * KIB)
    before = [frame for session in ended for frame in session.frames[:8]]
    during = interleave(session.frames[8:] for session in ended)
    during += new_frames(ended, lambda session: session.reset(session.client.port % 2))
    again = [connect(number, 80, isn=(90_000_000, 80_000_000)) for number in range(4)]
    for session in again:
        ask_again(session)
    after = interleave(session.frames for session in again)
    stats = play_peak(bed, engine, REFUSING, before, short_flows(6 * MIB) + during, after)
    assert stats["kernel_dropped"] > len(during) / 2
    assert engine.alerts().keys() >= {(1, session.client.port) for session in again}
