"""The second look at a capture file's run, whose fixed cutoff has left the same debts each time."""

import gzip
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing

import pytest
from second_engine import by_client_port, late_alerts, late_log, offline, reinspect

from scap_eval.formats.alerts import read_alerts
from scap_eval.rig.process import wait_until
from scap_traces.pcap import PcapWriter
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import PATIENCE
from support.archive import START, exported, imported, listed, segments, timed
from support.engines import MARKER_RULE, Snort, Suricata
from support.paths import SURICATA, SURICATA_YAML
from support.running import Running
from support.scapctl import MISUSE, NO, PLAIN, YES
from support.traffic import KIB, MIB, connect, download, interleave, json_lines, saved

RULE = MARKER_RULE.replace("flow:established;", "flow:established,only_stream;")


def talk(number, *parts):
    """Each part is a number of plain bytes or a marker, which lies where no cut lets it through."""
    session = connect(number)
    for part in parts:
        session.send(TO_SERVER, b"more")
        session.send(
            TO_CLIENT, part.center(20_000, b".") if isinstance(part, bytes) else b"." * part
        )
    session.close()
    return session.frames


HEAD, DEEP, BOTH, SHORT, PLAIN_TAIL = range(20001, 20006)
WIRE = interleave(
    [
        talk(1, b"MARKER", 90 * KIB),
        talk(2, 90 * KIB, b"MARKER"),
        talk(3, b"MARKER", 90 * KIB, b"MARKER", 90 * KIB, b"MARKER"),
        talk(4, b"MARKER"),
        talk(5, 90 * KIB),
    ]
)
LATE = {DEEP: 1, BOTH: 2}


def cut(engine, archive, frames=WIRE, *options):
    options = ["cutoff=30K", *([f"archive-dir={archive}"] if archive else []), *options]
    engine.read(saved(engine.directory / "wire.pcap", frames), options=options)
    return engine


def engine_with_rule(engine_class, directory):
    # Snort would raise the plain rule both on a packet and on the stream.
    return engine_class(directory, MARKER_RULE if engine_class is Suricata else RULE)


@pytest.fixture
def suricata(tmp_path, archive):
    return cut(Suricata(tmp_path), archive)


def test_it_writes_just_what_the_live_engine_did_not(engine_class, scapctl, archive, tmp_path):
    engine = cut(engine_with_rule(engine_class, tmp_path), archive)
    live = (tmp_path / engine.alert_file).read_bytes()
    assert by_client_port(engine.alert_list()) == {HEAD: 1, BOTH: 1, SHORT: 1}
    assert scapctl("ledger", engine.ledger_file).status == NO
    assert "inspected 4 flows" in reinspect(scapctl, engine).out
    assert by_client_port(late_alerts(engine)) == LATE
    assert all(START <= alert.time < START + 1 for alert in late_alerts(engine))
    assert (tmp_path / engine.alert_file).read_bytes() == live
    if engine_class is not Suricata:
        assert len(re.findall(r'\] "?\[late\] m"? \[\*\*\]', late_log(engine).read_text())) == 3
    else:
        assert all(e["scap"]["late"] and "pcap_cnt" not in e for e in json_lines(late_log(engine)))

    answer = scapctl("ledger", engine.ledger_file)
    assert answer.status == YES and answer.out.splitlines()[-1].startswith("Yes, later: ")
    *flows, last = scapctl("ledger", engine.ledger_file, "--json").records()
    assert (last["inspected"], last["flows"], last["late_flows"]) == ("yes", 0, 4)
    assert all(flow["second_look"]["complete"] for flow in flows)
    assert reinspect(scapctl, engine).out == "Nothing is owed.\n"
    assert by_client_port(late_alerts(engine)) == LATE


