"""A running sensor's archive has the wire's packets, and its disk never holds up the engine."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.archive import export, exported, imported, is_subsequence, listed, timed
from support.backlog import bulk, by_flow, in_own_mounts, pile_up
from support.engines import Suricata
from support.running import Running, thread_held, threads_named, worker_held
from support.sending import keep_frames_for_xdp, play, pour
from support.traffic import KIB, MIB, download, interleave

NOBODY = 65534


@contextmanager
def archiving(bed, engine, archive, *options, arguments=()):
    with engine.listen(
        bed, *arguments, options=[f"archive-dir={archive}", "threads=1", *options]
    ) as running:
        engine.wait_for(lambda stats: stats["running"])
        yield running


@pytest.mark.parametrize(
    "backend", [["backend=afpacket"], ["backend=xdp", "mirror=yes"]], ids=["afpacket", "xdp"]
)
def test_it_has_every_packet_that_was_shed(engine_class, bed, shipped, archive, tmp_path, backend):
    engine, frames = engine_class(tmp_path), bulk(12 * MIB)
    keep_frames_for_xdp(bed)
    with archiving(
        bed, engine, archive, "memory=4M", "spool-size=0", "triage=no", *backend
    ) as running:
        with worker_held(running.process.pid):
            stats = pile_up(bed, engine, frames, running.process.pid)
            engine.wait_for(lambda stats: stats["archived"] == len(frames))
            assert exported(shipped, archive) == frames
        running.stop()
    assert (
        stats["shed"] > len(frames) / 2 and stats["kernel_filter"] and not stats["kernel_dropped"]
    )
    assert exported(shipped, archive) == frames and not listed(shipped, archive, "gap")
    kept = ["", ".pcapng", *2 * [".sqlite", ".sqlite-shm", ".sqlite-wal"]]
    assert sorted(path.suffix for path in archive.iterdir()) == sorted(kept)
    assert [path.stat().st_size for path in archive.glob("*-wal")] == [0, 0]


def test_several_workers_keep_the_wire_s_order(bed, shipped, archive, tmp_path):
    engine, frames = Suricata(tmp_path), bulk(4 * MIB, flows=32)
    with archiving(bed, engine, archive, "threads=3", "archive-size=64M") as running:
        pour(bed, frames, running.process.pid)
        engine.wait_for_packets(len(frames))
        assert len(threads_named(running.process.pid, "scap-intake")) == 3
        running.stop()
    assert exported(shipped, archive) == frames


@pytest.mark.full
def test_a_quiet_time_is_packed_before_anything_is_cut(bed, shipped, archive, tmp_path):
    """Each flush takes a page, however few packets it has."""
    engine, flows = Suricata(tmp_path), [download(number, 10) for number in range(20)]
    quiet = [frame for flow in flows for frame in flow]
    with archiving(bed, engine, archive, "archive-size=64M") as running:
        for number, flow in enumerate(flows, 1):
            play(bed, flow)
            engine.wait_for(lambda stats, n=number: stats["archived"] == n * len(flows[0]))
        running.stop()
    (padded,) = listed(shipped, archive)
    size = (archive / padded["file"]).stat().st_size
    imported(shipped, archive, bulk(12 * MIB), "--size", "8M", start=padded["end"] + 10)
    packed = listed(shipped, archive)[0]
    assert packed["keeps"] == "everything" and (archive / packed["file"]).stat().st_size < size / 2
    assert exported(shipped, archive)[: len(quiet)] == quiet


def test_what_the_filter_rejects_is_not_kept(bed, shipped, archive, tmp_path):
    engine, wanted = Suricata(tmp_path), download(1, KIB)
    with archiving(bed, engine, archive, "bpf-filter=port 7000") as running:
        play(bed, interleave([wanted, download(2, KIB, port=22)]))
        engine.wait_for_packets(2 * len(wanted))
        running.stop()
    assert exported(shipped, archive) == wanted


def test_a_disk_that_stands_still_costs_tails_and_no_detection(bed, shipped, archive, tmp_path):
    engine = Suricata(tmp_path)
    late = [download(number, KIB, b"MARKER") for number in range(20)]
    frames = bulk(6 * MIB) + interleave(late)
    with archiving(bed, engine, archive, "archive-size=32M") as running:
        (recorder,) = threads_named(running.process.pid, "scap-archive")
        with thread_held(int(recorder.name)):
            play(bed, frames)
            stats = engine.wait_for_packets(len(frames))
            assert stats["delivered"] == len(frames)
        output = running.stop()
    assert len(engine.alerts()) == len(late)
    result, kept = export(shipped, archive)
    missed = len(frames) - len(kept)
    assert (
        missed
        and is_subsequence(kept, frames)
        and kept[-len(interleave(late)) :] == interleave(late)
    )
    assert (
        engine.stats()["archive_missed"]
        == missed
        == sum(g["packets"] for g in listed(shipped, archive, "gap"))
    )
    assert "tails were left out" in result.err and f"has missed {missed} packets" in output


def test_the_kernel_cuts_while_the_archive_is_behind_and_that_is_recorded(
    bed, shipped, archive, tmp_path
):
    engine, frames = Suricata(tmp_path), bulk(8 * MIB)
    with archiving(bed, engine, archive, "archive-size=32M", "cutoff=16K") as running:
        (recorder,) = threads_named(running.process.pid, "scap-archive")
        with thread_held(int(recorder.name)):
            play(bed, frames)
            engine.wait_for_packets(len(frames))
        running.stop()
    stats, gaps = engine.stats(), listed(shipped, archive, "gap")
    assert (
        sum(gap["packets"] for gap in gaps if "kernel" in gap["why"]) == stats["kernel_dropped"] > 0
    )
    assert stats["archived"] + stats["archive_missed"] == len(frames)


def test_a_full_disk_costs_only_the_archive_and_it_recovers(bed, shipped, archive, tmp_path):
    engine, first, second = Suricata(tmp_path), bulk(3 * MIB), download(7, KIB, b"MARKER")
    (disk := tmp_path / "disk").mkdir()
    small = in_own_mounts(f"mount -t tmpfs -o size=16M,mode=755 small {disk}")
    command = engine.command(
        bed.sensor_interface, options=[f"archive-dir={disk}/archive", "threads=1"]
    )
    with Running(bed.wrap([*small, *command]), tmp_path, engine.ready) as running:
        engine.wait_for(lambda stats: stats["running"])
        inside = ["nsenter", "--mount", "--target", str(running.process.pid)]
        subprocess.run(
            [*inside, "dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"],
            capture_output=True,
            check=False,
        )
        play(bed, first)
        stats = engine.wait_for(
            lambda stats: stats["archive_fails"] and stats["delivered"] == len(first)
        )
        assert (
            stats["archive_missed"] and "ITS DISK FAILS" in shipped("status", engine.stats_file).out
        )
        subprocess.run([*inside, "rm", disk / "filler"], check=True)
        engine.wait_for(lambda stats: stats["archived"] + stats["archive_missed"] == len(first))
        play(bed, second)
        engine.wait_for(
            lambda stats: stats["archived"] + stats["archive_missed"] == len(first + second)
        )
        subprocess.run([*inside, "cp", "-a", disk / "archive", archive], check=True)
        assert "No space left on device" in running.stop()
    result, kept = export(shipped, archive)
    assert kept[-len(second) :] == second and "missing" in result.err and len(engine.alerts()) == 1
    assert all(
        kept_[:5] == whole[:5]
        for kept_, whole in zip(
            by_flow(kept).values(), by_flow(first + second).values(), strict=True
        )
    )


def test_after_kill_9_the_next_run_goes_on_and_the_gap_is_told(
    engine_class, bed, shipped, archive, tmp_path
):
    engine, first, second = engine_class(tmp_path), download(1, 200 * KIB), download(2, KIB)
    with archiving(bed, engine, archive) as running:
        play(bed, first)
        engine.wait_for(lambda stats: stats["archived"] == len(first))
        running.send(signal.SIGKILL)
    assert exported(shipped, archive, "--port", "20001") == first
    engine.stats_file.unlink()
    with archiving(bed, engine, archive) as running:
        play(bed, second)
        engine.wait_for_packets(len(second))
        running.stop()
    assert exported(shipped, archive) == first + second
    assert not any(one["open"] for one in listed(shipped, archive))
    assert ["did not run" in gap["why"] for gap in listed(shipped, archive, "gap")] == [True]


def test_a_running_sensor_keeps_its_archive_and_rebuilds_its_index(bed, shipped, archive, tmp_path):
    engine, frames = Suricata(tmp_path), bulk(2 * MIB)
    with archiving(bed, engine, archive, "archive-size=32M") as running:
        pour(bed, frames, running.process.pid)
        engine.wait_for(lambda stats: stats["archived"] == len(frames))
        refused = shipped("archive", "import", archive, timed(tmp_path / "more.pcap", frames[:1]))
        assert refused.status == 1 and "another capture" in refused.err
        assert "running sensor" in shipped("archive", "reindex", archive).out
        wait_until(
            lambda: "index.sqlite" not in export(shipped, archive)[0].err, PATIENCE, "the index"
        )
        assert exported(shipped, archive, "--port", "21003") == download(1003, 2 * MIB // 8)
        status, metrics = (
            shipped(command, engine.stats_file).out for command in ("status", "metrics")
        )
        running.stop()
    assert "of 32.0 MiB, back to 20" in status and "packets missed: 0" in status
    assert f'"}} {len(frames)}\n' in metrics.partition("\nscap_archived_packets_total{")[2]


def test_an_engine_that_drops_its_privileges_keeps_writing(engine_class, bed, shipped, open_dir):
    engine, frames, logs = engine_class(open_dir), bulk(2 * MIB), open_dir / "own"
    open_dir.chmod(0o755)
    logs.mkdir()
    for path in (open_dir, logs):
        os.chown(path, NOBODY, NOBODY)
    arguments = ["-u", "nobody", "-g", "nogroup"]
    if engine.name == "suricata":
        arguments = ["--set", "run-as.user=nobody", "--set", "run-as.group=nogroup"]
        for name in ("classification-file", "reference-config-file"):
            (open_dir / name).touch()
            arguments += ["--set", f"{name}={open_dir / name}"]
    with archiving(
        bed, engine, logs / "archive", "archive-size=32M", arguments=arguments
    ) as running:
        pour(bed, frames, running.process.pid)
        engine.wait_for_packets(len(frames))
        assert "cannot" not in running.stop().partition("archived in")[2]
    assert exported(shipped, logs / "archive") == frames
    assert {path.stat().st_uid for path in (logs / "archive").iterdir()} == {NOBODY}


def test_a_test_of_the_configuration_leaves_no_archive(engine_class, bed, archive, tmp_path):
    def attempt(path):
        return engine_class(tmp_path).attempt(
            bed.sensor_interface, "-T", options=[f"archive-dir={path}"], wrap=bed.wrap
        )

    assert attempt(archive)[0] == 0 and not archive.exists()
    status, output = attempt(archive / "below")
    assert status != 0 and "cannot write archive-dir" in output
