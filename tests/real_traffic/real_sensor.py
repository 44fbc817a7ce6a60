"""What the tests on the mirror share: a user's traffic, and the end of a run."""

import ssl
import time

from scap_eval.rig.process import wait_until
from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_SERVER, UdpSession
from support.accounts import PATIENCE
from support.engines import Suricata
from support.services import TYPE_A, TYPE_TXT, transfer
from support.traffic import KIB

LAST_RULE = 'alert udp any any -> any 9 (msg:"the last frame"; content:"LAST"; sid:99;)\n'
DOWNLOADS = [("plain", 100), ("gzip", 50 * KIB), ("chunked", 70 * KIB), ("plain", 400 * KIB)]
UPLOAD = 90 * KIB
TLS_VERSIONS = (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3)


def settings(engine, *assignments):
    if isinstance(engine, Suricata):
        engine.arguments += [word for assignment in assignments for word in ("--set", assignment)]


def await_last_alert(engine):
    wait_until(lambda: "the last frame" in engine.alert_text(), PATIENCE, "the last alert")


def finish(mirror, engine, running, shed=0):
    """Returns the final statistics, which must agree with the interface's count but for GRO."""
    merges = mirror.segments and mirror.has_gro()
    last = UdpSession(Endpoint.parse("198.19.0.1", 9), Endpoint.parse("198.19.0.2", 9))
    last.send(TO_SERVER, b"LAST")
    mirror.inject(last.frames[0])
    await_last_alert(engine)
    alerted = time.time()
    engine.wait_for(lambda stats: stats["time"] > alerted and not stats["queued"])
    running.stop()
    stats = engine.stats()
    assert (stats["shed"], stats["lost"], stats["truncated"]) == (shed, 0, 0)
    assert stats["seen"] <= mirror.received() if merges else stats["seen"] == mirror.received()
    return stats


def browse(services, address):
    with services.resolver(address) as resolver:
        for kind in (TYPE_A, TYPE_TXT):
            resolver.look_up("inert.example.test", kind)
    with services.browser(address) as browser:
        for form, size in DOWNLOADS:
            browser.download(form, size)
        browser.upload(UPLOAD)
    for version in TLS_VERSIONS:
        with services.browser(address, version) as browser:
            browser.download("plain", 100 * KIB)
    with services.both_ends(address) as (client, server):
        for sender, receiver in ((client, server), (server, client)):
            transfer(sender, receiver, b"IN-THE-BULK".center(200 * KIB, b"."))