def test_snort_s_clock_may_be_local_and_without_a_year(
    snort, scapctl, archive, tmp_path, monkeypatch
):
    monkeypatch.setenv("TZ", "XXX-5:30")
    engine = Snort(tmp_path, RULE)
    plain = [
        word
        for word in engine.command(
            saved(tmp_path / "wire.pcap", WIRE), options=["cutoff=30K", f"archive-dir={archive}"]
        )
        if word not in ("-y", "-U")
    ]
    subprocess.run(plain, check=True, capture_output=True)
    assert (
        scapctl(
            "reinspect", "--urgent", engine.ledger_file, "--", snort, "-c", engine.config
        ).status
        == 0
    )
    assert by_client_port(late_alerts(engine)) == LATE


def test_a_pass_that_is_done_again_repeats_no_alert(scapctl, suricata):
    """As after a kill between the writing of the alerts and the settling of the debts."""
    reinspect(scapctl, suricata)
    first, *_ = late_log(suricata).read_text().splitlines(keepends=True)
    late_log(suricata).write_text(first + first[:50])
    suricata.ledger_file.with_suffix(".jsonl.looks").unlink()
    reinspect(scapctl, suricata)
    lines = late_log(suricata).read_text().splitlines(keepends=True)
    late_log(suricata).write_text("".join([lines[0], *lines[2:]]))
    assert lines[1] == first[:50] + "\n" and by_client_port(late_alerts(suricata)) == LATE


