"""An archive and a second look's account of format version 1 still open whole.

Suricata read five flows with a cutoff, the second look paid four of them, and an import then aged
the archive. Never write them anew.
"""

import hashlib
import shutil
from pathlib import Path

import pytest

from support.archive import START, export, exported, imported, listed
from support.scapctl import YES
from support.traffic import KIB, download

PACKETS, REMOVED = 5577, 4850
FRAMES_SHA256 = "232ec3028c27026d880782eb63cf6acf0f6dc63f51236533d504d0c9a4c6d527"
ALERTED_ID, ALERTED_PACKETS = "1:uwCgx3c0PIReork1aMOiqpePQ3I=", 266


@pytest.fixture
def archive(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version1") / "archive.tar.xz", tmp_path)
    return tmp_path / "archive"


def test_the_segments(scapctl, archive):
    frames = exported(scapctl, archive)
    assert len(frames) == PACKETS and hashlib.sha256(b"".join(frames)).hexdigest() == FRAMES_SHA256
    assert sum(segment["removed_packets"] for segment in listed(scapctl, archive)) == REMOVED


def test_the_index(scapctl, archive):
    result, frames = export(scapctl, archive, "--community-id", ALERTED_ID)
    assert len(frames) == ALERTED_PACKETS and "index.sqlite" not in result.err


def test_it_ages_on_and_its_marks_hold(scapctl, archive):
    more = [frame for number in range(200, 500) for frame in download(number, 25 * KIB)]
    imported(scapctl, archive, more, "--size", "8M", start=START + 20)
    assert len(exported(scapctl, archive, "--until", START + 15)) < PACKETS / 2
    assert len(exported(scapctl, archive, "--community-id", ALERTED_ID)) == ALERTED_PACKETS


def test_the_second_look_s_account(scapctl, archive):
    answer = scapctl("ledger", archive.with_name("ledger.jsonl"))
    assert answer.status == YES and "406.8 KiB in 4 flows by the second look" in answer.out
