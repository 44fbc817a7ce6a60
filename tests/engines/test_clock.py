"""The engine's clock follows the backlog: state expires as it would have when calm."""

import time

import pytest

from scap_eval.process import wait_until
from scap_traces import crafted
from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_SERVER, UdpSession
from support.accounts import PATIENCE
from support.backlog import bulk, paging
from support.engines import Suricata
from support.running import worker_held
from support.sending import Link
from support.stalls import listen_with_stalls, serve_late, slow_rules, sure_offence
from support.traffic import MIB, connect, download, exchange, interleave, new_frames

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
TIMEOUT = 3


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


def forgetful(directory, rules=""):
    engine = Suricata(directory, rules)
    engine.forget_after(TIMEOUT)
    engine.use_outputs("{eve-log: {enabled: yes, filename: eve.json, types: [flow, http]}}")
    return engine


def wait_for_flow_record(engine, port):
    def is_logged():
        return f'"src_port":{port},' in (engine.directory / "eve.json").read_text()

    wait_until(is_logged, PATIENCE, "the flow to time out")


def test_requests_that_wait_past_the_timeout_are_logged_and_then_time_out(bed, tmp_path):
    engine, sessions = forgetful(tmp_path), [connect(number, 80) for number in range(50)]
    with engine.listen(bed, options=["threads=1", *paging(tmp_path)]) as running:
        link = Link(bed, engine, running)
        engine.wait_for(lambda stats: stats["running"])
        link.send(interleave(session.frames for session in sessions))
        link.drain()
        with worker_held(link.pid):
            link.send(new_frames(sessions, exchange) + bulk(6 * MIB, flows=600))
            time.sleep(3 * TIMEOUT)
        link.drain()
        # The link is idle from here on.
        wait_for_flow_record(engine, 21000)
        running.stop()
    assert len(engine.events("http")) == len(sessions)
    assert not engine.uninspected()
