"""Both engines fall behind a mirror of the kernel's own traffic."""

import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import pytest
from real_sensor import LAST_RULE, browse, finish, settings

from scap_traces import crafted
from support.engines import MARKER_RULE, Suricata
from support.mirror import CLIENT_ADDRESSES, SERVER_ADDRESSES
from support.running import worker_held
from support.sending import pour_through
from support.services import content, transfer
from support.stalls import SURICATA_CHUNK, slow_rules
from support.traffic import KIB, MIB

RECOVERY_SECONDS = 3


def every_worker_held(pid):
    names = [comm.read_text() for comm in Path(f"/proc/{pid}/task").glob("*/comm")]
    with ExitStack() as held:
        for number in range(max(sum(name.startswith("W#") for name in names), 1)):
            held.enter_context(worker_held(pid, number))
        return held.pop_all()


def portions_of(data):
    return [data[at : at + 256 * KIB] for at in range(0, len(data), 256 * KIB)]


def paced(sender, receiver, data, pid):
    """No faster than the sensor's intake and disk take it, so that its ring loses nothing."""
    pour_through(lambda portion: transfer(sender, receiver, portion), portions_of(data), pid)


def paced_download(browser, size, pid):
    browser.request("GET", f"/plain/{size}")
    response = browser.getresponse()

    def receive(portion):
        assert response.read(len(portion)) == portion

    pour_through(receive, portions_of(content(size)), pid)
    assert response.isclosed()


def await_backlog(engine):
    sent = time.time()
    return engine.wait_for(lambda stats: stats["time"] > sent and stats["step"])


def port_of(client):
    return client.getsockname()[1]


def alerted_clients(engine, sid):
    """Their ports, in the order of the alerts. Every server's port is lower."""
    flows = [alert.flow for alert in engine.alert_list() if alert.sid == sid]
    return [max(flow.src_port, flow.dst_port) for flow in flows]


def marked_clients(engine):
    return {record["src_ip"] for record in engine.ledger() if record["type"] == "client"}


def test_bulk_transfers_are_paged_and_every_marker_is_found(
    engine_class, mirror, services, tmp_path
):
    markers = range(100, 120)
    rules = "".join(
        f'alert tcp any any -> any any (msg:"m"; flow:established; content:"MARK-{n}"; sid:{n};)\n'
        for n in markers
    )
    engine = engine_class(tmp_path / "scap", rules + LAST_RULE)
    # By default, Suricata reassembles only the first megabyte.
    settings(engine, "stream.reassembly.depth=0")
    with engine.listen(mirror.sensor) as running:
        pid = running.process.pid
        engine.wait_for(lambda stats: stats["running"])
        with every_worker_held(pid), mirror.mirroring(), ExitStack() as connections:
            ends = [connections.enter_context(services.both_ends(a)) for a in 2 * SERVER_ADDRESSES]
            ports = {port_of(client) for client, _ in ends}
            uploads, downloads = ends[:2], [pair[::-1] for pair in ends[2:]]
            # Each marker begins a segment. An engine may miss one that TCP has divided.
            for marker, (sender, receiver) in product(markers, uploads + downloads):
                paced(sender, receiver, f"MARK-{marker}".encode().ljust(MIB, b"."), pid)
            connections.close()
            engine.wait_for(lambda stats: stats["spool_packets"])
        stats = finish(mirror, engine, running)
    assert stats["delivered"] == stats["seen"] and stats["sources_marked"] == 0
    found = {marker: set(alerted_clients(engine, marker)) for marker in markers}
    assert found == dict.fromkeys(markers, ports)


# As in a real rule set, a request costs far more for its size than a download does.
WEB_RULES = "".join(
    'alert tcp any any -> any 80 (msg:"w"; flow:established,to_server; content:"GET /"; '
    f'pcre:"/[a-z]+\\/[0-9]+-{number}/"; sid:{number};)\n'
    for number in range(1000, 1300)
)
BODY_RULE = 'alert tcp any 80 -> any any (msg:"b"; file_data; content:"UNZIPPED"; sid:2;)\n'


def test_small_requests_and_a_highly_compressed_download_mark_nobody(
    engine_class, mirror, services, tmp_path
):
    """All that the watchdog has seen before is bulk data, which costs next to nothing."""
    engine = engine_class(tmp_path / "scap", WEB_RULES + BODY_RULE + LAST_RULE)
    ports = set()
    with engine.listen(mirror.sensor, options=["threads=1"]) as running:
        pid = running.process.pid
        engine.wait_for(lambda stats: stats["running"])
        with mirror.mirroring():
            with services.both_ends(SERVER_ADDRESSES[0]) as (client, server):
                paced(server, client, bytes(16 * MIB), pid)
            engine.wait_for_at_least(1)
            with worker_held(pid):
                for address in SERVER_ADDRESSES:
                    with services.browser(address) as browser:
                        ports.add(port_of(browser.sock))
                        browser.download_compressible()
                    for _ in range(100):
                        with services.browser(address) as browser:
                            browser.download("plain", 100)
                    browse(services, address)
                await_backlog(engine)
        stats = finish(mirror, engine, running)
    trusted = stats["bypassed"] * (engine.name == "snort3")  # its encrypted TLS connections
    assert stats["delivered"] + trusted == stats["seen"] and marked_clients(engine) == set()
    assert set(alerted_clients(engine, 2)) == ports


