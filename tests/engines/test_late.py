"""Late must still mean inspected: attacks that wait for several of the engine's timeouts."""

import time
from itertools import count

import pytest

from scap_traces import crafted
from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession
from support.backlog import bulk, paging
from support.engines import MARKER_RULE, Snort, Suricata
from support.running import worker_held
from support.sending import Link
from support.stalls import listen_with_stalls, serve_late, slow_rules, sure_offence
from support.traffic import MIB, download, interleave, new_frames, tagged
from support.wrappings import in_gre

TIMEOUT = 3  # well over the time between the two parts of an attack on the wire
WAIT = 3 * TIMEOUT
URGENT = "priority=2:tcp port 22"
MARKER, SPLIT, STRADDLING, BODY = 1, 2, 3, 4
RULES = f"""{MARKER_RULE}
alert tcp any any -> any any (msg:"s"; flow:established; content:"SPLIT-LATE"; sid:{SPLIT};)
alert tcp any any -> any any (msg:"a"; flow:established; content:"BEFORE-AFTER"; sid:{STRADDLING};)
"""
HTTP_RULE = (
    'alert http any any -> any any (msg:"h"; http.uri; content:"/early"; '
    f'http.request_body; content:"LATE-BODY"; sid:{BODY};)'
)
EARLY = b"POST /early HTTP/1.1\r\nHost: example.test\r\nContent-Length: 40\r\n\r\nBEFORE"
LATE = b"-AFTER MARKER LATE-BODY SPLIT-LATE"
CLIENT = "198.18.200.1"


class Attacks:
    """Connections that begin before a wait and attack after it: IPv4, IPv6 and VLAN in turn."""

    def __init__(self, first=0, number=30, wrap=lambda frame: frame):
        self.ports = set(range(20000 + first, 20000 + first + number))
        beginnings, rests = [], []
        for port in sorted(self.ports):
            hosts = ("2001:db8::1", "2001:db8::2") if port % 3 == 1 else (CLIENT, "198.19.0.1")
            session = TcpSession(Endpoint.parse(hosts[0], port), Endpoint.parse(hosts[1], 7000))
            session.handshake()
            session.send(TO_SERVER, EARLY)
            session.segment(TO_CLIENT)
            split = len(session.frames)
            session.send(TO_SERVER, LATE, split_at=[len(LATE) - 4])
            session.send(TO_CLIENT, b"HTTP/1.1 204 No Content\r\n\r\n")
            session.close()
            frames = [wrap(tagged(f, (0x8100, 7)) if port % 3 == 2 else f) for f in session.frames]
            beginnings.append(frames[:split])
            rests.append(frames[split:])
        self.beginnings, self.rests = interleave(beginnings), interleave(rests)


class BusyLink(Link):
    def __init__(self, bed, engine, running):
        super().__init__(bed, engine, running)
        self.numbers = count(2000)

    def keep_busy(self, port):
        """Newer traffic, by which an engine can tell that time has passed."""
        end = time.monotonic() + WAIT
        while time.monotonic() < end:
            time.sleep(0.2)
            self.send(interleave(download(next(self.numbers), 10, port=port) for _ in range(3)))


def forgetful(engine_class, directory, more_rules=""):
    engine = engine_class(directory, RULES + more_rules + HTTP_RULE * (engine_class is Suricata))
    engine.forget_after(TIMEOUT)
    return engine


def found(engine, sid):
    return {port for raised, port in engine.alerts() if raised == sid}


def unreassembled(engine):
    return {
        record["src_port"]
        for record in engine.ledger()
        if any(part["reason"] == "unreassembled" for part in record.get("ranges", []))
    }


def check_inspected(engine, ports, forgotten=frozenset()):
    """The forgotten connections' attacks may be missed, and the ledger must own up to that."""
    for sid in (MARKER, SPLIT, STRADDLING, *[BODY] * isinstance(engine, Suricata)):
        assert found(engine, sid) >= ports - forgotten
    assert engine.stats()["seen"] == engine.stats()["delivered"]
    assert unreassembled(engine) & ports == forgotten


