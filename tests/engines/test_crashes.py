"""kill -9 with a full spool, again and again: what the next run can page, and what it says."""

import os
import re
import shutil
import signal

from support.backlog import bulk, pile_up
from support.engines import Suricata
from support.paths import STAGE
from support.running import run, worker_held
from support.traffic import MIB, json_lines

SIZE = 12 * MIB
PAGE, BLOCK = 4096, MIB // 4
# With triage, a full spool gives some of its tails back to be scanned.
OPTIONS = ["threads=1", "memory=4M", f"spool-size={SIZE}", "triage=no"]


def scapctl(engine, *arguments):
    return run([STAGE / "bin/scapctl", *arguments], engine.directory)


def disk_use(engine):
    return sum(path.stat().st_blocks * 512 for path in engine.spool_dir.glob("*.spool"))


def packets_on_disk(engine):
    status, output = scapctl(engine, "spool", "list", engine.spool_dir)
    assert status == 0, output
    return sum(int(count) for count in re.findall(r"^left +\S+ +(\d+)", output, re.MULTILINE))


def recorded(engine, kind):
    return [record for record in json_lines(engine.ledger_file) if record["type"] == kind]


def crash(bed, engine, frames, once_started=lambda: None):
    """Returns the last statistics, and the engine's log."""
    engine.stats_file.unlink(missing_ok=True)
    with engine.listen(bed, options=OPTIONS) as running:
        engine.wait_for(lambda stats: stats["running"])
        once_started()
        with worker_held(running.process.pid):
            stats = pile_up(bed, engine, frames, running.process.pid)
            # A held thread cannot die, and a free one would go on reading the spool.
            running.send(signal.SIGSTOP)
        running.send(signal.SIGKILL)
    return stats, running.output()


def restart(bed, engine):
    with engine.listen(bed, options=OPTIONS) as running:
        return running.stop()


def test_paging_keeps_half_and_every_deleted_packet_is_told(engine_class, bed, tmp_path):
    engine, frames = engine_class(tmp_path), bulk(SIZE + 4 * MIB)
    stats, log = crash(bed, engine, frames)
    assert stats["spool_bytes"] > 0.8 * SIZE
    first = packets_on_disk(engine)

    # A calm sensor needs no room, so the operator has time to export.
    log += restart(bed, engine)
    assert packets_on_disk(engine) == first and not recorded(engine, "deleted")

    for _ in range(3):
        stats, output = crash(bed, engine, frames)
        log += output
        assert stats["spool_bytes"] > 0.8 * SIZE / 2
        assert disk_use(engine) <= SIZE
    log += restart(bed, engine)

    left, deleted = ([r["packets"] for r in recorded(engine, k)] for k in ("left", "deleted"))
    assert len(left) == 4 and sum(left) == sum(deleted) + packets_on_disk(engine)
    assert [int(n) for n in re.findall(r"deleted (\d+) uninspected packets", log)] == deleted
    assert all(path.stat().st_size for path in engine.spool_dir.glob("*.left.spool"))
    assert packets_on_disk(engine) >= left[-1] / 2
    status, output = scapctl(engine, "spool", "export", engine.spool_dir, "-o", "left.pcapng")
    assert status == 0, output

    for record in recorded(engine, "deleted"):
        during = ["--from", record["start"], "--until", record["end"], "--host", "198.18.200.1"]
        status, output = scapctl(engine, "ledger", engine.ledger_file, *during)
        assert status != 0 and "were deleted from the spool" in output


def test_a_file_that_the_operator_has_moved_is_left_alone(bed, tmp_path):
    engine, frames = Suricata(tmp_path), bulk(SIZE + 4 * MIB)
    crash(bed, engine, frames)
    saved, size = tmp_path / "saved.spool", disk_use(engine)

    def save():
        next(engine.spool_dir.glob("*.left.spool")).rename(saved)

    stats, log = crash(bed, engine, frames, once_started=save)
    assert stats["spool_bytes"] > 0.8 * SIZE / 2 and "deleted" not in log
    assert saved.stat().st_blocks * 512 == size


def test_a_start_deletes_nothing_until_the_files_are_too_many(bed, tmp_path):
    engine = Suricata(tmp_path)
    crash(bed, engine, bulk(SIZE + 4 * MIB))
    older = [engine.spool_dir / f"sensor0.20200101T000000Z-{n}.left.spool" for n in range(1, 66)]
    shutil.copy(engine.spool_dir / "sensor0.spool", older[-1])
    for path in older[:-1]:
        path.write_bytes(b"damaged")
    log = restart(bed, engine)
    assert [path for path in older if not path.exists()] == older[:2]
    assert re.findall(r"deleted .* all of (\S+)", log) == [str(older[1]), str(older[0])]
    assert older[-1].stat().st_size > 0.8 * SIZE


def test_blocks_that_had_been_read_back_take_no_room(bed, tmp_path):
    engine = Suricata(tmp_path)
    crash(bed, engine, bulk(SIZE + 4 * MIB))
    with (engine.spool_dir / "sensor0.spool").open("r+b") as spool:
        for block in range(32):
            os.pwrite(spool.fileno(), bytes(PAGE), PAGE + block * BLOCK)
    waiting = packets_on_disk(engine)
    assert int(re.search(r"up to (\d+) MiB", restart(bed, engine))[1]) >= 8
    assert packets_on_disk(engine) == waiting and disk_use(engine) < SIZE - 32 * BLOCK
