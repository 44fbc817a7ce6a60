"""Snort 3's command line and life cycle."""

import shutil
import signal

import pytest

from scap_traces.packets import Endpoint
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession
from support.accounts import payload_ranges
from support.backlog import SMALL_SPOOL, bulk, play_peak
from support.daemons import check_daemon_of_nobody
from support.engines import MARKER_RULE, Snort3, snort3_totals
from support.paths import DAQ3_DIR
from support.running import Running, run, worker_held
from support.sending import play
from support.stalls import serve_late
from support.traffic import KIB, MIB, connect, download, exchange, interleave, new_frames, saved

pytestmark = pytest.mark.usefixtures("snort3")


def test_daq_list(snort3, tmp_path):
    output = run([snort3, "--daq-dir", DAQ3_DIR, "--daq-list"], tmp_path)[1]
    assert "scap(v1): readback live multi unpriv" in output


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["-Q"], ""),
        (["--daq-mode", "inline"], ""),
        ([], "ips.mode = 'inline'"),
    ],
    ids=["switch", "daq", "policy"],
)
def test_inline_is_refused(bed, tmp_path, arguments, line):
    engine = Snort3(tmp_path)
    engine.configure(line)
    status, output = engine.attempt(bed.sensor_interface, *arguments, wrap=bed.wrap)
    assert status != 0 and "Scap is passive" in output


def visit(number):
    """Each has a client of its own, since the workers share the traffic by hosts."""
    client = Endpoint.parse(f"198.18.1.{number + 1}", 20000 + number)
    session = TcpSession(client, Endpoint.parse("198.19.0.1", 7000))
    session.handshake()
    session.send(TO_SERVER, b"a MARKER", split_at=[5])
    session.close()
    return session.frames


def test_each_packet_thread_gets_a_shard(bed, tmp_path):
    engine, frames = Snort3(tmp_path), interleave(map(visit, range(90)))
    with engine.listen(bed, "-z", "3") as running:
        play(bed, frames)
        engine.wait_for_packets(len(frames))
        output = running.stop()
    assert "3 workers" in output
    assert engine.alerts() == {(1, 20000 + number): 1 for number in range(90)}
    assert all((tmp_path / f"{number}_{engine.alert_log}").read_text() for number in range(3))
    totals = snort3_totals(output)
    assert totals["received"] == totals["analyzed"] == totals["allow"] == len(frames)
    assert totals["outstanding"] == 0


def test_a_threads_option_that_contradicts_snort_is_refused(bed, tmp_path):
    arguments = ["-z", "2", "--daq-var", "threads=3"]
    status, output = Snort3(tmp_path).attempt(bed.sensor_interface, *arguments, wrap=bed.wrap)
    assert status != 0 and "option threads must be 2" in output


@pytest.fixture
def two_links(bed):
    bed.add_pair("replay1", "sensor1")
    return bed


def test_each_of_several_interfaces_has_its_capture_and_the_filter(two_links, tmp_path):
    bed, engine = two_links, Snort3(tmp_path)
    engine.options = [f"spool-dir={engine.spool_dir}"]
    command = engine.command("sensor0", "-i", "sensor1", "-z", "3", "--bpf", "tcp port 7000")
    with Running(bed.wrap(command), tmp_path, engine.ready) as running:
        for number, link in enumerate([bed.replay_interface, "replay1"]):
            frames = visit(number) + download(9, 10, b"MARKER", port=25)
            bed.replay_interface = link
            engine.stats_file = tmp_path / f"run/snort3-sensor{number}.json"
            play(bed, frames)
            assert engine.wait_for_packets(len(frames))["delivered"] == len(visit(number))
        output = running.stop()
    assert set(engine.alerts()) == {(1, 20000), (1, 20001)}
    assert "2 workers" in output and "1 worker," in output


