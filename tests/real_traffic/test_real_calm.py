"""Both engines, calm and with default options, on a mirror of the kernel's own traffic."""

import hashlib
import json
import os
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

from real_sensor import (
    DOWNLOADS,
    LAST_RULE,
    TLS_VERSIONS,
    UPLOAD,
    await_last_alert,
    browse,
    finish,
    settings,
)

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.engines import Snort3, Suricata, snort3_totals, snort_totals
from support.mirror import SERVER_ADDRESSES
from support.paths import SURICATA_YAML
from support.running import Running
from support.services import content
from support.traffic import KIB

RULES = """\
alert tcp any any -> any 80 (msg:"uri"; flow:established; content:"/gzip/"; http_uri; sid:1;)
alert tcp any 80 -> any any (msg:"body"; flow:established; file_data; content:"IN-THE-BODY"; sid:2;)
alert tcp any any -> any 80 (msg:"up"; content:"IN-THE-BODY"; http_client_body; sid:3;)
alert tcp any any -> any 443 (msg:"hello"; flow:established; content:"www.example.test"; sid:4;)
alert udp any any -> any 53 (msg:"query"; content:"|05|inert|07|example"; sid:5;)
alert udp any 53 -> any any (msg:"fragments"; dsize:>3000; sid:6;)
alert tcp any any -> any any (msg:"syn"; flags:S; sid:7;)
alert tcp any any -> any any (msg:"large"; dsize:>1000; sid:8;)
alert tcp any any -> any any (msg:"bulk"; flow:established; content:"IN-THE-BULK"; sid:9;)
"""
BODY_LIMIT = 100 * KIB  # how much of a file Suricata hashes
LOGS = ("alert", "http", "tls", "dns", "fileinfo", "flow")


def hash_files(engine):
    if isinstance(engine, Suricata):
        config, text = engine.directory / "suricata.yaml", SURICATA_YAML.read_text()
        config.write_text(text.replace("#force-hash: [md5]", "force-hash: [sha256]"))
        engine.arguments += ["-c", config]


@contextmanager
def listen_with_stock_capture(engine, bed):
    """It has one worker, so that it is done at the last frame's alert, and room for everything."""
    if isinstance(engine, Suricata):
        settings(engine, "af-packet.1.threads=1", "af-packet.1.ring-size=20000")
        capture = [f"--af-packet={bed.sensor_interface}"]
    else:
        # Otherwise stock Snort is blind to merged packets, and to unfinished checksums.
        capture = ["--daq", "afpacket", "-i", bed.sensor_interface, "-k", "none"]
        capture += ["-s" if engine.name == "snort3" else "-P", "65535"]
        capture += ["--daq-var", "buffer_size_mb=256"]
    command = bed.wrap([*engine.base_command(), *capture])
    ready = "Commencing packet processing" if engine.name == "snort3" else engine.ready
    with Running(command, engine.directory, ready) as running:
        # Snort says that it is ready before it makes its ring. Once that is done 2.9 first sleeps,
        # and 3 opens its log.
        state, log = Path(f"/proc/{running.process.pid}/stat"), engine.directory / engine.alert_log
        wait_until(lambda: ") S " in state.read_text() and log.exists(), PATIENCE, "stock capture")
        yield running


def favour(running):
    """Other work on the machine must not keep a worker waiting long enough for a backlog."""
    for task in Path(f"/proc/{running.process.pid}/task").iterdir():
        os.setpriority(os.PRIO_PROCESS, int(task.name), -20)


def timeless(event):
    """Each socket reads the clock for itself, and a flow's id comes from the time."""
    for part in (event, event.get("flow", {})):
        for field in ("timestamp", "flow_id", "start", "end", "age"):
            part.pop(field, None)
    return json.dumps(event, sort_keys=True)


