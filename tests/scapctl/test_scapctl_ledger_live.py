"""Questions to the ledgers of real engines, while they run, stall, stop and are rotated."""

import gzip
import os
import shutil
import time

import pytest

from scap_eval.rig.process import wait_until
from scap_traces.packets import UDP, Endpoint, ip_frame, udp_datagram
from scap_traces.sessions import TO_CLIENT
from support.accounts import PATIENCE
from support.backlog import bulk, paging
from support.engines import Snort, Suricata
from support.running import run, worker_held
from support.scapctl import NO, UNKNOWN, YES
from support.sending import pour
from support.traffic import KIB, MIB, connect, download, json_lines

CUT, WHOLE = ["--host", "198.18.0.1"], ["--host", "198.18.0.2"]
OPTIONS = ["threads=1", "cutoff=8K", "ledger-interval=1s"]


def last_run(engine):
    return json_lines(engine.ledger_file.with_name("ledger.jsonl.runs"))[-1]


def wait_for_run(engine, field, moment):
    wait_until(lambda: last_run(engine)[field] > moment, PATIENCE, f"the run's {field} to move on")


def start(bed, engine, *options):
    return engine.listen(bed, options=[*OPTIONS, *options])


def send(bed, engine, running, frames):
    seen = engine.wait_for(lambda stats: stats["running"])["seen"]
    pour(bed, frames, running.process.pid)
    engine.wait_for_packets(seen + len(frames))


def test_a_cut_flow_is_named_while_it_lasts_and_once_after(engine_class, scapctl, bed, tmp_path):
    engine, endless = engine_class(tmp_path), connect(1)
    endless.send(TO_CLIENT, b"." * 100 * KIB)

    def ask(*arguments):
        return scapctl("ledger", engine.ledger_file, *arguments)

    with start(bed, engine) as running:
        engine.wait_for(lambda stats: stats["running"])
        began = time.time()
        send(bed, engine, running, endless.frames + download(2, KIB))
        sent = time.time()
        window = ["--from", began, "--until", sent]
        assert ask(*CUT, *window).status != YES
        wait_for_run(engine, "settled", sent)
        during = ask(*CUT, *window)
        assert during.status == NO and "(ongoing)" in during.out
        assert ask(*WHOLE, *window).status == YES
        assert ask(*WHOLE, "--until", "now").status == UNKNOWN
        running.stop()

    after = ask(*CUT)
    assert after.status == NO and "(ongoing)" not in after.out
    assert after.out.count("sensor0  tcp 198.18.0.1:20001 > 198.19.0.1:7000  1:") == 1
    assert "to 102400; cutoff (past the fixed cutoff)" in after.out
    (record,) = engine.ledger()
    flow, answer = ask("--host", "198.19.0.0/16", "--json").records()
    assert flow == record and answer["bytes"] == sum(part["bytes"] for part in record["ranges"])
    assert ask(*WHOLE).status == ask(*CUT, "--until", began).status == YES
    for beyond in (["--from", "1h ago", "--until", sent], ["--from", began]):
        result = ask(*WHOLE, *beyond)
        assert result.status == NO and "the capture did not run" in result.out


def test_what_a_stuck_engine_holds_is_not_vouched_for(engine_class, scapctl, bed, tmp_path):
    engine = engine_class(tmp_path)
    # The one packet is taken, and then blocks the engine: its alert log is a full pipe.
    os.mkfifo(tmp_path / engine.alert_log)
    with open(tmp_path / engine.alert_log, "r+b", buffering=0) as log:
        os.set_blocking(log.fileno(), False)
        engine.rules.write_text('alert udp any any -> any any (msg:"m"; sid:1;)\n')
        with start(bed, engine) as running:
            engine.wait_for(lambda stats: stats["running"])
            while log.write(bytes(4096)):
                pass
            began = time.time()
            pour(bed, [datagram(2, 1)], running.process.pid)
            sent = time.time()
            wait_for_run(engine, "end", sent + 2.5)
            assert engine.stats()["queued"] == 1
    result = scapctl("ledger", engine.ledger_file, *WHOLE, "--from", began, "--until", sent)
    assert result.status == UNKNOWN and "was killed" in result.out
    assert scapctl("ledger", engine.ledger_file).status == UNKNOWN


def test_a_backlog_is_vouched_for_once_it_is_worked_off(scapctl, bed, tmp_path):
    engine = Suricata(tmp_path)
    with start(bed, engine, "cutoff=none", *paging(tmp_path)) as running:
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(running.process.pid):
            pour(bed, bulk(4 * MIB), running.process.pid)
            sent = time.time()
            wait_for_run(engine, "end", sent + 2)
            assert engine.stats()["spool_packets"]
            assert scapctl("ledger", engine.ledger_file, "--until", sent).status == UNKNOWN
        wait_for_run(engine, "settled", sent)
        assert scapctl("ledger", engine.ledger_file, "--until", sent).status == YES


