"""What an overload does to a flow must end with the overload, on the real engines."""

import time

import pytest

from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, UdpSession
from support.accounts import payload_ranges
from support.backlog import bulk, pile_up, pour
from support.engines import MARKER_RULE
from support.running import worker_held
from support.traffic import KIB, MIB, connect, download, interleave

TCP, SYSLOG = 1, 2
RULES = f'{MARKER_RULE}\nalert udp any any -> any 514 (msg:"u"; content:"MARKER"; sid:{SYSLOG};)'
CALM_SECONDS = 3
# The spool is as small as it can be, so that a short peak fills it.
SPOOLS = pytest.mark.parametrize("spool", ["2M", "0"], ids=["full-spool", "no-spool"])


def new_frames(sessions, act):
    """Lets each session act, and returns what they have sent in turns."""
    sent = []
    for session in sessions:
        begun = len(session.frames)
        act(session)
        sent.append(session.frames[begun:])
    return interleave(sent)


def chat(session):
    for _ in range(4):
        session.send(TO_SERVER, b"." * 3000)
        session.send(TO_CLIENT, b"." * 3000)


def attack(session):
    """Only a reassembled stream has the marker."""
    direction = session.client.port % 2
    session.send(direction, b"....MARKER....", split_at=[7])
    session.send(1 - direction, b"ok")
    session.close()


def log(text):
    def send_lines(session):
        for _ in range(10):
            session.send(TO_SERVER, b"<13>host: " + text)

    return send_lines


@SPOOLS
def test_flows_that_began_in_a_peak_are_inspected_after_it(bed, engine_class, tmp_path, spool):
    engine = engine_class(tmp_path, RULES)
    server = Endpoint.parse("198.19.0.1", 514)
    syslogs = [UdpSession(Endpoint.parse(f"198.18.0.{n}", 30000 + n), server) for n in range(1, 11)]
    refused = [connect(number) for number in range(1, 11)]
    # The engine knows these, which then run out of room in mid-head.
    known = [connect(number) for number in range(11, 21)]
    before = [frame for session in known for frame in session.frames]
    # Each head has the rule's literal, so that screening cannot make room.
    peak = interleave(download(1000 + n, 12 * KIB, request=b"MARKER") for n in range(800))
    peak += [frame for session in refused for frame in session.frames]
    peak += new_frames(refused + known, chat) + new_frames(syslogs, log(b"MARKER"))
    after = new_frames(syslogs, log(b"MARKER")) + new_frames(refused + known, attack)
    options = ["threads=1", "memory=4M", f"spool-size={spool}", "max-delay=10min"]
    with engine.listen(bed, options=options) as running:
        pid = running.process.pid
        pour(bed, before, pid)
        engine.wait_for_packets(len(before))
        with worker_held(pid):
            pile_up(bed, engine, peak, pid, earlier=len(before))
        engine.wait_for_packets(len(before) + len(peak))
        calm = engine.wait_for(lambda stats: stats["step"] == 0)
        time.sleep(CALM_SECONDS)
        pour(bed, after, pid)
        engine.wait_for_packets(len(before) + len(peak) + len(after))
        running.stop()

    alerts, stats = engine.alert_list(), engine.stats()
    ports = [{alert.flow.src_port, alert.flow.dst_port} for alert in alerts]
    assert [sum(s.client.port in pair for pair in ports) for s in syslogs] == [10] * 10
    assert all(any(s.client.port in pair for pair in ports) for s in refused + known)
    assert stats["shed"] == calm["shed"] and stats["kernel_dropped"] > 0 == stats["lost"]
    records = {record["src_port"]: record for record in engine.ledger() if "src_port" in record}
    for session in refused:
        record = records[session.client.port]
        assert record["reintroduced"] == 1
        assert payload_ranges(record) == {
            ("to_server", "memory"): (0, 12000),
            ("to_client", "memory"): (0, 12000),
        }
    for session in syslogs:
        assert payload_ranges(records[session.client.port]) == {("to_server", "memory"): (0, 160)}
    assert any(session.client.port in records for session in known)


def reused(number, size):
    """Bulk data, a reset, and an attack in a new connection on the same tuple."""
    first = connect(number)
    first.send(TO_SERVER, b"." * size)
    first.reset()
    return first.frames + download(number, 10, request=b"MARKER", isn=(90_000_000, 80_000_000))


@SPOOLS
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
