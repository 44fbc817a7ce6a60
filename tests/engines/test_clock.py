"""The engine's clock follows the backlog: state expires as it would have when calm."""

import re
import time
from itertools import count, cycle, islice

import pytest

from scap_eval.rig.process import wait_until
from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_SERVER, UdpSession
from support.accounts import PATIENCE
from support.backlog import bulk, paging
from support.engines import Snort3, Suricata
from support.running import packet_threads, worker_held
from support.sending import Link
from support.traffic import MIB, connect, exchange, interleave, new_frames

WINDOW = 5
SOURCES = 20
THRESHOLD, FILTER, BITS, FRAGMENTS = 1, 2, 3, 4
RULES = f"""
alert udp any any -> any 7001 (msg:"t"; content:"knock"; \
    threshold:type threshold, track by_src, count 2, seconds {WINDOW}; sid:{THRESHOLD};)
alert udp any any -> any 7001 (msg:"f"; content:"knock"; \
    detection_filter:track by_src, count 1, seconds {WINDOW}; sid:{FILTER};)
alert udp any any -> any 7002 (msg:"d"; content:"two-halves"; sid:{FRAGMENTS};)
"""
SURICATA_RULES = f"""
alert udp any any -> any 7001 (msg:"s"; content:"first"; \
    xbits:set,knocked,track ip_src,expire {WINDOW}; noalert; sid:10;)
alert udp any any -> any 7001 (msg:"b"; content:"second"; \
    xbits:isset,knocked,track ip_src; sid:{BITS};)
"""
# They make every packet to their port equally slow, which the watchdog has nothing against.
LABORIOUS_RULES = "".join(
    f'alert udp any any -> any 7003 (msg:"l"; pcre:"/[.]{{{n % 9 + 1}}}[0-9]/"; sid:{100 + n};)\n'
    for n in range(60)
)
TIMEOUT = 5


def datagram(source, port, text, **settings):
    client = Endpoint.parse(f"198.18.100.{source}", 30000 + len(text))
    session = UdpSession(client, Endpoint.parse("198.19.0.1", port))
    session.send(TO_SERVER, text, **settings)
    return session.frames


def sources_by_rule(engine):
    found = {}
    for alert in engine.alert_list():
        found.setdefault(alert.sid, set()).add(alert.flow.src_ip)
    return {sid: len(sources) for sid, sources in found.items()}


@pytest.mark.parametrize("threads", [1, 2])
def test_state_outlasts_the_wait_of_the_packets_that_need_it(bed, tmp_path, threads):
    """A second worker is idle meanwhile, and must not take the clock along."""
    engine = Suricata(tmp_path, RULES + SURICATA_RULES)
    engine.arguments += ["--set", f"defrag.timeout={WINDOW}"]
    sources = range(1, SOURCES + 1)
    halves = [datagram(n, 7002, b"..two-halves....", fragment_at=[8]) for n in sources]
    firsts = [f for n in sources for f in datagram(n, 7001, b"first knock")]
    seconds = [f for n in sources for f in datagram(n, 7001, b"second knock")]
    with engine.listen(bed, options=[f"threads={threads}"]) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        link.send(firsts + [first for first, _ in halves])
        link.drain()
        with worker_held(link.pid):
            link.send(seconds + [second for _, second in halves])
            time.sleep(WINDOW + 3)
        link.drain()
        running.stop()
    assert sources_by_rule(engine) == dict.fromkeys([THRESHOLD, FILTER, BITS, FRAGMENTS], SOURCES)


def cpu_seconds(pid):
    """Of the engine's packet thread."""
    [worker] = packet_threads(pid)
    return int((worker / "schedstat").read_text().split()[0]) / 1e9