def test_a_time_without_a_link_or_behind_a_filter_is_unknown(scapctl, bed, tmp_path):
    engine = Suricata(tmp_path)
    with start(bed, engine, "bpf-filter=not host 198.18.0.2") as running:
        engine.wait_for(lambda stats: stats["running"])
        bed.run("ip", "link", "set", "sensor0", "down")
        down = engine.wait_for(lambda stats: not stats["link_up"])["time"]
        assert "THE LINK IS DOWN" in scapctl("status", engine.stats_file).out
        bed.run("ip", "link", "set", "sensor0", "up")
        engine.wait_for(lambda stats: stats["link_up"])
        send(bed, engine, running, download(2, KIB))
        running.stop()
    result = scapctl("ledger", engine.ledger_file, *WHOLE, "--from", down, "--until", down)
    assert result.status == UNKNOWN and "an interface was down" in result.out
    end = last_run(engine)["end"] - 0.001
    result = scapctl("ledger", engine.ledger_file, *WHOLE, "--from", end, "--until", end)
    assert result.status == UNKNOWN
    assert "was down" not in result.out and "filter: not host 198.18.0.2" in result.out


def test_logrotate_loses_no_record(scapctl, bed, tmp_path):
    logrotate = shutil.which("logrotate", path="/usr/sbin:/sbin:/usr/bin")
    if not logrotate:
        pytest.skip("logrotate is not installed")
    engine, config = Suricata(tmp_path), tmp_path / "logrotate.conf"
    ways = ["nocreate", "create", "copytruncate"]

    def cut_a_flow(number):
        def is_listed():
            ledger = engine.ledger_file
            return ledger.exists() and f'"198.18.0.{number}"' in ledger.read_text()

        pour(bed, download(number, 20 * KIB), running.process.pid)
        wait_until(is_listed, PATIENCE, "the flow's record, under the ledger's own name")

    with start(bed, engine, "cutoff=1K") as running:
        engine.wait_for(lambda stats: stats["running"])
        for number, way in enumerate(ways, 1):
            cut_a_flow(number)
            # A pattern that is too wide takes the runs along.
            pattern = f"{engine.ledger_file} {engine.ledger_file}.runs"
            config.write_text(f"{pattern} {{\nrotate 9\ncompress\ndelaycompress\n{way}\n}}\n")
            config.chmod(0o644)
            assert run([logrotate, "-f", "-s", tmp_path / "state", config], tmp_path) == (0, "")
        rotated = time.time()
        running.stop()
    oldest = tmp_path / "ledger.jsonl.3.gz"
    assert b'"198.18.0.1"' in gzip.decompress(oldest.read_bytes())
    *flows, answer = scapctl("ledger", engine.ledger_file, "--json").records()
    assert sorted(flow["src_port"] for flow in flows) == [20001, 20002, 20003]
    assert (answer["inspected"], answer["flows"]) == ("no", 3)
    other = ["ledger", engine.ledger_file, "--host", "198.18.0.9"]
    assert scapctl(*other).status == YES
    oldest.unlink()
    assert scapctl(*other).status == UNKNOWN
    assert scapctl(*other, "--from", rotated, "--until", rotated).status == YES


def test_a_directory_that_is_closed_to_the_engines_user(scapctl, snort, bed, open_dir, tmp_path):
    engine, ledger = Snort(open_dir), tmp_path / "ledger.jsonl"
    tmp_path.chmod(0o700)
    engine.arguments += ["-u", "nobody", "-g", "nogroup"]
    engine.options[1] = f"ledger={ledger}"
    with start(bed, engine) as running:
        send(bed, engine, running, download(1, 20 * KIB))
        assert "ledger" not in running.stop()
    assert [scapctl("ledger", ledger, *host).status for host in (CUT, WHOLE)] == [NO, YES]


def datagram(host, port):
    client, server = Endpoint.parse(f"198.18.0.{host}", port), Endpoint.parse("198.19.0.1", 7000)
    return ip_frame(client.address, server.address, UDP, udp_datagram(client, server, b"x"))


FLOOD = [*OPTIONS, "cutoff=0", "max-flows=16", "ledger-size=4M"]


def flood(bed, engine, running):
    """Three times the ledger's size in records."""
    send(bed, engine, running, [datagram(1, port) for port in range(1, 36_000)])


def test_a_flood_of_flows_stays_within_twice_the_size(shipped, bed, tmp_path):
    engine = Suricata(tmp_path)
    with engine.listen(bed, options=FLOOD) as running:
        flood(bed, engine, running)
        running.stop()
    sizes = {path.name: path.stat().st_size for path in tmp_path.glob("ledger.jsonl*")}
    assert sorted(sizes) == ["ledger.jsonl", "ledger.jsonl.old", "ledger.jsonl.runs"]
    assert max(sizes.values()) <= 4 * MIB + KIB and last_run(engine)["records"] >= 35_999
    result = shipped("ledger", engine.ledger_file, *WHOLE)
    assert result.status == UNKNOWN and "rotated away" in result.out


def test_a_ledger_that_cannot_be_renamed_stops_growing(shipped, bed, tmp_path):
    engine = Suricata(tmp_path)
    (tmp_path / "ledger.jsonl.old").mkdir()
    with engine.listen(bed, options=FLOOD) as running:
        flood(bed, engine, running)
        assert "is full and cannot be renamed" in running.stop()
    assert engine.ledger_file.stat().st_size <= 4 * MIB + 4 * KIB
    records = json_lines(engine.ledger_file)
    dropped = sum(record["records"] for record in records if record["type"] == "overflow")
    assert dropped + sum("number" in record for record in records) == last_run(engine)["records"]
    result = shipped("ledger", engine.ledger_file, *WHOLE)
    assert result.status == UNKNOWN and "could not be written" in result.out