def test_a_client_whose_requests_make_a_rule_backtrack_is_marked(
    engine_class, mirror, services, tmp_path
):
    """The cost is the engine's own, and would be enough on a machine five times as fast."""
    engine = engine_class(tmp_path / "scap", slow_rules(engine_class) + LAST_RULE + MARKER_RULE)
    if engine_class is Suricata:
        engine.arguments += crafted.SURICATA_ARGUMENTS

    def visit(address, request):
        with services.both_ends(address) as (client, server):
            transfer(client, server, request)
            transfer(server, client, b"ok")
            return port_of(client)

    slow = crafted.slow_payload(engine.name, cost_ms=80, size=SURICATA_CHUNK)
    with engine.listen(mirror.sensor, options=["threads=1"]) as running:
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(running.process.pid), mirror.mirroring():
            for _ in range(10):
                visit(SERVER_ADDRESSES[0], slow)
            hidden, *innocent = (
                visit(address, b"MARKER")
                for address in [*SERVER_ADDRESSES, *9 * SERVER_ADDRESSES[1:]]
            )
            await_backlog(engine)
        stats = finish(mirror, engine, running)
    assert stats["delivered"] == stats["seen"] and marked_clients(engine) == {CLIENT_ADDRESSES[0]}
    deferred = {(r["src_ip"], r["src_port"]) for r in engine.ledger() if "deferred" in r}
    assert (CLIENT_ADDRESSES[0], hidden) in deferred
    assert {address for address, _ in deferred} == {CLIENT_ADDRESSES[0]}
    assert set(alerted_clients(engine, 1)) == {hidden, *innocent}


RECOVERY_RULES = """\
alert tcp any any -> any any (msg:"s"; flow:established; content:"SPLIT-MARKER"; sid:2;)
alert udp any any -> any 53 (msg:"q"; content:"|06|marker|07|example"; sid:3;)
alert tcp any any -> any 80 (msg:"u"; flow:established; content:"/plain/77"; http_uri; sid:4;)
alert tcp any any -> any any (msg:"f"; flow:established; content:"FIRST"; sid:5;)
"""


@pytest.mark.parametrize("triage", ["yes", pytest.param("no", marks=pytest.mark.full)])
def test_long_lived_connections_are_inspected_again_after_an_overload(
    engine_class, mirror, services, tmp_path, triage
):
    """Half began before the peak and half in it. Without triage, heads shorten by chance."""
    engine = engine_class(tmp_path / "scap", RECOVERY_RULES + LAST_RULE + MARKER_RULE)
    options = ["threads=1", "memory=8M", "spool-size=2M", f"triage={triage}", "max-delay=10min"]
    sessions, browsers, resolvers = [], [], []
    with engine.listen(mirror.sensor, options=options) as running, ExitStack() as connections:
        pid = running.process.pid

        def connect():
            for address in SERVER_ADDRESSES:
                sessions.extend(
                    connections.enter_context(services.both_ends(address)) for _ in range(2)
                )
                browsers.append(connections.enter_context(services.browser(address)))
                resolvers.append(connections.enter_context(services.resolver(address)))

        def talk(download=400 * KIB):
            for client, server in sessions:
                paced(client, server, bytes(400 * KIB), pid)
                paced(server, client, bytes(400 * KIB), pid)
            for browser, resolver in zip(browsers, resolvers, strict=True):
                paced_download(browser, download, pid)
                resolver.look_up("inert.example.test")

        engine.wait_for(lambda stats: stats["running"])
        with mirror.mirroring():
            connect()
            talk()
            engine.wait_for_at_least(1)
            with worker_held(pid):
                # Each head has a rule's literal, so that triage cannot pass over them all.
                for _ in range(700):
                    with services.both_ends(SERVER_ADDRESSES[0]) as (client, server):
                        paced(client, server, b"MARKER".ljust(15 * KIB, b"."), pid)
                connect()
                # Heads that shorten make room now and then, and a tail that fits it is kept whole.
                talk(download=2 * MIB)
                await_backlog(engine)
            calm = engine.wait_for(lambda stats: not stats["step"] and not stats["queued"])
            time.sleep(RECOVERY_SECONDS)
            for number, pair in enumerate(sessions):
                sender, receiver = pair[::-1] if number % 2 else pair
                # Snort may flush its stream between the first two parts, but then not again.
                for part in (b"FIRST..SPLIT-", b"MARKER..SPLIT-", b"MARKER.."):
                    transfer(sender, receiver, part)
                transfer(receiver, sender, b"ok")
            for browser, resolver in zip(browsers, resolvers, strict=True):
                browser.download("plain", 77)
                resolver.look_up("marker.example.test")
            expected = {
                2: {port_of(client) for client, _ in sessions},
                3: {port_of(resolver.link) for resolver in resolvers},
                4: {port_of(browser.sock) for browser in browsers},
                5: {port_of(client) for client, _ in sessions},
            }
            connections.close()
        finish(mirror, engine, running, shed=calm["shed"])
    assert {sid: set(alerted_clients(engine, sid)) for sid in expected} == expected
    uninspected = {record["src_port"] for record in engine.ledger() if record.get("ranges")}
    assert uninspected >= expected[2] | expected[4]
    assert calm["flows_shortened"] + calm["flows_passed_over"]
    # By the time of the warning, much of the spool may have come back to be scanned.
    assert "the spool is full" in running.output() and "too slow" not in running.output()