def test_logs_may_have_been_rotated_and_compressed(scapctl, suricata, archive):
    reinspect(scapctl, suricata)
    later = [frame for number in (6, 7) for frame in talk(number, b"MARKER", 90 * KIB, b"MARKER")]
    cut(suricata, archive, later)
    for path in (suricata.ledger_file, suricata.directory / "eve.json"):
        path.with_name(path.name + ".2.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.write_text("")
    assert "inspected 2 flows" in reinspect(scapctl, suricata).out
    assert by_client_port(late_alerts(suricata)) == LATE | {20006: 1, 20007: 1}


def test_a_threshold_counts_the_client_s_other_flows_and_fires_once(scapctl, archive, tmp_path):
    rule = MARKER_RULE.replace(
        "sid:1;", "threshold:type both,track by_src,count {},seconds 60; sid:{};"
    )
    engine, frames = Suricata(tmp_path, "\n".join(rule.format(n, n) for n in (2, 4))), []
    for port, lead in enumerate([90 * KIB, 0, 0, 90 * KIB]):
        session = connect(1, 7000 + port)
        session.send(TO_SERVER, b"." * lead + b"MARKER")
        session.close()
        frames += session.frames
    cut(engine, archive, frames)
    reinspect(scapctl, engine)
    assert [[a.sid for a in own] for own in (engine.alert_list(), late_alerts(engine))] == [
        [2],
        [4],
    ]


def test_a_flow_that_the_archive_lacks_part_of_stays_uninspected(scapctl, archive, tmp_path):
    engine = cut(
        Suricata(tmp_path),
        archive,
        talk(1, 900 * KIB) + talk(2, 90 * KIB, b"MARKER"),
        "archive-size=16M",
    )
    segments(archive)[2].unlink()
    assert "1 were incomplete" in reinspect(scapctl, engine).out
    answers = [scapctl("ledger", engine.ledger_file, "--port", port) for port in (HEAD, DEEP)]
    assert [answer.status for answer in answers] == [NO, YES] and "may have lacked" in answers[
        0
    ].out


def test_what_is_owed_is_spared_until_it_is_paid(shipped, archive, tmp_path):
    owed = talk(999, 600 * KIB)
    others = [frame for number in range(600) for frame in download(number, 25 * KIB)]
    engine = Suricata(tmp_path)
    cut(engine, archive, owed, "archive-size=8M")
    imported(shipped, archive, others, "--size", "8M", start=START + 10)
    assert listed(shipped, archive)[0]["owed_bytes"]
    assert exported(shipped, archive, "--port", "20999") == owed
    assert "0 were incomplete" in reinspect(shipped, engine).out
    # A segment is not cut again until it is up to four times as old.
    imported(shipped, archive, 4 * others, "--size", "8M", start=START + 20)
    assert len(exported(shipped, archive, "--port", "20999")) < len(owed) / 4


def test_a_flow_with_a_late_alert_is_spared_from_then_on(engine_class, shipped, archive, tmp_path):
    engine = cut(engine_with_rule(engine_class, tmp_path), archive)
    reinspect(shipped, engine)
    others = [frame for number in range(100, 700) for frame in download(number, 25 * KIB)]
    imported(shipped, archive, others, "--size", "8M", start=START + 10)
    assert exported(shipped, archive, "--port", DEEP) == talk(2, 90 * KIB, b"MARKER")
    assert exported(shipped, archive, "--port", PLAIN_TAIL) != talk(5, 90 * KIB)


def test_a_bypassed_flow_is_no_debt_and_no_yes(scapctl, archive, tmp_path):
    engine = Suricata(tmp_path, MARKER_RULE.replace("sid:", "bypass; sid:"))
    cut(engine, archive, talk(1, b"MARKER", 2 * MIB), "cutoff=none")
    assert reinspect(scapctl, engine).out == "Nothing is owed.\n"
    assert scapctl("ledger", engine.ledger_file).status == NO


def test_a_run_without_an_archive_can_be_paid_from_an_import(scapctl, archive, tmp_path):
    engine = cut(Suricata(tmp_path), None)
    assert "4 flows cannot have a second look" in reinspect(scapctl, engine).out
    reinspect(scapctl, engine, "--archive", imported(scapctl, archive, WIRE))
    assert by_client_port(late_alerts(engine)) == LATE


def test_the_user_s_outputs_give_the_format_and_are_not_written(scapctl, archive, tmp_path):
    engine, config = Suricata(tmp_path), tmp_path / "suricata.yaml"
    text = SURICATA_YAML.read_text().replace("community-id: false", "community-id: true")
    text = text.replace("# payload-printable: yes", "payload-printable: yes", 1)
    config.write_text(
        text.replace("filename: eve.json", f"filename: {tmp_path}/own.json").replace(
            "filename: suricata.log", f"filename: {tmp_path}/own.log"
        )
    )
    engine.arguments += ["-c", config, "--set", "outputs.1.eve-log.community-id-seed=7"]
    cut(engine, archive)
    before = {path: path.read_bytes() for path in tmp_path.glob("own.*")}
    reinspect(scapctl, engine)
    assert len(before) == 2 and before == {path: path.read_bytes() for path in before}
    events = json_lines(late_log(engine))
    assert len(events) == 3 and all("....." in event["payload_printable"] for event in events)
    assert exported(scapctl, archive, "--community-id", events[0]["community_id"]) == exported(
        scapctl, archive, "--alert", input=json.dumps(events[0]).encode()
    )


def test_a_suricata_with_only_a_fast_log_gets_one(scapctl, archive, tmp_path):
    engine = Suricata(tmp_path)
    engine.use_outputs("{fast: {enabled: yes, filename: quick.log}}")
    reinspect(scapctl, cut(engine, archive))
    assert by_client_port(read_alerts(tmp_path / "scap-late-alert")) == LATE


def test_an_engine_that_fails_leaves_the_debt(scapctl, suricata):
    broken = [SURICATA, "-S", suricata.directory / "none.rules", "--init-errors-fatal"]
    result = scapctl("reinspect", "--urgent", suricata.ledger_file, "--", *broken)
    assert result.status == 1 and "none.rules" in result.err
    assert scapctl("ledger", suricata.ledger_file).status == NO
    reinspect(scapctl, suricata)
    assert by_client_port(late_alerts(suricata)) == LATE


@pytest.mark.parametrize(
    ("rules", "more", "words"),
    [
        ("empty.rules", [], "has not loaded any rule"),
        ("none.rules", [], "has not loaded all its rule files"),
        (None, [f"port {DEEP}"], "give it no filter"),
    ],
    ids=["no rule", "no rule file", "a filter"],
)
def test_an_engine_that_succeeds_without_inspecting_pays_nothing(
    scapctl, suricata, rules, more, words
):
    (suricata.directory / "empty.rules").touch()
    command = [*offline(suricata, rules and suricata.directory / rules), *more]
    result = scapctl("reinspect", "--urgent", suricata.ledger_file, "--", *command)
    assert result.status == 1 and words in result.err
    assert scapctl("ledger", suricata.ledger_file).status == NO


def test_a_snort_without_rules_pays_nothing(scapctl, archive, tmp_path):
    engine = cut(Snort(tmp_path, RULE), archive)
    engine.rules.write_text("")
    result = scapctl("reinspect", "--urgent", engine.ledger_file, "--", *offline(engine))
    assert result.status == 1 and "has not loaded any rule" in result.err


def apart(directory, first, seconds, second):
    with (path := directory / "wire.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for number, frame in enumerate(first + second):
            writer.write((START + seconds * (number >= len(first))) * 10**6 + 100 * number, frame)
    return path


def test_an_aged_flow_is_no_yes_if_a_later_one_has_its_tuple(shipped, archive, tmp_path):
    """Only the later flow's last packet then says what the segment has lost of the two."""
    engine = Suricata(tmp_path)
    path = apart(tmp_path, talk(1, 40 * KIB), 400, talk(1, 100))
    engine.read(path, options=["cutoff=30K"])
    assert shipped("archive", "import", archive, "--size", "64M", path).status == 0
    others = [frame for number in range(100, 700) for frame in download(number, 25 * KIB)]
    imported(shipped, archive, others, "--size", "8M", start=START + 500)
    assert listed(shipped, archive)[0]["removed_packets"]
    assert "1 were incomplete" in reinspect(shipped, engine, "--archive", archive).out


@pytest.mark.parametrize(
    ("outputs", "live_log"),
    [
        (None, "eve.json"),
        (None, "fast.log"),
        ("{fast: {enabled: yes, filename: fast.log}}", "fast.log"),
        (
            "{eve-log: {enabled: yes, filename: eve.json, types: [alert: {metadata: no}]}}",
            "eve.json",
        ),
    ],
    ids=["EVE", "fast log and EVE", "fast log", "EVE without the flow"],
)
def test_an_alert_at_a_flow_s_timeout_is_not_repeated(
    scapctl, archive, tmp_path, outputs, live_log
):
    engine, session = Suricata(tmp_path, RULE), connect(1, 7001)
    if outputs:
        engine.use_outputs(outputs)
    session.send(TO_SERVER, b"MARKER")
    unanswered = session.frames[:4]
    path = apart(tmp_path, talk(1, 90 * KIB) + unanswered, 500, talk(2, 100))
    engine.read(path, options=["cutoff=30K", f"archive-dir={archive}"])
    assert len(read_alerts(tmp_path / live_log)) == 1
    assert "; 0 late alerts" in reinspect(scapctl, engine, "--alerts", tmp_path / live_log).out


def test_an_alert_of_an_earlier_flow_with_the_tuple_hides_no_late_one(scapctl, archive, tmp_path):
    engine = Suricata(tmp_path)
    path = apart(tmp_path, talk(1, b"MARKER"), 400, talk(1, 90 * KIB, b"MARKER"))
    engine.read(path, options=["cutoff=30K", f"archive-dir={archive}"])
    reinspect(scapctl, engine)
    times = [
        [int(a.time) - START for a in own] for own in (engine.alert_list(), late_alerts(engine))
    ]
    assert times == [[0], [400]]


def test_an_alert_on_a_flow_that_is_not_repeated_hides_none_of_its_source(
    scapctl, archive, tmp_path
):
    """The server is the source of both alerts, and the first flow is neither owed nor context."""
    engine = cut(Suricata(tmp_path), archive, talk(1, b"MARKER") + talk(2, 90 * KIB, b"MARKER"))
    reinspect(scapctl, engine)
    assert by_client_port(late_alerts(engine)) == {DEEP: 1}


def test_a_fast_log_in_local_time_is_matched_with_eve(scapctl, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "XXX-5:30")
    engine = Suricata(tmp_path)
    path = timed(tmp_path / "wire.pcap", WIRE, int(time.time()) - 3600)
    engine.read(path, options=["cutoff=30K", f"archive-dir={archive}"])
    reinspect(scapctl, engine, "--alerts", tmp_path / "fast.log")
    assert by_client_port(late_alerts(engine)) == LATE


def test_a_record_that_the_ledger_has_lost_is_still_looked_at(scapctl, suricata):
    lines = suricata.ledger_file.read_text().splitlines(keepends=True)
    suricata.ledger_file.write_text("".join(line for line in lines if f":{DEEP}," not in line))
    assert len(json_lines(suricata.ledger_file)) == len(lines) - 1
    reinspect(scapctl, suricata)
    assert by_client_port(late_alerts(suricata)) == LATE


@pytest.mark.parametrize("scap_event_in", [None, "eve.json.1", "eve.5.json"])
def test_a_time_whose_ledger_and_alerts_are_both_gone_repeats_no_alert(
    scapctl, archive, tmp_path, scap_event_in
):
    """An event of Scap's own can be far older than the alerts around it."""
    engine, parts = Suricata(tmp_path), (b"MARKER", 90 * KIB, b"MARKER")
    path = apart(tmp_path, talk(1, *parts), 5000, talk(2, *parts))
    engine.read(path, options=["cutoff=30K", f"archive-dir={archive}"])
    runs = engine.ledger_file.with_suffix(".jsonl.runs")
    runs.write_text(runs.read_text().replace('"live":false', '"live":true '))
    engine.ledger_file.write_text("")
    newer = [event for event in engine.events("alert") if event["dest_port"] == 20002]
    logs, arguments = {"eve.json.1": newer, "eve.json": []}, []
    if scap_event_in:
        early = {"timestamp": engine.events("alert")[0]["timestamp"], "event_type": "scap"}
        logs.setdefault(scap_event_in, []).insert(0, early)
        arguments = ["--alerts", tmp_path / "eve*.json"]
    for name, events in logs.items():
        lines = (json.dumps(event, separators=(",", ":")) + "\n" for event in events)
        (tmp_path / name).write_text("".join(lines))
    assert "gets no second look" in reinspect(scapctl, engine, *arguments).err
    assert by_client_port(late_alerts(engine)) == {20002: 1}


def test_a_file_s_run_that_was_killed_is_looked_at_whole(scapctl, suricata):
    runs = suricata.ledger_file.with_suffix(".jsonl.runs")
    (line,) = json_lines(runs)
    killed = line | {"running": True, "records": 0, "settled": line["start"]}
    runs.write_text(json.dumps(killed).ljust(runs.stat().st_size - 1) + "\n")
    suricata.ledger_file.write_text("")
    reinspect(scapctl, suricata)
    assert by_client_port(late_alerts(suricata)) == LATE


def test_an_archive_that_has_moved_keeps_its_debts(scapctl, suricata, archive):
    moved = archive.rename(archive.with_name("moved"))
    said = reinspect(scapctl, suricata).out
    assert "is gone, with 4 flows" in said and "Nothing is owed" not in said
    command = [PLAIN, "reinspect", "--urgent", "--follow", suricata.ledger_file, "--"]
    (service := suricata.directory / "service").mkdir()
    with Running([*command, *offline(suricata)], service, "is gone, with 4 flows") as follower:
        follower.stop()
    reinspect(scapctl, suricata, "--archive", moved)
    assert by_client_port(late_alerts(suricata)) == LATE


def test_the_live_engine_s_dataset_is_not_written(scapctl, archive, tmp_path):
    engine, state = Suricata(tmp_path), tmp_path / "seen.lst"
    state.write_text("YQ==\n")
    (tmp_path / "sets.yaml").write_text(
        f"%YAML 1.1\n---\ndatasets:\n  seen: {{type: string, state: {state}}}\n"
    )
    engine.arguments += ["--include", tmp_path / "sets.yaml"]
    cut(engine, archive)
    written_ns = state.stat().st_mtime_ns
    reinspect(scapctl, engine)
    assert state.stat().st_mtime_ns == written_ns and by_client_port(late_alerts(engine)) == LATE


def test_a_link_in_place_of_the_late_log_is_not_followed(scapctl, suricata, tmp_path):
    (target := tmp_path / "target").touch()
    late_log(suricata).symlink_to(target)
    result = scapctl("reinspect", "--urgent", suricata.ledger_file, "--", *offline(suricata))
    assert result.status == 1 and "cannot write" in result.err and not target.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], MISUSE, "needs the engine's command line"),
        (["--", "true"], MISUSE, "suricata or snort in its name"),
        (["--", SURICATA, "--scap=eth0"], MISUSE, "leave --scap=eth0 out"),
        (["--", "snort", "-l", "/var/log/snort"], MISUSE, "leave -l out"),
        (["--host", "198.18.0.1", "--", SURICATA], MISUSE, "only a hunt"),
        (["--from", "now", "--follow", "--", SURICATA], MISUSE, "takes no --follow"),
        (["--delay", "soon", "--", SURICATA], MISUSE, "for --delay"),
        (["--", "/nowhere/suricata"], 1, "cannot run it"),
        (["--alerts", "/nowhere/eve.json", "--", SURICATA], 1, "name them with --alerts"),
        (["--alerts", __file__, "--", SURICATA], 1, "neither an EVE log nor a fast log"),
    ],
)
def test_a_mistake_is_named(scapctl, suricata, arguments, status, words):
    result = scapctl("reinspect", "--urgent", suricata.ledger_file, *arguments)
    assert result.status == status and words in result.err and not late_log(suricata).exists()


