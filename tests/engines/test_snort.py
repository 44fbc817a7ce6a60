"""Snort's command line and life cycle."""

import signal

import pytest

from support.accounts import payload_ranges
from support.daemons import check_daemon_of_nobody
from support.engines import MARKER_RULE, Snort, snort_totals
from support.paths import DAQ_DIR
from support.running import run, worker_held
from support.sending import play
from support.traffic import KIB, MIB, download, interleave, saved

pytestmark = pytest.mark.usefixtures("snort")


def test_daq_list(snort, tmp_path):
    assert (
        "scap(v1): readback live multi unpriv" in run([snort, f"--daq-list={DAQ_DIR}"], tmp_path)[1]
    )


def test_inline_mode_is_refused(tmp_path):
    status, output = Snort(tmp_path).attempt("a:b", "-Q")
    assert status != 0
    assert "scap DAQ does not support inline" in output


def test_a_directory_of_captures_is_counted_as_one(tmp_path):
    captures = tmp_path / "captures"
    captures.mkdir()
    frames = [download(number, 50 * KIB, b"MARKER") for number in range(3)]
    for number in range(3):
        saved(captures / f"{number}.pcap", frames[number])
    engine = Snort(tmp_path)
    output = engine.read(None, f"--pcap-dir={captures}", options=["cutoff=4K"])
    assert len(engine.alerts()) == len(engine.ledger()) == 3
    assert snort_totals(output)["Received"] == engine.stats()["seen"] == sum(map(len, frames))
    assert snort_totals(output)["Filtered"] == engine.stats()["filtered"]
    assert snort_totals(output)["Outstanding"] == 0


def test_whitelisting_is_enforced_in_the_kernel(bed, tmp_path):
    engine = Snort(tmp_path, MARKER_RULE + "\nconfig ignore_ports: tcp 7001")
    frames = download(1, MIB, port=7001)
    with engine.listen(bed) as running:
        engine.wait_for(lambda stats: stats["running"])
        play(bed, frames[:4])
        engine.wait_for_packets(4)
        play(bed, frames[4:])
        stats = engine.wait_for_packets(len(frames))
        output = running.stop()
    assert stats["kernel_dropped"] >= len(frames) - 10
    assert payload_ranges(engine.ledger()[0])["to_client", "bypass"] == (0, MIB)
    assert (snort_totals(output)["Outstanding"], snort_totals(output)["Dropped"]) == (0, 0)


def test_a_stop_with_a_backlog_counts_it_as_dropped(bed, tmp_path):
    engine = Snort(tmp_path)
    frames = interleave(download(number, 50 * KIB) for number in range(20))
    with engine.listen(bed) as running:
        with worker_held(running.process.pid):
            play(bed, frames)
            running.send(signal.SIGTERM)
        output = running.stop()
    assert engine.stats()["seen"] == len(frames)
    assert snort_totals(output)["Dropped"] == engine.stats()["shed_by"]["stopped"] > 0
    assert engine.ledger()


def test_as_a_daemon_and_another_user(bed, open_dir):
    engine = Snort(open_dir)
    arguments = ["-D", "--create-pidfile", "--pid-path", open_dir, "-u", "nobody", "-g", "nogroup"]
    check_daemon_of_nobody(bed, engine, arguments, open_dir / "snort_sensor0.pid")
