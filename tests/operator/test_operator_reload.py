"""Reloads and stops, on a silent link and behind a backlog that would take many minutes."""

import fcntl
import signal
import subprocess
import termios
from pathlib import Path

from operator_sensor import inspect
from operator_traffic import alerted, http_attack

from scap_eval.rig.process import wait_until
from scap_traces import crafted
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import PATIENCE, payload_ranges
from support.backlog import bulk, paging, pile_up
from support.engines import MARKER_RULE, Suricata
from support.paths import ROOT, STAGE
from support.running import run, worker_held
from support.sending import pour
from support.traffic import KIB, MIB, connect, saved

NEW_RULE = MARKER_RULE.replace("MARKER", "NEWS").replace("sid:1", "sid:2")


def reload(engine, running, rules):
    engine.rules.write_text(rules + "\n")
    running.send(engine.reload_signal)
    running.wait_for_output(engine.reloaded)


def test_on_a_silent_link_a_reload_keeps_streams_and_cuts(engine_class, bed, tmp_path):
    """The new rule matches across the reload, in a flow whose other side stays cut."""
    engine, session = engine_class(tmp_path), connect(1)
    session.send(TO_CLIENT, b"." * 100 * KIB)
    session.segment(TO_SERVER, payload=b"NE")
    early = len(session.frames)
    session.segment(TO_SERVER, payload=b"WS")
    session.send(TO_CLIENT, b"." * MIB)
    session.close()
    with engine.listen(bed, options=["cutoff=8K"]) as running:
        engine.wait_for(lambda stats: stats["running"])
        inspect(bed, engine, session.frames[:early])
        reload(engine, running, NEW_RULE)
        stats = inspect(bed, engine, session.frames[early:])
        running.stop()
    assert set(engine.alerts()) == {(2, 20001)}
    assert stats["flows"] == 1 and stats["kernel_dropped"] > 1000
    (record,) = engine.ledger()
    assert payload_ranges(record)["to_client", "cutoff"][1] == session.sent[TO_CLIENT]


def test_a_reload_and_a_stop_do_not_wait_for_a_full_backlog(engine_class, bed, tmp_path):
    """Memory and spool are full, of slow packets first. What is abandoned is counted, and kept."""
    slow_rules = (ROOT / f"rules/{engine_class.name}-slow.rules").read_text()
    engine = engine_class(tmp_path, slow_rules + MARKER_RULE)
    engine.arguments += crafted.SURICATA_ARGUMENTS * (engine_class is Suricata)
    payload = crafted.slow_payload(engine.name, cost_ms=20)
    slow = crafted.datagrams(payload, 3000).frames
    frames = slow + bulk(12 * MIB, port=7001)
    urgent = connect(1)
    urgent.send(TO_SERVER, b"NEWS")
    urgent.close()
    options = ["threads=1", "priority=1:7000", "drain-time=1s", *paging(tmp_path, size="8M")]
    with engine.listen(bed, options=options) as running:
        pid = running.process.pid
        engine.wait_for(lambda stats: stats["running"])
        inspect(bed, engine, urgent.frames[:3])
        with worker_held(pid):
            full = pile_up(bed, engine, frames, pid, earlier=3)
        reload(engine, running, slow_rules + NEW_RULE)
        pour(bed, urgent.frames[3:], pid)
        wait_until((tmp_path / engine.alert_log).read_text, PATIENCE, "the new rule's alert")
        running.stop()
    stats = engine.stats()
    assert full["shed"] > 0 and full["spool_packets"] > 1000
    assert set(engine.alerts()) == {(2, 20001)}
    assert stats["seen"] == len(frames) + len(urgent.frames) and not stats["queued"]
    assert stats["shed_by"]["stopped"] > len(slow) / 2
    assert any("stopped" in reasons for r in engine.ledger() for reasons in payload_ranges(r))
    export = [STAGE / "bin/scapctl", "spool", "export", tmp_path / "spool", "-o", "left.pcapng"]
    assert run(export, tmp_path)[0] == 0
    assert (tmp_path / "left.pcapng").read_bytes().count(payload) > len(slow) / 2


def is_drained(pipe):
    return not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))


def test_an_engine_that_waits_on_a_silent_pipe_stops_when_told(engine_class, tmp_path):
    """First before anything has come, and then after some packets."""
    engine, frames = engine_class(tmp_path), http_attack(1)
    command = [str(word) for word in engine.command(Path("-"))]
    # With any DAQ, Snort 3 takes no notice of the signal until it has a file's header.
    silence = [] if engine.name == "snort3" else [b""]
    for data in (*silence, saved(tmp_path / "in.pcap", frames).read_bytes()):
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, cwd=tmp_path) as process:
            try:
                process.stdin.write(data or b"\xd4")
                wait_until(lambda: is_drained(process.stdin), PATIENCE, "the pipe to be read")
                if data:
                    engine.wait_for_packets(len(frames))
                process.terminate()
                assert process.wait(PATIENCE) in ([0] if data else [0, -signal.SIGTERM])
            finally:
                process.kill()
    assert alerted(engine) == {1} and not engine.stats()["running"]
