"""Files that release 0.1.0 wrote still open whole, and give the answers that it gave.

They are from Snort on a veth. Its first run cut a TCP, an ICMP and an ESP flow at 2 KiB, and
stopped. Its second was killed with a full spool. Never write them anew.
"""

import hashlib
import lzma
import shutil
from pathlib import Path

import pytest

from scap_eval.formats.labels import read_labels
from scap_eval.formats.ledger import counters_add_up, read_ledger, read_stats
from support.engines import Snort
from support.paths import STAGE
from support.running import run
from support.traffic import json_lines

FILES = Path(__file__).with_name("version1")
YES, NO, UNKNOWN = 0, 1, 3
FIRST_RUN = ["--from", "1798705470.8", "--until", "1798705471.5"]
SECOND_RUN = ["--from", "1798705473", "--until", "1798705474"]
PAGED = 707
EXPORT_SHA256 = "4487cec4539fbb2daacc7ab5fad7990ec691878b8da52ab805ece38a5079224e"


def scapctl(*arguments):
    return run([STAGE / "bin/scapctl", *arguments], "/")


def unpack_spool(directory):
    directory.mkdir(mode=0o700)
    path = directory / "sensor0.spool"
    path.write_bytes(lzma.decompress((FILES / "sensor0.spool.xz").read_bytes()))
    path.chmod(0o600)
    return directory


@pytest.mark.parametrize(
    ("question", "status", "words"),
    [
        (FIRST_RUN, NO, "30.8 KiB went uninspected in 3 flows"),
        (["--host", "198.18.0.1", *FIRST_RUN], NO, "17.2 KiB within bytes 2896 to 20480"),
        (["--community-id", "1:xglh3Qw1EUXQAMQfP4Pl2MnBCQ4="], NO, "17.2 KiB went"),
        (["--community-id", "1:xkS+TE+mQKoKTpBXpwj/YqJ1Rt8="], NO, "6.8 KiB went"),
        (["--host", "198.18.0.2", *FIRST_RUN], YES, "Yes: "),
        (["--host", "198.18.0.2", *SECOND_RUN], UNKNOWN, "Unknown: "),
    ],
    ids=["all", "host", "id of TCP", "id of ESP", "inspected", "killed"],
)
def test_the_ledger_and_its_runs(question, status, words):
    answer = scapctl("ledger", FILES / "ledger.jsonl", *question)
    assert answer[0] == status and words in answer[1]


@pytest.mark.parametrize("host", ["198.18.1.1", "198.18.1.2"], ids=["ICMP", "ESP"])
def test_a_record_without_suricatas_id_never_vouches_for_one(host):
    question = ["--community-id", f"1:{'A' * 27}=", "--host", host, *FIRST_RUN]
    assert scapctl("ledger", FILES / "ledger.jsonl", *question)[0] == UNKNOWN


def test_the_statistics():
    assert "1972  60.23%  overload 1972" in scapctl("status", FILES / "stats.json")[1]
    status, metrics = scapctl("metrics", FILES / "stats.json")
    assert status == 0 and f'source="sensor0"}} {PAGED}\n' in metrics


def test_the_spool(tmp_path):
    spool, out = unpack_spool(tmp_path / "spool"), tmp_path / "out.pcapng"
    assert f" {PAGED} " in scapctl("spool", "list", spool)[1]
    assert scapctl("spool", "export", spool, "-o", out)[0] == 0
    assert hashlib.sha256(out.read_bytes()).hexdigest() == EXPORT_SHA256


def test_the_harness_reads_them():
    assert len(read_ledger(FILES / "ledger.jsonl").gaps) == 3
    assert counters_add_up(read_stats(FILES / "stats.json"))
    labels = read_labels(FILES / "labels.jsonl")
    assert [label.to_record() for label in labels] == json_lines(FILES / "labels.jsonl")


def test_an_upgraded_sensor_carries_them_on(snort, bed, tmp_path):
    engine = Snort(tmp_path)
    unpack_spool(engine.spool_dir)
    shutil.copy(FILES / "stats.json", engine.stats_file)
    for name in ("ledger.jsonl", "ledger.jsonl.runs"):
        shutil.copy(FILES / name, tmp_path)
    with engine.listen(bed) as running:
        running.stop()
    *earlier, left = json_lines(engine.ledger_file)
    assert earlier == json_lines(FILES / "ledger.jsonl")
    assert (left["type"], left["packets"]) == ("left", PAGED)
    assert f" {PAGED} " in scapctl("spool", "list", engine.spool_dir)[1]
    assert len(json_lines(tmp_path / "ledger.jsonl.runs")) == 3