def test_a_hunt_runs_other_rules_over_a_time_and_pays_nothing(
    engine_class, scapctl, archive, tmp_path
):
    engine = cut(engine_with_rule(engine_class, tmp_path), archive)
    imported(scapctl, archive, talk(6, b"NEWLY KNOWN"), start=START + 100)
    imported(scapctl, archive, talk(7, 90 * KIB, b"NEWLY KNOWN"), start=START + 200)
    engine.rules.write_text(engine.rules.read_text().replace("MARKER", "NEWLY KNOWN"))
    for where in ([engine.ledger_file], ["--archive", archive]):
        result = scapctl(
            "reinspect", "--urgent", *where, "--from", START + 150, "--", *offline(engine)
        )
        (found := tmp_path / "found").write_text(result.out)
        assert by_client_port(read_alerts(found)) == {20007: 1} and "hunt" in result.out
    assert scapctl("ledger", engine.ledger_file).status == NO


def test_it_waits_for_a_sensor_with_a_backlog_and_runs_at_idle_priority(suricata, tmp_path):
    stats, wrapper = tmp_path / "busy.json", tmp_path / "suricata-wrapper"
    wrapper.write_text(
        f"#!/bin/sh\n{{ chrt -p $$; ionice; }} >{tmp_path}/priority\n"
        f'exec chrt --other 0 {SURICATA} "$@"\n'
    )
    wrapper.chmod(0o755)

    def report(step):
        state = {"version": 1, "source": "eth9", "running": True, "seen": 0, "step": step}
        (tmp_path / "next").write_text(json.dumps(state | {"time": time.time() + 3600}))
        (tmp_path / "next").replace(stats)

    report(3)
    command = [
        PLAIN,
        "reinspect",
        suricata.ledger_file,
        "--stats-file",
        stats,
        "--",
        wrapper,
        *offline(suricata)[1:],
    ]
    with Running(command, tmp_path, "eth9 has a backlog") as running:
        time.sleep(1)
        assert running.process.poll() is None and not late_log(suricata).exists()
        report(0)
        assert running.process.wait(PATIENCE) == 0
    assert by_client_port(late_alerts(suricata)) == LATE
    assert (
        "SCHED_IDLE" in (tmp_path / "priority").read_text()
        and "idle\n" in (tmp_path / "priority").read_text()
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_it_resumes_after_a_stop_in_a_pass_and_only_one_runs(
    scapctl, suricata, tmp_path, number, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    wrapper, started = tmp_path / "suricata-wrapper", tmp_path / "started"
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *dump-config*) exec {SURICATA} "$@";; esac\n'
        f"touch {started}\nexec sleep 60\n"
    )
    wrapper.chmod(0o755)
    with Running(
        [PLAIN, "reinspect", "--urgent", suricata.ledger_file, "--", wrapper], tmp_path, ""
    ) as running:
        wait_until(started.exists, PATIENCE, "the engine to start")
        second = scapctl("reinspect", "--urgent", suricata.ledger_file, "--", *offline(suricata))
        assert second.status == 1 and "another scapctl reinspect" in second.err
        running.send(number)
        assert running.process.wait(PATIENCE) != 0
    assert number == signal.SIGKILL or not list(tmp_path.glob("scap-reinspect-*"))
    reinspect(scapctl, suricata)
    assert by_client_port(late_alerts(suricata)) == LATE


