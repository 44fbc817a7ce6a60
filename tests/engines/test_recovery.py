"""What an overload does to a flow must end with the overload, on the real engines."""

import struct
from collections import Counter

import pytest

from scap_traces.packets import Endpoint, checksum, ip_frame
from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support import wrappings
from support.accounts import payload_ranges
from support.backlog import bulk, pile_up, play_peak
from support.engines import MARKER_RULE, Snort3
from support.running import run, worker_held
from support.traffic import KIB, MIB, connect, download, new_frames, saved

SYSLOG, PING = 2, 3
RULES = f"""{MARKER_RULE}
alert udp any any -> any 514 (msg:"u"; content:"MARKER"; sid:{SYSLOG};)
alert icmp any any -> any any (msg:"i"; content:"MARKER"; sid:{PING};)"""
NEVER_CUT = 7009
FULL_SPOOL = "2M"  # so small that a short peak fills it


def chat(session, turns=4):
    for _ in range(turns):
        session.send(TO_SERVER, b"." * 3000)
        session.send(TO_CLIENT, b"." * 3000)


def attack(session):
    """Only a reassembled stream has a marker. Snort's own pieces may divide one of the two."""
    direction = session.client.port % 2
    session.send(direction, b"....MARKER..MARKER....", split_at=[7, 15])
    session.send(1 - direction, b"ok")
    session.close()


def chat_and_end(session):
    chat(session)
    if session.client.port % 3:
        session.close(session.client.port % 3 - 1)
    else:
        session.reset()


def log(text):
    def send_lines(session):
        for _ in range(10):
            session.send(TO_SERVER, b"<13>host: " + text)

    return send_lines


def pings(text):
    """They stand for the protocols without ports."""
    src, dst = (Endpoint.parse(host, 0).address for host in ("198.18.0.77", "198.19.0.1"))
    echo = struct.pack("!HH", 1, 1) + text
    return [
        ip_frame(src, dst, 1, struct.pack("!BBH", 8, 0, checksum(b"\x08\0\0\0" + echo)) + echo)
    ] * 10


def crowd_of_heads():
    """They cannot shorten, so that other flows find no room."""
    return [frame for n in range(2000) for frame in download(1000 + n, 2800, port=NEVER_CUT)]


def small(spool):
    return ["memory=4M", f"spool-size={spool}", f"never-cut={NEVER_CUT}"]


def missed_when_calm(engine, sessions, frames):
    """Snort 3 does not reassemble a connection whose tuple it still has from one that was reset."""
    if not isinstance(engine, Snort3):
        return []
    stock = Snort3(engine.directory / "stock", RULES)
    trace = saved(stock.directory / "calm.pcap", frames)
    assert run([*stock.base_command(), "-r", trace], stock.directory)[0] == 0
    found = {max(alert.flow.src_port, alert.flow.dst_port) for alert in stock.alert_list()}
    return [session.client.port for session in sessions if session.client.port not in found]


def assert_recovery(bed, engine, spool, make_peak):
    """Returns the statistics, and the ledger's records by the client's port."""
    server = Endpoint.parse("198.19.0.1", 514)
    syslogs = [UdpSession(Endpoint.parse(f"198.18.0.{n}", 30000 + n), server) for n in range(1, 11)]
    new = [connect(number) for number in range(1, 11)]
    # The engine knows these before the peak. The first have heads in it, and the others tails.
    known = [connect(number) for number in range(11, 21)]
    long = [connect(number) for number in range(21, 31)]
    for session in long:
        chat(session, 12)
    # These end in the peak, and their tuples are used again after it.
    ended = [connect(number) for number in range(31, 37)]
    again = [connect(number, isn=(90_000_000, 80_000_000)) for number in range(31, 37)]
    before = [frame for session in known + long + ended for frame in session.frames]
    during = [frame for session in new for frame in session.frames]
    during += new_frames(new + known, chat) + new_frames(syslogs, log(b"filler")) + pings(b"filler")
    during += new_frames(long, lambda session: session.send(TO_CLIENT, b"." * 100 * KIB))
    during += new_frames(ended, chat_and_end)
    peak = make_peak(during)
    sessions = new + known + long + again
    after = [frame for session in again for frame in session.frames]
    after += new_frames(syslogs, log(b"MARKER")) + new_frames(sessions, attack) + pings(b"MARKER")
    stats = play_peak(bed, engine, small(spool), before, peak, after)

    alerts = engine.alert_list()
    found = Counter(max(a.flow.src_port, a.flow.dst_port) for a in alerts if a.sid != PING)
    assert [found[session.client.port] for session in syslogs] == [10] * 10
    missed = [s.client.port for s in sessions if not found[s.client.port]]
    assert missed == missed_when_calm(engine, again, before + during + after)
    assert sum(alert.sid == PING for alert in alerts) == 10
    records = {record.get("src_port"): record for record in engine.losses()}
    assert not engine.unusable()
    return stats, records