def test_several_interfaces_cannot_share_a_statistics_file(two_links, tmp_path):
    status, output = Snort3(tmp_path).attempt(
        "sensor0", "-i", "sensor1", "-z", "2", wrap=two_links.wrap
    )
    assert status != 0 and "one stats-file cannot describe two captures" in output


def test_each_of_several_interfaces_has_its_own_archive(two_links, tmp_path):
    engine, archives = Snort3(tmp_path), tmp_path / "archives"
    engine.options = [f"spool-dir={engine.spool_dir}", f"archive-dir={archives}", "archive-size=8M"]
    archives.mkdir()
    with engine.listen(two_links, "-i", "sensor1", "-z", "2") as running:
        running.stop()
    assert {path.name for path in archives.iterdir()} == {"sensor0", "sensor1"}


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["-i", "sensor0"], "modules = { { name = 'scap', variables = { 'no=1' } } }", '"no"'),
        (["--daq", "scap"], "inputs = { 'absent0' }", "no such interface: absent0"),
        ([], "inputs = { 'sensor0' }, modules = { { name = 'scap' } }", "are in order"),
        (["--daq", "pcap"], "inputs = { 'absent0' }, modules = { { name = 'scap' } }", "validated"),
    ],
)
def test_the_check_takes_the_modules_settings_from_lua_too(
    bed, tmp_path, arguments, settings, message
):
    engine = Snort3(tmp_path)
    engine.configure(f"daq = {{ {settings} }}")
    status, output = run(bed.wrap([*engine.base_command(), "-T", *arguments]), tmp_path)
    assert message in output and (status == 0) == ("validated" in output)


def test_policies_that_require_one_lua_module_are_followed(tmp_path):
    engine = Snort3(tmp_path)
    (tmp_path / "site.lua").write_text("SITE = { rules = 'test.rules' }")
    (tmp_path / "other.lua").write_text("require('site') ips = { include = SITE.rules }")
    binding = "{ when = { vlans = '7' }, use = { ips_policy = 'other.lua' } }"
    engine.configure("require('site')", f"table.insert(binder, {binding})")
    engine.read(saved(tmp_path / "in.pcap", visit(0)))
    assert engine.alerts() == {(1, 20000): 1}


def three_captures(directory):
    directory.mkdir()
    frames = [download(number, 50 * KIB, b"MARKER") for number in range(3)]
    for number in range(3):
        saved(directory / f"{number}.pcap", frames[number])
    return sum(map(len, frames))


def test_a_directory_of_captures_is_counted_as_one(tmp_path):
    engine, packets = Snort3(tmp_path), three_captures(tmp_path / "captures")
    totals = snort3_totals(engine.read(None, "--pcap-dir", "captures", options=["cutoff=4K"]))
    assert len(engine.alerts()) == len(engine.ledger()) == 3
    assert totals["received"] == engine.stats()["seen"] == packets
    assert (totals["filtered"], totals["outstanding"]) == (engine.stats()["filtered"], 0)


def test_the_later_files_get_the_ledger_after_root_is_dropped(open_dir):
    engine = Snort3(open_dir)
    three_captures(open_dir / "captures")
    shutil.chown(open_dir, "nobody")
    arguments = ["--pcap-dir", "captures", "-u", "nobody", "-g", "nogroup"]
    assert "WARNING" not in engine.read(None, *arguments, options=["cutoff=4K"])
    assert len(engine.alerts()) == len(engine.ledger()) == 3


def test_packet_threads_read_a_file_each(tmp_path):
    engine, packets = Snort3(tmp_path), three_captures(tmp_path / "captures")
    engine.options = []
    output = engine.read(None, "--pcap-dir", "captures", "-z", "2")
    assert len(engine.alerts()) == 3 and snort3_totals(output)["analyzed"] == packets


def test_a_damaged_file_among_others_sets_the_exit_status(tmp_path):
    engine, first = Snort3(tmp_path), tmp_path / "captures/0.pcap"
    three_captures(first.parent)
    first.write_bytes(first.read_bytes()[:-5])
    status, output = engine.attempt(None, "--pcap-dir", "captures")
    assert status != 0 and "0.pcap is cut off or damaged" in output
    assert len(engine.alerts()) == 3


