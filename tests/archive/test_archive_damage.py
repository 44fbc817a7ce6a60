"""Damage costs only itself, and a crash at any moment leaves all that was complete."""

import fcntl
import os
import shutil
import sqlite3
import struct
import subprocess
from contextlib import closing

import pytest

from scap_eval.experiments.suite.scapctl import directory_size
from scap_traces.pcap import PcapWriter
from support.archive import (
    START,
    export,
    exported,
    imported,
    is_subsequence,
    listed,
    segments,
    timed,
)
from support.backlog import by_flow
from support.scapctl import PLAIN
from support.traffic import KIB, MIB, download

PAGE, VERSION_AT = 4096, 272
USER_VERSION_AT = 60  # in SQLite's header
WIRE = [frame for number in range(60) for frame in download(number, 30 * KIB)]
ONE = ["--host", "198.18.0.50"]


@pytest.fixture
def filled(shipped, archive):
    return imported(shipped, archive, WIRE, "--size", "32M")


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


DAMAGE = {
    "a flipped byte": lambda path: overwrite(path, 30 * PAGE + 99, b"\xff"),
    "a page of zeros": lambda path: overwrite(path, PAGE, bytes(PAGE)),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[: -10 * PAGE - 7]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_chunk_costs_only_its_packets(scapctl, filled, damage):
    victim = segments(filled)[1]
    DAMAGE[damage](victim)
    result, frames = export(scapctl, filled)
    assert result.status == 1 and f"{victim} is damaged" in result.err
    assert is_subsequence(frames, WIRE) and 0 < len(WIRE) - len(frames) < 80
    assert exported(scapctl, filled, *ONE) == download(50, 30 * KIB)
    again = scapctl("archive", "reindex", filled)
    assert again.status == 1 and victim.name in again.err
    assert ["damaged" in gap["why"] for gap in listed(scapctl, filled, "gap")] == [True]


def test_a_segment_without_its_start_costs_only_itself(scapctl, filled):
    lost = listed(scapctl, filled)[1]
    overwrite(filled / lost["file"], 0, b"x" * PAGE)
    assert exported(scapctl, filled) == WIRE  # the index has the summary too
    assert lost["file"] in scapctl("archive", "reindex", filled).err
    result, frames = export(scapctl, filled)
    assert result.status == 1 and "damaged at its start" in result.err
    assert len(frames) == len(WIRE) - lost["packets"]


def test_a_deleted_segment_shows_as_a_gap(scapctl, filled):
    lost = listed(scapctl, filled)[2]
    (filled / lost["file"]).unlink()
    result, frames = export(scapctl, filled)
    assert len(frames) == len(WIRE) - lost["packets"] and "may be missing" in result.err


def overfill(scapctl, archive):
    """Returns the frames that it has added, and what the import has said."""
    more = [frame for number in range(100, 200) for frame in download(number, 150 * KIB)]
    path = timed(archive.with_suffix(".pcap"), more, START + 10)
    result = scapctl("archive", "import", archive, "--size", "8M", path)
    assert result.status == 0 and directory_size(archive) <= 8 * MIB
    return more, result.err


def test_ageing_goes_on_past_damage(shipped, filled):
    DAMAGE["a flipped byte"](segments(filled)[1])
    segments(filled)[2].unlink()
    more, said = overfill(shipped, filled)
    assert "is damaged" in said and is_subsequence(exported(shipped, filled), WIRE + more)
    assert any("damaged" in gap["why"] for gap in listed(shipped, filled, "gap"))


@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_ageing_goes_on_past_a_segment_that_is_no_plain_file(shipped, filled, tmp_path, kind):
    path = segments(filled)[1]
    moved = path.rename(tmp_path / "moved")
    before = moved.read_bytes()
    path.symlink_to(moved) if kind == "link" else os.mkfifo(path)
    more, said = overfill(shipped, filled)
    assert path.name in said and moved.read_bytes() == before
    assert exported(shipped, filled)[-500:] == more[-500:]


@pytest.mark.full
def test_a_reader_that_stands_still_does_not_stop_ageing(shipped, archive):
    imported(shipped, archive, WIRE * 3, "--size", "8M")
    before = sum(segment["removed_packets"] for segment in listed(shipped, archive))
    with (archive / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        imported(shipped, archive, WIRE[:500], "--size", "8M", start=START + 10)
    assert sum(segment["removed_packets"] for segment in listed(shipped, archive)) > before


def refusing(segment, error, times):
    """Returns what makes the opening of a segment fail."""
    inject = f"-einject=openat:error={error}:when={times}"
    return lambda words: ["strace", "-f", "-o/dev/null", "-P", segment.name, inject, *words]


@pytest.mark.parametrize("is_indexed", [True, False])
def test_a_segment_that_is_replaced_while_a_reader_starts_is_no_damage(shipped, filled, is_indexed):
    if not is_indexed:
        (filled / "index.sqlite").unlink()
    assert exported(shipped, filled, wrap=refusing(segments(filled)[1], "ENOENT", "1")) == WIRE


@pytest.mark.parametrize("error", ["EACCES", "EPERM", "ENFILE"])
def test_a_segment_that_only_cannot_be_opened_now_is_not_taken_for_damaged(shipped, filled, error):
    wrap = refusing(segments(filled)[1], error, "1+")
    result, _ = export(shipped, filled, wrap=wrap)
    assert result.status == 1 and "cannot open" in result.err and "is damaged" not in result.err
    more = timed(filled.with_suffix(".pcap"), WIRE * 6, START + 10)
    result = shipped("archive", "import", filled, "--size", "8M", more, wrap=wrap)
    assert result.status == 1 and "cannot age" in result.err
    assert not any("damaged" in gap["why"] for gap in listed(shipped, filled, "gap"))


@pytest.mark.parametrize("leap", [-9 * 10**8, 9 * 10**8], ids=["past", "future"])
def test_one_stray_time_hides_no_gap(scapctl, archive, tmp_path, leap):
    with (tmp_path / "stray.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for number, frame in enumerate(WIRE):
            writer.write((START + leap * (number == 700)) * 10**6 + 100 * number, frame)
    assert scapctl("archive", "import", archive, "--size", "32M", file.name).status == 0
    assert exported(scapctl, archive) == WIRE
    found = listed(scapctl, archive)
    assert all(START <= segment["start"] <= segment["end"] <= START + 1 for segment in found)
    (archive / found[5]["file"]).unlink()
    assert len(listed(scapctl, archive, "gap")) == 1


INDEX_DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "not a database": lambda path: path.write_bytes(b"x" * 20_000),
    "a version that no release has": lambda path: overwrite(path, USER_VERSION_AT, b"\x7f"),
    "pages of junk": lambda path: overwrite(
        path, 2 * PAGE, b"\xee" * (path.stat().st_size - 2 * PAGE)
    ),
}


@pytest.mark.parametrize("mender", ["reindex", "import"])
@pytest.mark.parametrize("damage", INDEX_DAMAGE)
def test_a_damaged_index_costs_only_time_and_is_rebuilt(scapctl, filled, damage, mender):
    INDEX_DAMAGE[damage](filled / "index.sqlite")
    result, frames = export(scapctl, filled, *ONE)
    assert result.status == 0 and frames == download(50, 30 * KIB)
    assert "index.sqlite" in result.err and "scapctl archive reindex" in result.err
    if mender == "reindex":
        assert scapctl("archive", "reindex", filled).status == 0
    else:
        imported(scapctl, filled, WIRE[:1], start=START + 10)
    result, frames = export(scapctl, filled, *ONE)
    assert frames == download(50, 30 * KIB) and "index" not in result.err.replace(
        str(filled.parent), ""
    )
    with closing(sqlite3.connect(filled / "index.sqlite")) as index:
        assert index.execute("SELECT count(*) FROM segments").fetchone() == (len(segments(filled)),)


def test_a_search_opens_only_the_segments_that_hold_the_flow(filled, tmp_path):
    trace = ["strace", "-o", tmp_path / "calls", "-e", "trace=openat"]
    subprocess.run(
        [*trace, PLAIN, "archive", "export", filled, *ONE, "-o", tmp_path / "out"], check=True
    )
    assert len(segments(filled)) > 5
    assert (tmp_path / "calls").read_text().count(".pcapng") in (1, 2)


def test_damaged_marks_are_begun_anew(scapctl, filled):
    (filled / "marks.sqlite").write_bytes(b"x" * 20_000)
    result = scapctl("archive", "import", filled, timed(filled.with_suffix(".pcap"), WIRE[:1]))
    assert result.status == 0 and "marks.sqlite" in result.err
    assert (filled / "marks.sqlite").read_bytes().startswith(b"SQLite")


def test_a_later_release_s_archive_is_left_alone(scapctl, filled):
    (filled / "index.sqlite").unlink()
    overwrite(segments(filled)[0], VERSION_AT, struct.pack("=IIQ", 2, 1, 0))
    before = {path: path.read_bytes() for path in segments(filled)}
    for command in (["import", filled.with_suffix(".pcap")], ["reindex"], ["list"]):
        result = scapctl("archive", command[0], filled, *command[1:])
        assert result.status == 1 and "later format" in result.err
    assert before == {path: path.read_bytes() for path in segments(filled)}


@pytest.fixture(scope="module")
def nearly_full(tmp_path_factory):
    """An archive, its packets, and a file of more, whose import ages it."""
    directory = tmp_path_factory.mktemp("crash")
    old, new = (
        [f for n in numbers for f in download(n, 100 * KIB)]
        for numbers in (range(55), range(100, 130))
    )
    subprocess.run(
        [
            PLAIN,
            "archive",
            "import",
            directory / "archive",
            "--size",
            "8M",
            timed(directory / "old", old),
        ],
        check=True,
    )
    return directory / "archive", old, new, timed(directory / "new", new, START + 10)


# Each thread counts its own calls. These reach every step of writing, ageing and indexing.
KILLS = [
    *(("pwritev", count) for count in (1, 2, 3, 6, 7, 20, 45)),
    *(("fdatasync", count) for count in (1, 2, 3, 5, 9)),
    *(("renameat", count) for count in (1, 2)),
    *(("fsync", count) for count in (1, 2)),
    *(("unlinkat", count) for count in (2, 3, 4, 5)),
    *(("pwrite64", count) for count in (15, 30, 60, 200)),
]


@pytest.mark.parametrize(
    ("call", "count"), [pytest.param(*kill, marks=pytest.mark.sampled(4)) for kill in KILLS]
)
def test_kill_9_at_any_step_leaves_all_that_was_complete(
    shipped, archive, nearly_full, call, count
):
    template, old, new, path = nearly_full
    shutil.copytree(template, archive)
    kill = [
        "strace",
        "-f",
        "-o/dev/null",
        f"-etrace={call}",
        f"-einject={call}:signal=KILL:when={count}",
    ]
    assert (
        shipped(
            "archive", "import", archive, "--size", "8M", path, wrap=lambda words: kill + words
        ).status
        == -9
    )
    after_crash = exported(shipped, archive)
    assert is_subsequence(after_crash, old + new)
    heads = [frames[:5] for frames in by_flow(after_crash).values()]
    assert heads[:55] == [frames[:5] for frames in by_flow(old).values()]
    newer = after_crash[after_crash.index(new[0]) :] if new[0] in after_crash else []
    assert newer[:500] == new[: len(newer[:500])]

    imported(shipped, archive, old[:1], "--size", "16M", start=START + 99)
    assert exported(shipped, archive) == [*after_crash, old[0]]
    assert exported(shipped, archive, "--port", "20020") == [
        f for f in after_crash if f in download(20, 100 * KIB)
    ]
    assert len(segments(archive)) == len(listed(shipped, archive)) and not list(
        archive.glob("*.tmp")
    )
