"""What is particular to the real Snort 3: its configuration, its tuning and its counters."""

import re
import signal
import subprocess
from dataclasses import replace

import pytest
from eval_samples import (
    LABEL,
    MARKER,
    START,
    need_bed,
    need_engine,
    udp_frame,
    write_pcap,
    write_workload,
)

from scap_eval.bed import Bed
from scap_eval.engines.engine import MIB
from scap_eval.engines.runs import run_file, run_live
from scap_eval.engines.snort3 import Snort3
from scap_eval.errors import EvalError
from scap_eval.formats.alerts import NO_FLOW
from scap_eval.replay import replay
from scap_eval.sensor import Sensor
from scap_eval.trace import Trace
from support.paths import DAQ3_DIR, ROOT, SHARED
from support.skips import NO_OUTSIDE_DATA

ARP_REQUEST = bytes.fromhex(
    "020000000002 020000000001 0806 0001 0800 0604 0001 020000000001 c6120001 000000000000 c6130001"
)


@pytest.fixture
def engine(tmp_path):
    rules = [write_workload(tmp_path) / "test.rules"]
    config = ROOT / "rules/snort3.lua"
    return Snort3(need_engine("snort3"), rules, config=config, work_dir=tmp_path)


@pytest.fixture
def trace(engine, tmp_path):
    return Trace(tmp_path / "trace.pcap")


def test_alerts_have_the_time_of_their_packet_and_the_rules_message(engine, trace):
    alerts = run_file(engine, trace).outcome.alerts
    assert [(alert.time, alert.message) for alert in alerts] == [
        (START, "marker"),
        (START + 1, "marker"),
    ]


def test_only_tuned_has_hyperscan_and_the_fast_path(engine, trace):
    verbose = replace(engine, extra_arguments=["--dump-config-text"])

    def settings(capture, directory):
        directory.mkdir()
        command = verbose.using(capture).prepare(trace.path, directory)
        return subprocess.check_output(command, cwd=directory, text=True)

    stock, tuned = (settings(name, engine.work_dir / name) for name in ("stock", "tuned"))
    for setting in (r'search_method="?hyperscan', r"latency\.packet\.fastpath=true"):
        assert re.search(setting, tuned) and not re.search(setting, stock)
    assert "search_engine.max_queue_events=16" in tuned


def test_a_path_never_becomes_lua_or_a_list(engine, trace, tmp_path):
    odd = tmp_path / "a ']] \" $b; error() --"
    odd.mkdir()
    write_workload(odd)
    (odd / "my.lua").write_text("include 'part.lua'\n")
    (odd / "part.lua").write_text(engine.config.read_text())
    engine = replace(engine, rules=[odd / "test.rules"], config=odd / "my.lua", work_dir=odd)
    assert len(run_file(engine, Trace(odd / "trace.pcap")).outcome.alerts) == 2


@pytest.mark.parametrize("live", [False, True], ids=["file", "live"])
def test_a_jumbo_frame_is_inspected_to_its_end(engine, tmp_path, live):
    frame = udp_frame(LABEL, b"x" * 8000 + MARKER)
    trace = Trace(write_pcap(tmp_path / "jumbo.pcap", [frame]))
    if live:
        need_bed()
    run = run_live(engine, trace, 10) if live else run_file(engine, trace)
    assert len(run.outcome.alerts) == 1


def test_an_alert_without_addresses_is_read(engine, tmp_path):
    trace = Trace(write_pcap(tmp_path / "arp.pcap", [ARP_REQUEST]))
    engine.rules[0].write_text('alert (gid:112; sid:1; msg:"unicast ARP request";)\n')
    assert [alert.flow for alert in run_file(engine, trace).outcome.alerts] == [NO_FLOW]


def test_what_overflows_the_ring_counts_as_dropped(engine, tmp_path):
    need_bed()
    trace = Trace(write_pcap(tmp_path / "many.pcap", [udp_frame(LABEL, b"x" * 1000)] * 2000))
    with Bed() as bed, Sensor(replace(engine, memory=MIB), bed) as sensor:
        sensor.process.send(signal.SIGSTOP)
        replay(bed, trace, 100)
        sensor.process.send(signal.SIGCONT)
        sensor.wait_drained()
        counts = sensor.stop().counts
    assert counts.dropped > 1000 and counts.decoded + counts.dropped == 2000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("output = { quiet = true }", "is it set quiet"),
        ("stream = 1 +", "(?s)did not start.*my.lua"),
    ],
)
def test_a_configuration_that_cannot_be_measured_is_refused(engine, trace, tmp_path, line, cause):
    (tmp_path / "my.lua").write_text(f"{line}\n")
    with pytest.raises(EvalError, match=cause):
        run_file(replace(engine, config=tmp_path / "my.lua"), trace)


def test_a_capture_that_fails_is_quoted_although_statistics_follow(engine, trace):
    ours = replace(engine, capture="scap", daq_dir=DAQ3_DIR, scap_options=["no-such-option=1"])
    with pytest.raises(EvalError, match="no-such-option"):
        run_file(ours, trace)


@pytest.mark.full
def test_the_replay_waits_until_scap_captures(engine, trace, tmp_path):
    """The module has the configuration evaluated again, while Snort 3 is announced and idle."""
    need_bed()
    (tmp_path / "my.lua").write_text(engine.config.read_text() + "os.execute('sleep 2')\n")
    ours = replace(engine, capture="scap", daq_dir=DAQ3_DIR, config=tmp_path / "my.lua")
    assert run_live(ours, trace, 50).outcome.stats["seen"] == trace.packets


@pytest.mark.full
def test_the_community_rules_load_under_our_configuration(engine, trace):
    if not (public := SHARED / "rules/snort3-community.rules.gz").exists():
        pytest.skip(NO_OUTSIDE_DATA)
    output = run_file(replace(engine, rules=[public]), trace).outcome.output
    assert int(re.search(r"text rules: (\d+)", output)[1]) > 4000