def test_a_trusted_flow_is_dropped_in_the_kernel(bed, tmp_path):
    engine = Snort3(tmp_path)
    engine.trust(7001)
    frames = download(1, MIB, port=7001)
    with engine.listen(bed) as running:
        play(bed, frames[:4])
        engine.wait_for_packets(4)
        play(bed, frames[4:])
        stats = engine.wait_for_packets(len(frames))
        totals = snort3_totals(running.stop())
    assert stats["kernel_dropped"] >= len(frames) - 10
    assert payload_ranges(engine.ledger()[0])["to_client", "bypass"] == (0, MIB)
    assert totals["whitelist"] and totals["filtered"] == stats["bypassed"]
    assert (totals["received"], totals["dropped"]) == (len(frames), 0)


@pytest.mark.parametrize(
    "line",
    ["ips.enable_builtin_rules = true", "ips.rules = 'alert (gid:116; sid:448;)'"],
    ids=["built-in", "loaded"],
)
def test_with_decoder_rules_it_is_dropped_only_from_a_backlog_on(bed, tmp_path, line):
    engine, calm, late = Snort3(tmp_path), download(1, 9000, port=7001), download(2, MIB, port=7001)
    engine.trust(7001)
    with engine.listen(bed) as running:
        engine.configure(line)
        running.send(engine.reload_signal)
        running.wait_for_output("triage: reloaded")
        play(bed, calm)
        assert engine.wait_for_packets(len(calm))["delivered"] == len(calm)
        stats = serve_late(bed, engine, late, running.process.pid, earlier=len(calm))
    assert stats["bypassed"] >= len(late) - 10


@pytest.mark.parametrize(("action", "promotions"), [("alert", 1), ("pass", 0), ("log", 0)])
def test_only_an_alert_promotes(bed, tmp_path, action, promotions):
    engine = Snort3(tmp_path, MARKER_RULE.replace("alert", action, 1))
    frames = interleave([download(1, 20 * KIB, b"MARKER"), download(2, 20 * KIB)])
    with engine.listen(bed) as running:
        play(bed, frames)
        engine.wait_for_packets(len(frames))
        output = running.stop()
    assert engine.stats()["promotions"] == promotions
    assert f" {action}: " in output


def test_what_follows_a_gap_is_listed_since_snort_no_longer_parses_it(bed, tmp_path):
    rule = 'alert tcp any any -> any any (msg:"u"; http_uri; content:"/inert"; sid:1;)'
    engine, (upload, fetch) = Snort3(tmp_path, rule), (connect(1, 80), connect(2, 80))
    exchange(upload, upload=2 * MIB, download=100)
    exchange(fetch, download=2 * MIB)
    peak, late = bulk(8 * MIB) + interleave([upload.frames, fetch.frames]), upload.sent[TO_SERVER]
    after = new_frames([upload, fetch], lambda session: exchange(session, b"/inert", download=100))
    play_peak(bed, engine, ["memory=4M", SMALL_SPOOL], [], peak, after)
    ranges = {r["src_port"]: payload_ranges(r) for r in engine.ledger() if r["type"] == "flow"}
    assert set(engine.alerts()) == {(1, 20002)}
    start, end = ranges[20001]["to_server", "unreassembled"]
    assert start <= late < end == upload.sent[TO_SERVER]
    assert {direction for direction, _ in ranges[20002]} == {"to_client"}


BODY_RULE = 'alert tcp any any -> any any (msg:"b"; file_data; content:"MARKER"; sid:1;)'