@pytest.mark.full
def test_it_does_at_twice_capacity(engine_class, bed, tmp_path):
    """Each source knocks twice, a second apart, when the backlog is older than the window."""
    is_suricata = engine_class is Suricata
    engine = engine_class(tmp_path, RULES + SURICATA_RULES * is_suricata + LABORIOUS_RULES)
    if engine_class is Snort3:
        engine.rules.write_text(re.sub("threshold:[^;]*;", "", engine.rules.read_text()))
        limit = f"type = 'threshold', track = 'by_src', count = 2, seconds = {WINDOW}"
        engine.configure(f"event_filter = {{ {{ gid = 1, sid = {THRESHOLD}, {limit} }} }}")
    filler = cycle([datagram(n, 7003, b"." * 600)[0] for n in range(100, 250)])
    knocks = {14: b"first knock", 15: b"second knock"}
    with engine.listen(bed, options=["threads=1"]) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        idle = cpu_seconds(link.pid)
        link.send(list(islice(filler, 2000)))
        link.drain()
        capacity, began = 2000 / (cpu_seconds(link.pid) - idle), time.monotonic()
        for second in range(16):
            time.sleep(max(0, began + second - time.monotonic()))
            if text := knocks.get(second):
                link.send([f for n in range(1, SOURCES + 1) for f in datagram(n, 7001, text)])
            link.send(list(islice(filler, int(2 * capacity))))
        engine.wait_for(lambda stats: stats["backlog_ms"] > WINDOW * 1000)
        engine.wait_for(lambda stats: stats["delivered"] > link.sent * 2 / 3)
        assert link.drain()["delivered"] == link.sent
        running.stop()
    rules = [THRESHOLD, FILTER, *[BITS] * is_suricata]
    assert sources_by_rule(engine) == dict.fromkeys(rules, SOURCES)


def forgetful(directory):
    engine = Suricata(directory)
    engine.forget_after(TIMEOUT)
    engine.use_outputs("{eve-log: {enabled: yes, filename: eve.json, types: [flow, http]}}")
    return engine


def wait_for_flow_record(engine, port):
    def is_logged():
        return f'"src_port":{port},' in (engine.directory / "eve.json").read_text()

    wait_until(is_logged, PATIENCE, "the flow to time out")


def test_requests_that_wait_past_the_timeout_are_logged_and_then_time_out(bed, tmp_path):
    engine, sessions = forgetful(tmp_path), [connect(number, 80) for number in range(50)]
    # Built beforehand, so that the connections are not idle on the wire for that long.
    handshakes = interleave(session.frames for session in sessions)
    backlog = new_frames(sessions, exchange) + bulk(6 * MIB, flows=600)
    with engine.listen(bed, options=["threads=1", *paging(tmp_path)]) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        link.send(handshakes)
        link.drain()
        with worker_held(link.pid):
            link.send(backlog)
            time.sleep(2 * TIMEOUT)
        link.drain()
        # The link is idle from here on.
        wait_for_flow_record(engine, 21000)
        running.stop()
    assert len(engine.events("http")) == len(sessions)
    assert not engine.uninspected()


def test_a_stuck_worker_holds_the_clock_only_until_memory_runs_short(bed, tmp_path):
    """The other worker gets ever more flows, which would have timed out after a second."""
    engine = forgetful(tmp_path)
    settings = ["flow.memcap=3mb", "flow.hash-size=4096", "flow.prealloc=100"]
    for setting in (*settings, "flow-timeouts.udp.new=1"):
        engine.arguments += ["--set", setting]
    log, ports = tmp_path / "eve.json", count(1024)

    def has_timed_out():
        return '"proto":"UDP"' in log.read_text()

    def send_flows(link, number):
        for port in islice(ports, number // 250):
            link.send([datagram(source, port, b".")[0] for source in range(1, 251)])

    with engine.listen(bed, options=["threads=2"]) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(link.pid):
            link.send(interleave(connect(number, 80).frames for number in range(50)))
            engine.wait_for(lambda stats: stats["backlog_ms"] > 1500)
            send_flows(link, 250)
            time.sleep(4)
            assert not has_timed_out()
            while not has_timed_out():
                assert link.sent < 60_000
                send_flows(link, 1000)
                time.sleep(0.2)
        link.drain()
