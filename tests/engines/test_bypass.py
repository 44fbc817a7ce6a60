"""Suricata's bypass on a card with its usual offloads, and the counts that come back."""

import json
import socket
from random import Random

import pytest

from scap_eval.rig.process import wait_until
from scap_traces.packets import Endpoint, ip_frame
from scap_traces.protocols import tls
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession
from support.accounts import PATIENCE
from support.engines import MARKER_RULE, Suricata
from support.paths import PLUGIN, PROGRAMS
from support.running import worker_held
from support.sending import pour
from support.traffic import KIB, connect, download, in_vxlan

BYPASS_RULE = 'alert tcp-pkt any any -> any any (msg:"b"; content:"BYPASS"; bypass; sid:2;)'
PING_RULE = 'alert icmp any any -> any any (msg:"p"; itype:8; bypass; sid:3;)'
SIZE = 400 * KIB
DIRECTIONS = {"to_server": "toserver", "to_client": "toclient"}


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


@pytest.fixture
def engine(open_dir):
    """In a directory whose path is short enough for a socket."""
    return Suricata(open_dir, f"{MARKER_RULE}\n{BYPASS_RULE}\n{PING_RULE}")


def listen(engine, bed, *assignments):
    features = bed.run("ethtool", "-k", bed.sensor_interface)
    assert "generic-receive-offload: on" in features and "tcp-segmentation-offload: on" in features
    commands = ["unix-command.enabled=yes", f"unix-command.filename={engine.directory}/commands"]
    return engine.listen(bed, *settings(*commands, *assignments), options=["threads=1"])


def bypass_counts(engine, bed):
    with socket.socket(socket.AF_UNIX) as link, link.makefile() as answers:
        link.settimeout(PATIENCE)
        link.connect(str(engine.directory / "commands"))
        for request in ({"version": "0.2"}, {"command": "iface-bypassed-stat"}):
            link.sendall(json.dumps(request).encode() + b"\n")
            answer = json.loads(answers.readline())
            assert answer["return"] == "OK", answer
    return {name: n for name, n in answer["message"][bed.sensor_interface].items() if n}


def encrypted(number):
    session, rng = connect(number, tls.PORT), Random(number)
    session.send(TO_SERVER, tls.handshake(session, rng, "example.test") + tls.records(rng, 100))
    for _ in range(3):
        session.send(TO_CLIENT, tls.records(rng, 5 * KIB))
        session.send(TO_SERVER, tls.records(rng, 100))
    session.close()
    return session.frames


def by_rule_over_ipv6(number):
    client = Endpoint.parse("2001:db8::1", 20000 + number)
    session = TcpSession(client, Endpoint.parse("2001:db8::2", 7000))
    session.handshake()
    session.send(TO_SERVER, b"hello")
    session.send(TO_CLIENT, b"BYPASS")
    session.send(TO_CLIENT, b"." * (20 * KIB))
    session.close()
    return session.frames


def pings():
    hosts = (Endpoint.parse(host, 0).address for host in ("198.18.0.7", "198.19.0.1"))
    return 3 * [ip_frame(*hosts, socket.IPPROTO_ICMP, bytes.fromhex("0800f7fe00010000"))]


def check_flow_log(engine, number, frames):
    """It has every packet of the connection, and the same bypassed ones as the ledger."""
    (flow,) = (e["flow"] for e in engine.events("flow") if e.get("src_port") == 20000 + number)
    (record,) = (r for r in engine.ledger() if r["src_port"] == 20000 + number)
    assert flow["state"] == "bypassed"
    assert flow["pkts_toserver"] + flow["pkts_toclient"] == len(frames)
    for part in record["ranges"]:
        way = DIRECTIONS[part["direction"]]
        assert flow["bypassed"][f"pkts_{way}"] == part["packets"]
        assert flow["bypassed"][f"bytes_{way}"] == part["bytes"]
    return flow


@pytest.mark.parametrize(
    "plugin", [PLUGIN, PROGRAMS / "local-bypass/scap.so"], ids=["offload", "local"]
)
def test_each_kind_of_bypass_is_survived_and_counted(engine, bed, plugin):
    """Only the first is long enough for the depth, and only the second is TLS."""
    flows = {1: download(1, SIZE), 2: encrypted(2), 3: download(3, 20 * KIB, b"BYPASS")}
    flows[4] = by_rule_over_ipv6(4)
    tunnelled = [in_vxlan(frame, 1) for frame in download(5, 1000, b"BYPASS")]
    causes = ["stream.bypass=yes", "stream.reassembly.depth=64kb"]
    causes.append("app-layer.protocols.tls.encryption-handling=bypass")
    # The feed must know of a bypass while the flow still has packets to come.
    rounds = [[], [], tunnelled + pings() + download(6, 10, b"MARKER")]
    for frames in flows.values():
        half = len(frames) * 2 // 3
        rounds[0] += frames[:half]
        rounds[1] += frames[half:]
    with listen(engine, bed, f"plugins.0={plugin}", *causes) as running:
        for done in range(len(rounds)):
            pour(bed, rounds[done], running.process.pid)
            engine.wait_for_packets(sum(map(len, rounds[: done + 1])))
        counts = bypass_counts(engine, bed)
        running.stop()
    # Suricata skips a tunnel's flows without asking, and the feed leaves the pings to it.
    assert counts.pop("ipv4_fail") == 1
    assert counts.pop("ipv4_success") == counts.pop("ipv4_maps_count") == 3
    assert counts == {"ipv6_success": 1, "ipv6_maps_count": 1}
    for number, frames in flows.items():
        assert check_flow_log(engine, number, frames)["bypassed"]["bytes_toclient"] > 0
    assert engine.stats()["kernel_dropped"] > 0
    assert (1, 20006) in engine.alerts()


def test_a_bypassed_flow_that_times_out_has_its_counts_and_leaves_the_list(engine, bed):
    session = connect(1)
    session.send(TO_SERVER, b"BYPASS")
    session.send(TO_CLIENT, b"." * (4 * KIB))
    timeouts = ["flow-timeouts.tcp.bypassed=2", "flow-timeouts.tcp.emergency-bypassed=1"]
    with listen(engine, bed, *timeouts) as running:
        # All of it is queued before the bypass, so no pause can end the flow early.
        with worker_held(running.process.pid):
            pour(bed, session.frames, running.process.pid)
            engine.wait_for(lambda stats: stats["seen"] == len(session.frames))
        log = engine.directory / "eve.json"
        wait_until(lambda: '"event_type":"flow"' in log.read_text(), PATIENCE, "the flow's end")
        assert bypass_counts(engine, bed) == {"ipv4_success": 1}
        running.stop()
    flow = check_flow_log(engine, 1, session.frames)
    assert flow["reason"] == "timeout" and flow["bypassed"]["bytes_toclient"] == 4 * KIB
    assert engine.counters()["flow_bypassed"]["bytes"] == 4 * KIB