def response(number, marker_at):
    session, body = connect(number, 80), (b"." * marker_at + b"MARKER").ljust(200 * KIB, b".")
    session.send(TO_SERVER, b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
    header = b"HTTP/1.1 200 OK\r\nX: %s\r\nContent-Length: %d\r\n\r\n" % (b"x" * 1500, len(body))
    session.send(TO_CLIENT, header + body)
    session.close()
    return session.frames


def test_so_is_the_part_of_a_body_that_it_had_not_finished_before_the_gap(tmp_path):
    engine, places = Snort3(tmp_path, BODY_RULE), range(0, 44_000, 2000)
    frames = [frame for number, at in enumerate(places) for frame in response(number, at)]
    engine.read(saved(tmp_path / "in.pcap", frames), options=["cutoff=44K"])
    found = {alert.flow.dst_port for alert in engine.alert_list()}
    missed = [record for record in engine.ledger() if record["src_port"] not in found]
    assert found and missed
    for record in missed:
        start, _ = payload_ranges(record)["to_client", "unreassembled"]
        assert 16 * KIB < start <= places[record["src_port"] - 20000]


def test_a_head_has_the_whole_first_part_of_a_body(bed, tmp_path):
    engine = Snort3(tmp_path, BODY_RULE)
    peak = bulk(12 * MIB) + interleave(response(number, 100) for number in range(60))
    stats = play_peak(bed, engine, ["memory=8M", SMALL_SPOOL, "triage=no"], [], peak, [])
    assert stats["shed"] and len({alert.flow for alert in engine.alert_list()}) == 60


def test_a_reject_rule_sends_nothing(bed, tmp_path):
    engine, frames = Snort3(tmp_path, MARKER_RULE.replace("alert", "reject", 1)), visit(0)
    engine.configure("reject = { reset = 'both' }")
    with engine.listen(bed) as running:
        play(bed, frames)
        engine.wait_for_packets(len(frames))
        assert len(bed.run("cat", "/proc/net/raw").splitlines()) == 1  # the heading
        totals = snort3_totals(running.stop())
    assert engine.alerts() and engine.stats()["seen"] == len(frames) and not totals["injected"]


def test_at_a_stop_the_backlog_is_outstanding_and_then_listed(bed, tmp_path):
    engine = Snort3(tmp_path)
    frames = interleave(download(number, 50 * KIB) for number in range(20))
    with engine.listen(bed) as running:
        with worker_held(running.process.pid):
            play(bed, frames)
            engine.wait_for(lambda stats: stats["seen"] == len(frames))
            running.send(signal.SIGTERM)
            running.wait_for_output("== stopping")
        totals = snort3_totals(running.stop())
    assert totals["outstanding"] == engine.stats()["shed_by"]["stopped"] > 0
    assert totals["analyzed"] + totals["outstanding"] == len(frames) and engine.ledger()


def rules(count):
    return "".join(
        f'alert tcp any any -> any any (msg:"m"; content:"inert-word-{sid}"; sid:{sid};)\n'
        for sid in range(1, count + 1)
    )


def test_triage_follows_a_reload_and_not_a_failed_one(bed, tmp_path):
    engine = Snort3(tmp_path, rules(1))
    with engine.listen(bed, "-z", "2") as running:
        engine.wait_for(lambda stats: stats["literals"] == 1)
        engine.rules.write_text(rules(2) + "alert tcp any any -> any any (nonsense; sid:99;)\n")
        running.send(engine.reload_signal)
        running.wait_for_output("== reload failed")
        (tmp_path / "other.rules").write_text(rules(5))
        engine.configure("ips.include = 'other' .. '.rules'")
        running.send(engine.reload_signal)
        engine.wait_for(lambda stats: stats["literals"] == 5)
        output = running.stop()
    assert output.count("triage: reloaded") == 1


def test_as_a_daemon_and_another_user(bed, open_dir):
    engine = Snort3(open_dir)
    arguments = ["-D", "-q", "--create-pidfile", "-z", "2", "-u", "nobody", "-g", "nogroup"]
    check_daemon_of_nobody(bed, engine, arguments, open_dir / "snort.pid")
