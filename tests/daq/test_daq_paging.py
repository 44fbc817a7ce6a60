"""Paging through the real libdaq: the way to the disk and back, and a disk that fails."""

import os
import shutil
import signal
import stat
import subprocess

import pytest

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.backlog import bulk, by_flow, in_own_mounts, paging, pile_up
from support.sending import keep_frames_for_xdp, play, pour
from support.traffic import MIB, download, interleave

STALLED = ["+stall=1", "deliver=packets"]


@pytest.fixture(scope="module")
def burst():
    """Ten times the memory, with new flows all along."""
    frames = bulk(40 * MIB)
    for number in range(200):
        frames[number * 200 : number * 200] = download(number, 3000)
    return frames


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool/sensor0.spool"


def drain(client, engine):
    engine.send(signal.SIGUSR1)
    return client.wait_for(lambda stats: not stats["queued"])


def cached_bytes(path):
    return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "-o", "RES", path]))


def is_in_memory(path):
    return subprocess.check_output(["stat", "-f", "-c", "%T", path]).strip() == b"tmpfs"


@pytest.mark.parametrize("backend", [[], ["backend=xdp", "mirror=yes"]], ids=["afpacket", "xdp"])
def test_a_burst_comes_back_whole_and_in_order(bed, client, tmp_path, spool, burst, backend):
    if backend:
        keep_frames_for_xdp(bed)
    with client.listen(bed, *STALLED, *paging(tmp_path), *backend) as engine:
        stats = pile_up(bed, client, burst, engine.process.pid)
        assert stats["step"] == 2 and stats["backlog_bytes"] <= 3 * MIB
        assert spool.stat().st_size >= stats["spool_bytes"] >= 37 * MIB
        assert stat.S_IMODE(spool.stat().st_mode) == 0o600
        assert stat.S_IMODE(spool.parent.stat().st_mode) == 0o700
        drain(client, engine)
        wait_until(lambda: not spool.stat().st_size, PATIENCE, "the spool to shrink")
        output = engine.stop()
    stats = client.stats()
    assert stats["backend"] == ("xdp" if backend else "afpacket")
    assert stats["seen"] == stats["delivered"] == len(burst)
    assert by_flow(client.delivered()) == by_flow(burst)
    assert client.ledger() == []
    assert output.count("paging to disk") == 1 and "WARNING" not in output
    assert f"0 were shed and 0 lost; {stats['paged']} were written to the spool" in output


def test_the_page_cache_does_not_hold_the_spool(bed, client, tmp_path, spool):
    if is_in_memory(tmp_path):
        pytest.skip("the temporary directory is not on a disk")
    with client.listen(bed, *STALLED, *paging(tmp_path)) as engine:
        pour(bed, bulk(12 * MIB), engine.process.pid)
        assert spool.stat().st_size > 8 * MIB > 8 * cached_bytes(spool)


def test_a_calm_run_writes_nothing(bed, client, tmp_path, spool):
    frames = bulk(4 * MIB)
    with client.listen(bed, *paging(tmp_path, memory="64M")) as engine:
        created = spool.stat()
        pour(bed, frames, engine.process.pid)
        client.wait_for_packets(len(frames))
        engine.stop()
    assert (client.stats()["delivered"], client.stats()["paged"]) == (len(frames), 0)
    assert (spool.stat().st_size, spool.stat().st_mtime_ns) == (0, created.st_mtime_ns)


def check_tails_gave_way(client, frames, output, message):
    """Every flow has kept its beginning, and all that is missing is accounted for."""
    stats, delivered = client.stats(), by_flow(client.delivered())
    assert output.count(message) == 1, output
    assert (stats["seen"], stats["lost"]) == (len(frames), 0)
    assert stats["shed"] == len(frames) - len(client.delivered()) > 0
    assert client.daq_stats(output)["dropped"] == stats["shed"]
    assert all(delivered[key][:15] == sent[:15] for key, sent in by_flow(frames).items())
    assert {record["src_port"] for record in client.ledger()} <= set(range(21000, 21008))


@pytest.fixture(scope="module")
def too_much():
    return bulk(16 * MIB) + interleave(download(number, 1000) for number in range(20))


def test_a_full_spool_costs_tails(bed, client, tmp_path, spool, too_much):
    with client.listen(bed, *STALLED, *paging(tmp_path, size="6M")) as engine:
        pile_up(bed, client, too_much, engine.process.pid)
        assert 5 * MIB <= spool.stat().st_size <= 6 * MIB
        drain(client, engine)
        check_tails_gave_way(client, too_much, engine.stop(), "the spool is full")


def test_a_full_disk_costs_tails(bed, client, tmp_path, spool, too_much):
    spool.parent.mkdir()
    small = in_own_mounts(f"mount -t tmpfs -o size=3M small {spool.parent}")
    with client.listen(bed, *STALLED, *paging(tmp_path), prefix=small) as engine:
        assert pile_up(bed, client, too_much, engine.process.pid)["spool_bytes"] >= 2 * MIB
        drain(client, engine)
        check_tails_gave_way(client, too_much, engine.stop(), "No space left on device")
    assert client.stats()["shed_by"]["spool"] == 0


def test_a_deleted_spool_takes_no_more_but_gives_back(bed, client, tmp_path, spool, too_much):
    with client.listen(bed, *STALLED, *paging(tmp_path)) as engine:
        pour(bed, too_much[:5000], engine.process.pid)
        assert spool.stat().st_size > 2 * MIB
        shutil.rmtree(spool.parent)
        pile_up(bed, client, too_much[5000:], engine.process.pid, earlier=5000)
        drain(client, engine)
        check_tails_gave_way(client, too_much, engine.stop(), "it has been deleted")
    assert client.stats()["shed_by"]["spool"] == 0
    assert set(too_much[:4000]) <= set(client.delivered())


def test_a_truncated_spool_is_written_off_and_capture_goes_on(bed, client, tmp_path, spool):
    frames, later = bulk(8 * MIB), download(1, 5000)
    with client.listen(bed, *STALLED, *paging(tmp_path)) as engine:
        on_disk = pile_up(bed, client, frames, engine.process.pid)["spool_packets"]
        os.truncate(spool, 0)
        drain(client, engine)
        pour(bed, later, engine.process.pid)
        client.wait_for_packets(len(frames + later))
        output = engine.stop()
    check_tails_gave_way(client, frames + later, output, "a block is damaged or missing")
    assert client.stats()["shed"] == client.stats()["shed_by"]["spool"] >= on_disk > 0
    assert client.delivered()[-len(later) :] == later


def test_the_kernel_module_pages_too(guest_bed, plain_client):
    client, frames = plain_client, bulk(8 * MIB)
    settings = [*STALLED, "backend=kmod", "memory=16M", "spool-dir=/run/spool", "spool-size=64M"]
    with client.listen(guest_bed, *settings) as engine:
        for start in range(0, len(frames), 2500):  # less than the ring holds
            play(guest_bed, frames[start : start + 2500])
            sent = min(start + 2500, len(frames))
            stats = client.wait_for(lambda stats, sent=sent: stats["seen"] == sent)
        assert stats["backend"] == "kmod" and stats["spool_packets"] > len(frames) / 2
        drain(client, engine)
        engine.stop()
    guest_bed.guest.shell("rm -r /run/spool")
    assert by_flow(client.delivered()) == by_flow(frames)
    assert client.uninspected() == []
