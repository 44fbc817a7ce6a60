"""The applications on an interface, in a sealed network namespace."""

import json
import signal

import pytest
from apps_runner import BUILDS

from scap_eval.rig.process import wait_until
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import PATIENCE
from support.paths import ROOT
from support.running import Running, threads_named
from support.sending import play
from support.traffic import connect, is_tapped


def has_started(bed, app):
    """A fanout group names no interface, but a second shard starts only once packets are let in."""
    return is_tapped(bed) or bool(threads_named(app.process.pid, "scap-capture"))


@pytest.mark.parametrize(
    ("name", "options", "while_open", "field", "value"),
    [
        ("scap-flows", [], False, "ended", "stopped"),
        ("scap-classify", [], False, "app", "http"),
        ("scap-match", ["-p", ROOT / "rules/example.patterns"], True, "pattern", "passwd-path"),
        ("scap-http", [], True, "dst_port", 7000),
    ],
)
def test_records_come_without_further_traffic_and_a_signal_stops_cleanly(
    link, tmp_path, name, options, while_open, field, value
):
    bed, source = link
    session = connect(1)
    session.send(TO_SERVER, b"GET /etc/passwd HTTP/1.1\r\n\r\n")
    session.send(TO_CLIENT, b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n")
    # The record of a second connection, which ends, shows that the first one has been read.
    closed = connect(2)
    closed.close()
    command = bed.wrap([BUILDS["plain"] / name, *options, "-w", "2", source])
    with Running(command, tmp_path, f"capturing on {source}") as app:
        wait_until(lambda: has_started(bed, app), PATIENCE, "the capture to start")
        play(bed, session.frames + closed.frames)
        app.wait_for_output('"src_port":20001' if while_open else '"src_port":20002')
        app.send(signal.SIGINT if while_open else signal.SIGTERM)
        assert app.process.wait(PATIENCE) == 0
    lines = app.output().splitlines()
    assert "11 packets (0 ignored, 0 dropped, 0 lost)" in lines[-1]
    assert lines[-2].endswith("back end: kmod" if "kmod:" in source else "back end: afpacket")
    (record,) = [r for r in map(json.loads, lines[1:-2]) if r["src_port"] == 20001]
    assert (record["source"], record[field]) == (source, value)
