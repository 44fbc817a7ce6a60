"""When calm, Snort 3 raises on real sessions what it does with its pcap and afpacket modules."""

import gzip
from pathlib import Path

import pytest

from scap_eval.engines.runs import run_file, run_live
from scap_eval.engines.snort3 import Snort3
from scap_eval.formats.alerts import alert_counts
from scap_eval.trace import Trace
from support.paths import DAQ3_DIR, ROOT, SHARED
from support.skips import NO_OUTSIDE_DATA
from support.traffic import MIB

SESSIONS, RULES = SHARED / "traffic/sessions.pcap.gz", SHARED / "rules/snort3-community.rules.gz"
# The built-in rules report whatever a decoder or an inspector finds amiss.
SETTINGS = ["--lua", "ips.enable_builtin_rules = true"]
# Its windows are in seconds, which no two replays divide alike.
WITHOUT_SCANS = ["--lua", " port_scan = nil"]

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not SESSIONS.exists() or not RULES.exists(), reason=NO_OUTSIDE_DATA),
]


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "sessions.pcap").write_bytes(gzip.decompress(SESSIONS.read_bytes()))
    return Trace(tmp_path / "sessions.pcap")


def stock_engine(program, arguments):
    settings = {"config": ROOT / "rules/snort3.lua", "daq_dir": DAQ3_DIR, "memory": 512 * MIB}
    return Snort3(Path(program), [RULES], extra_arguments=arguments, **settings)


def test_a_file_gives_the_alerts_of_the_pcap_module_in_their_order(snort3, trace):
    stock = stock_engine(snort3, SETTINGS)
    expected = run_file(stock, trace).outcome.alerts
    assert len({alert.sid for alert in expected}) > 50
    assert run_file(stock.using("scap"), trace).outcome.alerts == expected


@pytest.mark.usefixtures("bed")
def test_a_calm_link_gives_the_alerts_of_the_afpacket_module(snort3, trace):
    stock = stock_engine(snort3, SETTINGS + WITHOUT_SCANS)
    expected = run_live(stock, trace, 10).outcome
    # A pause of the machine is a real backlog, and a run with one says nothing about calm.
    for _ in range(4):
        ours = run_live(stock.using("scap"), trace, 10).outcome
        if not ours.stats["episodes"]:
            break
    assert len({alert.sid for alert in expected.alerts}) > 50 and not expected.counts.dropped
    assert alert_counts(ours.alerts) == alert_counts(expected.alerts)
