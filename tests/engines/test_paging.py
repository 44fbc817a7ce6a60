"""Bursts of ten times the memory, through the disk and into the real engines."""

import stat
import time
from pathlib import Path

import pytest

from scap_eval.formats.labels import read_labels
from scap_eval.scoring.matching import score
from scap_traces.pcap import read_pcap
from scap_traces.sessions import TO_CLIENT
from support.backlog import bulk, paging, pile_up
from support.engines import Snort, Suricata
from support.paths import ROOT
from support.running import daemon, worker_held
from support.traffic import MIB, connect, interleave

FLOWS = 16


def marked_downloads(size):
    """Each ends in an attack that only reassembly finds."""
    sessions = [connect(number) for number in range(FLOWS)]
    for session in sessions:
        session.send(TO_CLIENT, b"." * (size // FLOWS))
        for half in (b"MAR", b"KER"):  # with no ACK between, at which Snort could flush
            session.segment(TO_CLIENT, payload=half)
        session.close()
    return interleave(session.frames for session in sessions)


def page_and_drain(bed, engine, frames, pid):
    """Returns the time at which the worker was let go."""
    engine.wait_for(lambda stats: stats["running"])
    with worker_held(pid):
        assert pile_up(bed, engine, frames, pid)["spool_packets"] > len(frames) / 2
        released = time.time()
    stats = engine.wait_for_packets(len(frames))
    assert stats["seen"] == stats["delivered"] == len(frames)
    return released


def attacked_clients(engine):
    return {alert.flow.dst_port - 20000 for alert in engine.alert_list()}


def test_every_attack_of_a_calm_run_is_found(engine_class, bed, tmp_path, labelled_trace):
    rules = (ROOT / f"rules/{engine_class.name}.rules").read_text()
    calm, engine = (engine_class(tmp_path / name, rules) for name in ("calm", "paged"))
    labels = read_labels(labelled_trace / "labels.jsonl")
    calm.read(labelled_trace / "trace.pcap")
    expected = score(labels, calm.alert_list())
    frames = bulk(12 * MIB) + [frame for _, frame in read_pcap(labelled_trace / "trace.pcap")]
    assert sum(map(len, frames)) >= 40 * MIB and len(expected.found) >= 190
    with engine.listen(bed, options=["threads=1", *paging(tmp_path)]) as running:
        page_and_drain(bed, engine, frames, running.process.pid)
        running.stop()
    assert score(labels, engine.alert_list()).missed(expected) == []
    assert not any(record.get("ranges") for record in engine.ledger())


def test_alerts_carry_the_time_of_capture(engine_class, bed, tmp_path):
    engine, frames = engine_class(tmp_path), marked_downloads(8 * MIB)
    with engine.listen(bed, options=["threads=1", *paging(tmp_path)]) as running:
        began = time.time()
        released = page_and_drain(bed, engine, frames, running.process.pid)
        running.stop()
    assert attacked_clients(engine) == set(range(FLOWS))
    assert all(began < alert.time < released for alert in engine.alert_list())


def test_suricata_pages_by_default_and_for_every_worker(bed, tmp_path):
    engine, frames = Suricata(tmp_path), marked_downloads(12 * MIB) + bulk(24 * MIB, flows=64)
    engine.options.remove(f"spool-dir={engine.spool_dir}")
    spool = tmp_path / "scap-spool/sensor0.spool"
    with engine.listen(bed, options=["threads=3", "memory=12M"]) as running:
        pid = running.process.pid
        with worker_held(pid, 0), worker_held(pid, 1), worker_held(pid, 2):
            pile_up(bed, engine, frames, pid)
            assert spool.stat().st_size > 24 * MIB
        engine.wait_for_packets(len(frames))
        running.stop()
    assert engine.stats()["delivered"] == len(frames)
    assert attacked_clients(engine) == set(range(FLOWS))
    assert engine.counters()["tcp"]["pkt_on_wrong_thread"] == 0
    assert engine.counters()["capture"]["scap"]["paged"] == engine.stats()["paged"]
    assert (spool.stat().st_size, stat.S_IMODE(spool.stat().st_mode)) == (0, 0o600)


def check_as_daemon(bed, engine, arguments, pid_file, root_only):
    options = ["threads=1", *paging(root_only)]
    status, output = engine.attempt("sensor0", "-D", *arguments, options=options, wrap=bed.wrap)
    assert status == 0, output
    with daemon(pid_file) as pid:
        engine.wait_for(lambda stats: stats["running"])
        page_and_drain(bed, engine, marked_downloads(8 * MIB), pid)
        assert "Uid:\t65534" in Path(f"/proc/{pid}/status").read_text()
        root = Path(f"/proc/{pid}/root").readlink()
    assert attacked_clients(engine) == set(range(FLOWS))
    assert (root_only / "spool/sensor0.spool").stat().st_size == 0
    return root


def test_suricata_pages_as_a_daemon_and_another_user(bed, open_dir, tmp_path):
    arguments = ["--pidfile", open_dir / "pid", "--user", "nobody", "--group", "nogroup"]
    for setting in ("classification-file", "reference-config-file"):
        (open_dir / setting).touch()
        arguments += ["--set", f"{setting}={open_dir / setting}"]
    check_as_daemon(bed, Suricata(open_dir), arguments, open_dir / "pid", tmp_path)


@pytest.mark.usefixtures("snort")
def test_snort_pages_as_a_daemon_and_another_user_in_a_chroot(bed, open_dir, tmp_path):
    arguments = ["--create-pidfile", "--pid-path", open_dir, "-u", "nobody", "-g", "nogroup"]
    arguments += ["-t", open_dir]
    pid_file = open_dir / "snort_sensor0.pid"
    assert check_as_daemon(bed, Snort(open_dir), arguments, pid_file, tmp_path) == open_dir