def logged(engine):
    if isinstance(engine, Suricata):
        return Counter(timeless(e) for kind in (*LOGS, "anomaly") for e in engine.events(kind))
    lines = (engine.directory / engine.alert_log).read_text().splitlines()
    return Counter(line.partition(" ")[2] for line in lines)


def test_when_calm_alerts_and_logs_are_those_of_stock_capture(
    engine_class, mirror, services, tmp_path
):
    ours, stock = (engine_class(tmp_path / name, RULES + LAST_RULE) for name in ("scap", "stock"))
    hash_files(ours)
    hash_files(stock)
    with (
        ours.listen(mirror.sensor) as on_ours,
        listen_with_stock_capture(stock, mirror.sensor) as on_stock,
    ):
        ours.wait_for(lambda stats: stats["running"])
        favour(on_ours)
        with mirror.mirroring():
            for address in SERVER_ADDRESSES:
                browse(services, address)
        stats = finish(mirror, ours, on_ours)
        await_last_alert(stock)
        output = on_stock.stop()
    # Snort 3 itself has done with a TLS connection once that is encrypted.
    trusted = [r for r in ours.ledger() if engine_class is Snort3 and r["dst_port"] == 443]
    assert stats["delivered_by"]["original"] + stats["bypassed"] == stats["seen"]
    assert ours.ledger() == trusted
    assert (stats["deferred"], stats["sources_marked"], stats["paged"]) == (0, 0, 0)
    assert logged(ours) == logged(stock)
    assert {sid for sid, _ in ours.alerts()} == {*range(1, 10), 99}
    if engine_class is not Suricata:
        totals = snort3_totals(output) if engine_class is Snort3 else snort_totals(output)
        assert totals["analyzed" if engine_class is Snort3 else "Analyzed"] == stats["seen"]
        return
    assert stock.counters()["capture"]["kernel_packets"] == stats["seen"]
    assert [len(ours.events(kind)) for kind in ("http", "tls", "dns")] == [10, 4, 8]
    files = [content(size)[:BODY_LIMIT] for _, size in [*DOWNLOADS, ("up", UPLOAD)]]
    hashes = sorted(event["fileinfo"]["sha256"] for event in ours.events("fileinfo"))
    assert hashes == sorted(2 * [hashlib.sha256(file).hexdigest() for file in files])


def test_bypassed_downloads_are_dropped_in_the_kernel_and_counted(
    engine_class, mirror, services, tmp_path
):
    """The sensor's port had GRO and TSO on at the start, which Suricata makes a note of."""
    engine = engine_class(tmp_path / "scap", LAST_RULE)
    settings(engine, "stream.bypass=yes", "app-layer.protocols.tls.encryption-handling=bypass")
    if engine_class is not Suricata:
        engine.trust(80, 443)
    assert mirror.has_gro()
    with engine.listen(mirror.sensor) as running:
        engine.wait_for(lambda stats: stats["running"])
        with mirror.mirroring(), ExitStack() as connections:
            browsers = [
                connections.enter_context(services.browser(address, version))
                for address, version in product(SERVER_ADDRESSES, (None, TLS_VERSIONS[1]))
            ]
            ports = {browser.sock.getsockname()[1] for browser in browsers}
            for _ in range(2):
                # Only HTTP is to reach Suricata's reassembly depth.
                for browser, size in zip(browsers, 2 * (1500 * KIB, 300 * KIB), strict=True):
                    browser.download("plain", size)
                sent = time.time()
                engine.wait_for(lambda s, sent=sent: s["time"] > sent + 0.1 and not s["queued"])
        stats = finish(mirror, engine, running)
    assert 0 < stats["kernel_dropped"] <= stats["bypassed"]
    assert {record["src_port"] for record in engine.ledger()} == ports
    if engine_class is Suricata:
        flows = [e["flow"] for e in engine.events("flow") if e.get("src_port") in ports]
        assert [flow["bypass"] for flow in flows] == 4 * ["capture"]
        assert all(flow["bypassed"]["bytes_toclient"] >= 300 * KIB for flow in flows)