def assert_ranges(records, reason):
    """The ledger has what the syslogs sent in the peak, and nothing of what they sent after."""
    for number in range(1, 11):
        assert payload_ranges(records[30000 + number]) == {("to_server", reason): (0, 160)}


@pytest.mark.parametrize("spool", [FULL_SPOOL, pytest.param("0", marks=pytest.mark.full)])
def test_flows_that_found_no_room_are_inspected_after_the_peak(bed, engine_class, tmp_path, spool):
    def make_peak(during):
        return crowd_of_heads() + during

    stats, records = assert_recovery(bed, engine_class(tmp_path, RULES), spool, make_peak)
    assert_ranges(records, "memory")
    for number in range(1, 11):
        assert payload_ranges(records[20000 + number]) == {
            ("to_server", "memory"): (0, 12000),
            ("to_client", "memory"): (0, 12000),
        }
    assert all(20000 + number in records for number in range(11, 31))
    assert stats["kernel_dropped"]


def test_flows_that_were_passed_over_are_inspected_after_the_peak(bed, engine_class, tmp_path):
    def make_peak(during):
        crowd = [frame for n in range(600) for frame in download(1000 + n, 6 * KIB)]
        return crowd[:1600] + during + crowd[1600:]

    _, records = assert_recovery(bed, engine_class(tmp_path, RULES), "0", make_peak)
    # Chance spares some of them their first datagram, or all.
    shortened = [port for port in range(30001, 30011) if port in records]
    assert shortened
    for port in shortened:
        assert payload_ranges(records[port]) in [
            {("to_server", "scanned"): (at, 160)} for at in (0, 16)
        ]
    # The connections were parked: delivered whole if the engine had time soon, and else thinned.
    for port in records.keys() & range(20001, 20011):
        assert {part["reason"] for part in records[port]["ranges"]} == {"scanned"}


def test_wrapped_flows_are_inspected_after_the_peak(bed, engine_class, tmp_path):
    """Each wrapping has one connection that began before the peak, and one that began in it."""
    engine = engine_class(tmp_path)
    kinds = 2 * wrappings.opened_by(engine)
    sessions = [wrappings.open_session(number, kind) for number, kind in enumerate(kinds)]
    known, new = sessions[: len(kinds) // 2], sessions[len(kinds) // 2 :]

    def sent_by(some):
        frames = []
        for session in some:
            frames += wrappings.wrapped(session, kinds[sessions.index(session)])
            session.frames.clear()
        return frames

    before = sent_by(known)
    for session in sessions:
        chat(session)
    peak = crowd_of_heads() + sent_by(sessions)
    for session in sessions:
        attack(session)
    play_peak(bed, engine, small(FULL_SPOOL), before, peak, sent_by(sessions))

    found = {max(alert.flow.src_port, alert.flow.dst_port) for alert in engine.alert_list()}
    missed = [kind.name for n, kind in enumerate(kinds) if sessions[n].client.port not in found]
    assert missed == []
    listed = {record["src_port"] for record in engine.uninspected()}
    assert listed >= {session.client.port for session in new}


def reused(number, size):
    """Bulk data, a reset, and an attack in a new connection on the same tuple."""
    first = connect(number)
    first.send(TO_SERVER, b"." * size)
    first.reset()
    return first.frames + download(number, 10, request=b"MARKER", isn=(90_000_000, 80_000_000))


@pytest.mark.parametrize("spool", ["0", pytest.param(FULL_SPOOL, marks=pytest.mark.full)])
def test_a_reset_and_a_syn_do_not_turn_a_tail_into_heads(bed, engine_class, tmp_path, spool):
    engine = engine_class(tmp_path)
    frames = bulk(2 * MIB, flows=2, first=3000) if spool != "0" else []
    frames += [frame for number in range(1, 9) for frame in reused(number, 700 * KIB)]
    frames += [frame for n in range(1000) for frame in download(1000 + n, 1000, request=b"MARKER")]
    options = ["threads=1", "memory=8M", f"spool-size={spool}", "max-delay=10min"]
    with engine.listen(bed, options=options) as running:
        with worker_held(running.process.pid):
            stats = pile_up(bed, engine, frames, running.process.pid)
        engine.wait_for_packets(len(frames))
        running.stop()
    assert stats["shed"] and not stats["lost"]
    found = {port - 20000 for _, port in engine.alerts()}
    assert len(found & set(range(1000, 2000))) == 1000
    assert found >= set(range(1, 9))
    assert engine.ledger()