def wait_behind_others(bed, engine, begun, late, *options, newer_port=22):
    options = ["threads=1", URGENT, *paging(engine.directory), *options]
    with engine.listen(bed, options=options) as running:
        link = BusyLink(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        # All heads: the first half fills the queue, and the second pushes the attacks to the disk.
        filler = bulk(6 * MIB, flows=600)
        half = len(filler) // 2
        link.send(begun.beginnings)
        link.drain()
        with worker_held(link.pid):
            link.send(filler[:half] + begun.rests + late + filler[half:])
            link.keep_busy(newer_port)
            assert engine.stats()["spool_packets"] > half
        link.drain()
        running.stop()


@pytest.mark.parametrize("newer_port", [7000, 22], ids=["in-turn", "overtaken"])
def test_a_paged_attack_is_found(engine_class, bed, tmp_path, newer_port):
    engine, begun, whole = forgetful(engine_class, tmp_path), Attacks(), Attacks(first=100)
    wait_behind_others(bed, engine, begun, whole.beginnings + whole.rests, newer_port=newer_port)
    # Snort's clock cannot be held, and a higher priority does not wait for it.
    is_forgotten = engine_class is not Suricata and newer_port == 22
    check_inspected(engine, begun.ports | whole.ports, begun.ports if is_forgotten else set())


def test_suricata_keeps_paged_flows_without_a_packet_logger_of_its_own(bed, tmp_path):
    """With no alert log, a flow's record tells whether the engine saw it whole."""
    engine, begun = forgetful(Suricata, tmp_path), Attacks()
    engine.use_outputs("{eve-log: {enabled: yes, filename: eve.json, types: [flow]}}")
    wait_behind_others(bed, engine, begun, [])
    flows = [event for event in engine.events("flow") if event["src_port"] in begun.ports]
    assert len(flows) == len(begun.ports) and all(event["flow"]["alerted"] for event in flows)
    assert not engine.events("alert")


def test_late_payload_that_suricata_had_no_memory_for_is_listed(bed, tmp_path):
    """Nothing is acknowledged until all have sent, so their buffers do not fit together."""
    engine, ports = Suricata(tmp_path, RULES), set(range(20000, 20300))
    engine.arguments += ["--set", "stream.reassembly.memcap=1mb"]
    sessions, backlog, filler = [], [], b"." * 1400
    for port in sorted(ports):
        session = TcpSession(Endpoint.parse(CLIENT, port), Endpoint.parse("198.19.0.1", 7000))
        session.handshake()
        for part in (filler, filler, filler + b"BEFORE", b"-AFTER" + filler):
            session.segment(TO_SERVER, payload=part)
        sessions.append(session)
        backlog += session.frames
    backlog += new_frames(sessions, TcpSession.close)
    with engine.listen(bed, options=["threads=1"]) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(link.pid):
            link.send(backlog)
            engine.wait_for(lambda stats: stats["backlog_ms"] > 1500)
        link.drain()
        running.stop()
    missed = ports - found(engine, STRADDLING)
    assert missed and missed != ports
    assert unreassembled(engine) == missed


def test_a_deferred_attack_is_found(engine_class, bed, tmp_path):
    engine, begun = forgetful(engine_class, tmp_path, slow_rules(engine_class)), Attacks()
    slow = sure_offence(engine)
    *offences, last_offence = (
        crafted.connection([slow], Endpoint.parse(CLIENT, port)).frames for port in range(1, 6)
    )
    options = ["threads=1", "watchdog-share=1", "max-delay=10min", *paging(tmp_path, "32M")]
    with listen_with_stalls(engine, bed, options) as running:
        link = BusyLink(bed, engine, running)
        backlog = interleave(offences) + bulk(0, flows=30)
        assert serve_late(bed, engine, backlog, link.pid)["sources_marked"] == 1
        link.sent += len(backlog)
        link.send(begun.beginnings)
        link.drain()
        with worker_held(link.pid):
            # The offence uses up the share, which could else serve the attacks ahead of the rest.
            link.send(last_offence + begun.rests)
            link.keep_busy(7000)
        link.drain()
        running.stop()
    suspects = {port for port in begun.ports if port % 3 == 0}
    check_inspected(engine, begun.ports, set() if engine_class is Suricata else suspects)
    deferred = {record["src_port"] for record in engine.ledger() if "deferred" in record}
    assert deferred == {1, 2, 3, 4, 5} | suspects


@pytest.mark.usefixtures("snort")
def test_a_tunnelled_flow_that_snort_forgot_is_listed_too(bed, tmp_path):
    engine, begun = forgetful(Snort, tmp_path), Attacks(wrap=in_gre("0000 6558"))
    wait_behind_others(bed, engine, begun, [])
    check_inspected(engine, begun.ports, begun.ports)
    assert found(engine, SPLIT) == set()
