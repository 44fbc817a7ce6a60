"""The second look after a real overload, a stop and a crash."""

import re
import signal
from collections import Counter

import pytest
from second_engine import by_client_port, late_alerts, late_log, offline, reinspect

from scap_eval.formats.alerts import alert_counts, read_alerts
from scap_eval.rig.process import wait_until
from scap_traces.generate import generate
from scap_traces.pcap import read_pcap
from scap_traces.sessions import TO_CLIENT
from support.accounts import PATIENCE
from support.archive import exported
from support.backlog import bulk, pile_up
from support.engines import MARKER_RULE, Snort3, Suricata
from support.paths import ROOT
from support.running import Running, run, worker_held
from support.scapctl import PLAIN, YES
from support.sending import play
from support.traffic import KIB, MIB, connect, interleave, json_lines

SMALL = ["threads=1", "memory=4M", "spool-size=0"]


@pytest.fixture(scope="module")
def wire(tmp_path_factory):
    """Ten times the memory, with attacks of every class."""
    out = tmp_path_factory.mktemp("sensor")
    generate(out, seed=7, size=42 * MIB, mix="sensor", class_attacks=6)
    return [frame for _, frame in read_pcap(out / "trace.pcap")]


def with_all_rules(engine_class, directory):
    names = (f"{engine_class.name}.rules", f"{engine_class.name}-classes.rules")
    engine = engine_class(directory, "".join((ROOT / "rules" / name).read_text() for name in names))
    for path in ROOT.glob("rules/*.lst"):
        (directory / path.name).write_bytes(path.read_bytes())
    return engine


def calm_alerts(engine_class, directory, path):
    engine = with_all_rules(engine_class, directory)
    way = ["--runmode", "single"] if engine_class is Suricata else ["--daq", "pcap"]
    status, output = run([*engine.base_command(), *way, "-r", path], directory)
    assert status == 0, output
    return engine.alert_list()


def test_live_and_late_alerts_are_a_calm_run_s_each_once(
    engine_class, bed, shipped, archive, tmp_path, wire
):
    engine = with_all_rules(engine_class, tmp_path)
    with engine.listen(bed, options=[*SMALL, f"archive-dir={archive}"]) as running:
        with worker_held(running.process.pid):
            stats = pile_up(bed, engine, wire, running.process.pid)
        engine.wait_for_packets(len(wire))
        running.stop()
    assert stats["shed"] > len(wire) / 2 and exported(shipped, archive) == wire
    assert ", of which 0 were incomplete" in reinspect(shipped, engine).out
    calm = calm_alerts(engine_class, tmp_path / "calm", archive.with_suffix(".pcapng"))
    both = engine.alert_list() + late_alerts(engine)
    assert late_alerts(engine) and Counter(a.sid for a in both) == Counter(a.sid for a in calm)
    # A threshold may have fired on another of its source's flows.
    counted = {
        int(sid)
        for sid in re.findall(
            r"(?:threshold|detection_filter).*sid: ?(\d+)", engine.rules.read_text()
        )
    }
    assert alert_counts(a for a in both if a.sid not in counted) == alert_counts(
        a for a in calm if a.sid not in counted
    )
    *flows, answer = shipped("ledger", engine.ledger_file, "--json").records()
    # Snort 3 asks to see no more of an encrypted flow, and that part is no debt.
    bypassed = [f for f in flows if any(r["reason"] == "bypass" for r in f.get("ranges", ()))]
    assert answer["flows"] == (len(bypassed) if engine_class is Snort3 else 0)


def deep(number, size=300 * KIB):
    session = connect(number)
    session.send(TO_CLIENT, b"." * size + b"MARKER")
    session.close()
    return session.frames


def strict_snort3(directory):
    """It inspects only streams, and picks up none without its handshake."""
    engine = Snort3(directory, MARKER_RULE.replace("flow:established;", "flow:only_stream;"))
    engine.configure("stream.require_3whs = 0")
    return engine


def debt(scapctl, engine):
    metrics = scapctl("metrics", engine.stats_file).out
    return {
        name: float(value) for name, value in re.findall(r"^scap_(\w+)\{.*\} (\S+)$", metrics, re.M)
    }