def test_a_later_release_s_account_is_left_alone(scapctl, suricata):
    reinspect(scapctl, suricata)
    with closing(sqlite3.connect(f"{suricata.ledger_file}.looks")) as looks:
        looks.execute("PRAGMA user_version=2")
    result = scapctl("reinspect", "--urgent", suricata.ledger_file, "--", *offline(suricata))
    assert result.status == 1 and "format version 2" in result.err
    assert scapctl("ledger", suricata.ledger_file).status == NO


def test_the_ledger_takes_a_port_or_an_alert_and_adds_up(scapctl, suricata):
    def ask(*question, **settings):
        return scapctl("ledger", suricata.ledger_file, "--json", *question, **settings).records()

    assert [ask("--port", ports)[-1]["flows"] for ports in (7000, "20002-20004", 80)] == [4, 2, 0]
    alerts = {max(e["src_port"], e["dest_port"]): e for e in suricata.events("alert")}
    answers = {port: ask("--alert", input=json.dumps(e).encode())[-1] for port, e in alerts.items()}
    assert {port: a["inspected"] for port, a in answers.items()} == {
        HEAD: "no",
        BOTH: "no",
        SHORT: "yes",
    }

    *flows, answer = ask()
    *rows, _ = ask("--summary")
    owed = Counter(
        {flow["src_ip"]: sum(part["bytes"] for part in flow["ranges"]) for flow in flows}
    )
    totals = {"198.19.0.1": answer["bytes"], "tcp/7000": answer["bytes"]}
    assert {row[row["type"]]: row["bytes"] for row in rows} == owed | Counter(totals)
    reinspect(scapctl, suricata)
    assert {row[row["type"]]: row["late_bytes"] for row in ask("--summary")[:-1]} == owed | Counter(
        totals
    )
    text = scapctl("ledger", suricata.ledger_file, "--summary").out.splitlines()
    assert text[1].split()[:4] == ["198.19.0.1", "4", "0", "bytes"] and text[2].startswith(
        "198.18.0.3 "
    )


def test_root_may_run_an_engine_that_becomes_another_user(scapctl, open_dir):
    engine = Suricata(open_dir)
    cut(engine, open_dir / "archive")
    shutil.chown(open_dir, "nobody")
    for name in ("classification-file", "reference-config-file"):
        (open_dir / name).touch()
        engine.arguments += ["--set", f"{name}={open_dir / name}"]
    engine.arguments += ["--set", "run-as.user=nobody", "--set", "run-as.group=nogroup"]
    reinspect(scapctl, engine)
    assert by_client_port(late_alerts(engine)) == LATE
