"""The generated trace through the real engines, against their stock capture."""

from dataclasses import replace
from pathlib import Path

import pytest

from scap_eval.engines.locate import SNORTS
from scap_eval.engines.runs import run_file, run_live
from scap_eval.experiments.speedup import speedup
from scap_eval.formats.alerts import alert_counts
from scap_eval.formats.labels import read_labels
from scap_eval.formats.ledger import counters_add_up
from scap_eval.scoring.accounting import explain
from scap_eval.scoring.matching import score
from scap_eval.scoring.measure import Bench
from scap_eval.sensor import Sensor
from scap_eval.suricata import Suricata
from scap_eval.trace import Trace
from support.backlog import SMALL_SPOOL
from support.paths import ROOT, STAGE, SURICATA
from support.running import worker_held
from support.sending import pour
from support.traffic import MIB


@pytest.fixture(params=["suricata", "snort", pytest.param("snort3", marks=pytest.mark.full)])
def stock(request):
    """With memory for the whole trace, so that a slow machine loses nothing."""
    rules = [ROOT / f"rules/{request.param}.rules"]
    if request.param == "suricata":
        return Suricata(SURICATA, rules, memory=512 * MIB)
    kind, program = SNORTS[request.param], Path(request.getfixturevalue(request.param))
    config, daq_dir = ROOT / "rules" / kind.own_config, STAGE / kind.own_daq_dir
    return kind(program, rules, memory=512 * MIB, config=config, daq_dir=daq_dir)


@pytest.fixture
def trace(labelled_trace):
    return Trace(labelled_trace / "trace.pcap")


def test_a_file_gives_the_stock_alerts(stock, trace):
    expected = alert_counts(run_file(stock, trace).outcome.alerts)
    assert len(expected) >= 190
    assert alert_counts(run_file(stock.using("scap"), trace).outcome.alerts) == expected


@pytest.mark.usefixtures("bed")
def test_a_calm_link_gives_the_stock_alerts(stock, trace):
    expected = run_live(stock, trace, 60).outcome
    # A pause of the machine is a real backlog, and a run with one says nothing about calm.
    for _ in range(4):
        ours = run_live(stock.using("scap"), trace, 60).outcome
        if not ours.stats["episodes"]:
            break
    assert len(expected.alerts) >= 190
    assert alert_counts(ours.alerts) == alert_counts(expected.alerts)
    assert ours.stats["delivered_by"]["original"] == ours.counts.decoded == trace.packets


@pytest.mark.parametrize("triage", ["yes", "no"])
def test_heads_survive_and_every_miss_is_in_the_ledger(stock, trace, labelled_trace, bed, triage):
    """An overload that does not depend on the machine's speed: the worker stands still."""
    labels = read_labels(labelled_trace / "labels.jsonl")
    calm = score(labels, run_file(stock, trace).outcome.alerts)
    options = [SMALL_SPOOL, f"triage={triage}", "max-delay=10min"]
    ours = replace(stock, capture="scap", memory=24 * MIB, scap_options=options)
    with Sensor(ours, bed) as sensor:
        with worker_held(sensor.process.pid):
            pour(bed, trace.frames(), sensor.process.pid)
        sensor.wait_drained()
        outcome = sensor.stop()
    missed = score(labels, outcome.alerts).missed(calm)
    assert outcome.stats["shed"] > 0 and outcome.stats["lost"] == 0
    assert counters_add_up(outcome.stats) and outcome.stats["seen"] == trace.packets
    assert outcome.counts.dropped == outcome.stats["shed"]
    # After a gap Snort 3 parses no HTTP, so there a hit in a tail is of no use to it.
    is_rescued = triage == "yes" and stock.name != "snort3"
    assert {label.position for label in missed} == (set() if is_rescued else {"tail"})
    assert all(explain(label, outcome.ledger, None) for label in missed)


def test_stream_delivery_loses_no_labelled_attack(stock, trace, labelled_trace):
    bench = Bench(trace, read_labels(labelled_trace / "labels.jsonl"))
    ours = speedup(bench, stock, repeats=1)["pairs"][0]["runs"][1]
    assert ours["score"]["all"]["found"] >= 190 and ours["score"]["all"]["missed"] == 0
    assert ours["accounting"]["stats"]["delivered_by"]["merged"] > trace.packets / 2