@pytest.mark.full
@pytest.mark.parametrize("make_engine", [Suricata, strict_snort3])
def test_a_service_pays_while_the_sensor_runs_and_status_shows_it(
    bed, shipped, archive, tmp_path, make_engine
):
    engine = make_engine(tmp_path)
    with engine.listen(
        bed, options=["threads=1", "cutoff=16K", f"archive-dir={archive}"]
    ) as running:
        play(bed, deep(1) + deep(2))
        wait_until(lambda: debt(shipped, engine).get("owed_flows") == 2, PATIENCE, "the ledger")
        owed = debt(shipped, engine)["owed_bytes"]
        assert (
            owed > 500 * KIB
            and "in 2 flows; the second look pays 0 bytes/s, and has not run"
            in shipped("status", engine.stats_file).out
        )
        assert "2 flows are still owed" in reinspect(shipped, engine).out
        (service := tmp_path / "service").mkdir()
        command = [
            PLAIN,
            "reinspect",
            "--urgent",
            engine.ledger_file,
            "--follow",
            "--delay",
            "1s",
            "--",
            *offline(engine),
        ]
        with Running(command, service, "inspected 2 flows") as follower:
            paid = debt(shipped, engine)
            play(bed, deep(3))
            follower.wait_for_output("inspected 1 flow")
            follower.stop()
        assert shipped("ledger", engine.ledger_file).status == YES
        running.stop()
    assert (paid["owed_bytes"], paid["reinspected_bytes_total"], paid["late_alerts_total"]) == (
        0,
        owed,
        2,
    )
    assert paid["reinspection_bytes_per_second"] > 0
    assert by_client_port(late_alerts(engine)) == {20001: 1, 20002: 1, 20003: 1}
    if make_engine is Suricata:
        assert {e["in_iface"] for e in json_lines(late_log(engine))} == {bed.sensor_interface}


def test_status_shows_the_debt_of_a_sensor_that_has_stopped(bed, shipped, archive, tmp_path):
    engine = Suricata(tmp_path)
    with engine.listen(
        bed, options=["threads=1", "cutoff=16K", f"archive-dir={archive}"]
    ) as running:
        play(bed, deep(1))
        engine.wait_for_packets(len(deep(1)))
        running.stop()
    before = debt(shipped, engine)
    reinspect(shipped, engine)
    after = debt(shipped, engine)
    assert (before["owed_flows"], after["owed_flows"], after["owed_bytes"]) == (1, 0, 0)
    assert after["reinspected_bytes_total"] == before["owed_bytes"] > 250 * KIB
    assert re.search(
        r"debt +0 bytes in 0 flows; .* pays [1-9]", shipped("status", engine.stats_file).out
    )


@pytest.mark.parametrize(
    "make_engine", [Suricata, pytest.param(strict_snort3, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("archives", [True, False], ids=["archive", "spool alone"])
def test_what_a_crash_has_left_on_the_spool_is_inspected_once(
    bed, shipped, archive, tmp_path, archives, make_engine
):
    engine = make_engine(tmp_path)
    frames = bulk(4 * MIB) + interleave(deep(n) for n in (1, 2)) + bulk(4 * MIB, first=2000)
    options = ["threads=1", "memory=4M", *[f"archive-dir={archive}"] * archives]
    with engine.listen(bed, options=options) as running:
        with worker_held(running.process.pid):
            assert pile_up(bed, engine, frames, running.process.pid)["spool_packets"]
            engine.wait_for(lambda stats: stats.get("archived", len(frames)) == len(frames))
            running.send(signal.SIGSTOP)
        running.send(signal.SIGKILL)
    with engine.listen(bed, options=options) as running:
        running.stop()
    said = reinspect(shipped, engine, "--spool", engine.spool_dir).out
    assert ("without the rest of their flows" in said) != archives
    assert reinspect(shipped, engine, "--spool", engine.spool_dir).out == "Nothing is owed.\n"
    assert not engine.alerts() and by_client_port(read_alerts(late_log(engine))) == {
        20001: 1,
        20002: 1,
    }
