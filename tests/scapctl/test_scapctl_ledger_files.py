"""scapctl ledger on files that are damaged, copied or made up, and on mistyped questions."""

import gzip
import json
import os
import shutil

import pytest

from support.engines import Suricata
from support.scapctl import HOSTILE, MISUSE, NO, UNKNOWN, YES
from support.traffic import KIB, download, json_lines, saved

START = 1_700_000_000  # 2023-11-14T22:13:20Z
OTHER = ["--host", "198.18.9.9"]


def read_into(directory):
    engine = Suricata(directory)
    frames = [frame for number in (1, 2, 3) for frame in download(number, 20 * KIB)]
    engine.read(saved(directory / "in.pcap", frames), options=["cutoff=1K"])
    return engine.ledger_file


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return read_into(tmp_path_factory.mktemp("original"))


@pytest.fixture
def real(original, tmp_path):
    for path in original.parent.glob("ledger.jsonl*"):
        shutil.copy(path, tmp_path)
    return tmp_path / original.name


def runs_of(ledger):
    return ledger.with_name(ledger.name + ".runs")


def each_line(change):
    return lambda data: b"".join(change(data.splitlines(keepends=True)))


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:-20],
    "first line lost": each_line(lambda lines: lines[1:]),
    "middle line lost": each_line(lambda lines: lines[::2]),
    "last line lost": each_line(lambda lines: lines[:-1]),
    "zeros after a power cut": lambda data: data + bytes(5000),
    "endless line": lambda data: data + b"[" * 200_000,
    "gzip cut short": lambda data: gzip.compress(data)[:-12],
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "later version": lambda data: data.replace(b'"version":1', b'"version":2'),
}
HARMLESS = {
    "CRLF and blank lines": lambda data: data.replace(b"\n", b"\r\n\r\n"),
    "no final newline": bytes.rstrip,
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_ledger_vouches_for_nothing(scapctl, real, damage):
    real.write_bytes(damage(real.read_bytes()))
    assert scapctl("ledger", real, *OTHER).status == UNKNOWN


@pytest.mark.parametrize(
    "damage",
    [
        DAMAGE["emptied"],
        DAMAGE["later version"],
        lambda data: data + data[:50],
        lambda data: data.replace(b'"records"', b'"recordz"'),
    ],
    ids=["emptied", "later version", "half a line", "field lost"],
)
def test_nor_do_damaged_runs(scapctl, real, damage):
    runs_of(real).write_bytes(damage(runs_of(real).read_bytes()))
    assert scapctl("ledger", real, *OTHER).status == UNKNOWN
    assert scapctl("ledger", real, "--host", "198.18.0.2").status == NO


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_an_ordinary_copy_gives_the_same_answers(scapctl, original, real, change):
    for path in (real, runs_of(real)):
        path.write_bytes(change(path.read_bytes()))
    for question, status in (([], NO), (OTHER, YES)):
        result = scapctl("ledger", real, *question)
        assert result.status == status and result == scapctl("ledger", original, *question)


def test_rotated_files_are_read_in_order_whatever_their_own_times(scapctl, original, real):
    lines = real.read_text().splitlines(keepends=True)
    real.unlink()
    for age, (suffix, line) in enumerate(zip(["-20260101", ".old", ".1"], lines, strict=True)):
        path = real.with_name(real.name + suffix)
        path.write_text(line)
        os.utime(path, (START - age, START - age))
    assert scapctl("ledger", real) == scapctl("ledger", original)


def test_half_a_line_from_a_crash_does_not_spoil_the_next_run(tmp_path):
    for name in ("ledger.jsonl", "ledger.jsonl.runs"):
        (tmp_path / name).write_text('{"version":1,"ru')
    ledger = read_into(tmp_path)
    assert [json.loads(line)["number"] for line in ledger.read_text().splitlines()[1:]] == [1, 2, 3]
    assert json.loads(runs_of(ledger).read_text().splitlines()[1])["records"] == 3


@pytest.fixture
def made_up(original, tmp_path):
    """Writes a ledger whose runs and records differ from real ones in the fields given."""
    ledger = tmp_path / "made-up.jsonl"
    usual = {"source": "eth0", "run": 1, "start": START, "end": START + 1000}
    run = json_lines(runs_of(original))[0] | usual | {"live": True, "records": 0}
    record = json_lines(original)[0] | usual | {"written": START + 1000}

    def write(runs=({},), records=()):
        runs = [run | {"settled": (run | fields)["end"]} | fields for fields in runs]
        records = [record | fields for fields in records]
        for path, lines in ((runs_of(ledger), runs), (ledger, records)):
            path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return ledger

    return write


def between(first, last):
    return ["--from", START + first, "--until", START + last]


@pytest.mark.parametrize("kind", ["lost", "untracked", "left", "overflow", "down"])
def test_a_loss_without_a_flow_makes_only_its_own_time_unknown(scapctl, made_up, kind):
    ledger = made_up(records=[{"type": kind, "start": START + 100, "end": START + 200}])
    assert scapctl("ledger", ledger, *OTHER, *between(200, 300)).status == UNKNOWN
    assert scapctl("ledger", ledger, *OTHER, *between(201, 300)).status == YES


@pytest.mark.parametrize("field", ["truncated", "rejected"])
def test_packets_that_no_record_tells_of_make_a_run_unknown(scapctl, made_up, field):
    assert scapctl("ledger", made_up([{field: 1}])).status == UNKNOWN


def test_records_that_are_long_gone_do_not_cloud_later_times(scapctl, made_up):
    ledger = made_up([{"records": 5, "last_record": START + 100}])
    assert scapctl("ledger", ledger, *between(100, 200)).status == UNKNOWN
    assert scapctl("ledger", ledger, *between(101, 200)).status == YES


def test_nor_does_a_damaged_line(scapctl, made_up):
    ledger = made_up(records=[{"type": "client", "written": START + 100}])
    ledger.write_text("{\n" + ledger.read_text())
    assert scapctl("ledger", ledger, *between(100, 200)).status == UNKNOWN
    result = scapctl("ledger", ledger, *between(101, 200))
    assert result.status == YES and "made-up.jsonl, line 1: it is not JSON" in result.err


def test_a_kill_and_a_restart(scapctl, made_up):
    killed = {"running": True, "settled": START + 400, "end": START + 500}
    ledger = made_up([killed, {"run": 2, "start": START + 600}])
    windows = [(0, 399), (399, 450), (550, 560), (600, 1000), (600, 1001)]
    statuses = [scapctl("ledger", ledger, *between(*window)).status for window in windows]
    assert statuses == [YES, UNKNOWN, NO, YES, NO]


def test_interfaces_that_share_a_ledger(scapctl, made_up):
    second = {"run": 2, "source": "eth1", "start": START + 0.1, "end": START + 999.9}
    assert scapctl("ledger", made_up([{}, second])).status == YES
    ledger = made_up([{}, second | {"end": START + 500}])
    assert scapctl("ledger", ledger).status == NO
    assert scapctl("ledger", ledger, "--source", "eth0").status == YES
    assert scapctl("ledger", ledger, "--source", "eth2").status == UNKNOWN


def test_only_a_runs_latest_line_counts(scapctl, made_up):
    stale = {"running": True, "end": START + 5}
    assert scapctl("ledger", made_up([stale, {}, stale])).status == YES


@pytest.mark.parametrize("fields", [{"dry_run": True}, {"ranges": [], "deferred": {"packets": 4}}])
def test_a_flow_that_was_delivered_all_the_same_is_shown(scapctl, made_up, fields):
    result = scapctl("ledger", made_up(records=[fields]))
    assert result.status == YES and "tcp 198.18.0." in result.out


def test_what_a_dry_run_gave_up_at_its_stop_was_not_inspected(scapctl, made_up):
    ranges = [{"direction": "to_client", "reason": "stopped", "bytes": 1000}]
    assert scapctl("ledger", made_up(records=[{"dry_run": True, "ranges": ranges}])).status == NO


def test_hostile_text_stays_text(scapctl, made_up):
    ranges = [{"direction": HOSTILE, "reason": HOSTILE, "bytes": 1}]
    fields = dict.fromkeys(("source", "src_ip", "community_id"), HOSTILE) | {"ranges": ranges}
    ledger = made_up([{"source": HOSTILE, "rejected": 1, "filter": "é" * 400 + HOSTILE}], [fields])
    assert len(scapctl("ledger", ledger).out.splitlines()) == 4
    flow, gap, _ = scapctl("ledger", ledger, "--json").records()
    assert flow["src_ip"] == gap["source"] == HOSTILE and "filter" in gap["why"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2023-11-14T22:13:25Z", 5),
        ("2023-11-14 23:13:25", 5),
        ("2023-11-14 23:14", 40),
        ("2023-11-14T17:13:25.250000-0500", 5.25),
        ("2023-11-14T23:13:25+01:00", 5),
        ("2023-11-14 22:13:25 UTC", 5),
        ("2023-11-15", 2800),
        ("1700000005.5", 5.5),
    ],
)
def test_times_as_people_and_logs_write_them(scapctl, made_up, text, seconds):
    result = scapctl("ledger", made_up(), "--json", "--from", text, env={"TZ": "CET-1"})
    assert result.records()[-1]["start"] == START + seconds


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--from", "01/02/2024"], "--from"),
        (["--from", "2023-02-30"], "--from"),
        (["--until", "20231114"], "--until"),
        (["--until", "1700000005000"], "--until"),
        (["--from", "now", "--until", "1h ago"], "later than"),
        (["--host", "sensor.example"], "--host"),
        (["--host", "80"], "--host"),
        (["--host", ""], "--host"),
        (["--community-id", "1:LQU9qZlK+B5F3KDmev6m5PMibrg"], "--community-id"),
        (["--community-id", HOSTILE], "--community-id"),
        (["--service", "80"], "usage"),
        (["--port", "http"], "--port"),
    ],
)
def test_a_mistyped_question_gets_no_answer(scapctl, real, arguments, cause):
    result = scapctl("ledger", real, *arguments)
    assert (result.status, result.out) == (MISUSE, "") and cause in result.err


def test_nor_does_what_is_no_ledger(scapctl, tmp_path):
    for path, cause in ((tmp_path, "is a directory"), (tmp_path / "none", "No such file")):
        result = scapctl("ledger", path)
        assert (result.status, result.out) == (MISUSE, "") and cause in result.err
