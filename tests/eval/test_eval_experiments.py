"""The experiments from end to end, on a trace too small to overload anything."""

import json

import pytest
from eval_samples import STAGE, need_bed, need_engine, write_workload

from scap_eval.cli import EXIT_INVALID, main

ADAPTERS = {"suricata": "lib/suricata/scap.so", "snort": "lib/daq/daq_scap.so"}


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    def run(engine, *arguments):
        need_bed()
        binary = need_engine(engine).absolute()
        if not (STAGE / ADAPTERS[engine]).exists():
            pytest.skip(f"{ADAPTERS[engine]} is not built")
        monkeypatch.chdir(write_workload(tmp_path))
        shared = ["--trace", "trace.pcap", "--stage", str(STAGE), f"--{engine}", str(binary)]
        shared += ["--snort-config", "snort.conf", "--work-dir", ".", "--json", "out"]
        # A busy machine may slow the replayer; the records are complete all the same.
        assert main([*arguments, *shared]) in (0, EXIT_INVALID)
        return json.loads((tmp_path / "out").read_text())

    return run


def test_overload_scores_each_capture_and_checks_scaps_account(experiment, capsys):
    options = ["--engine", "snort", "--rules", "test.rules", "--limit", "5", "--repeats", "1"]
    result = experiment("snort", "overload", *options)
    assert (result["mbps"], result["sustained"]) == (10, False)
    assert "NOT sustained" in capsys.readouterr().out
    stock, scap = result["runs"]
    assert stock["score"]["all"]["found"] == scap["score"]["all"]["found"] == 2
    assert scap["accounting"]["counters_add_up"]
    assert scap["accounting"]["seen_equals_sent"]


def test_cost_feeds_both_captures_from_one_replay(experiment):
    options = ["--rules", "test.rules", "--rate", "5", "--repeats", "1", "--idle-seconds", "0.1"]
    (pair,) = experiment("suricata", "cost", *options)["pairs"]
    assert [(run["decoded"], run["alerts"]) for run in pair["runs"]] == [(200, 2)] * 2
    assert pair["alerts_identical"]


def test_demo_says_that_it_estimates_and_what_it_skips(experiment, capsys):
    options = ["--labels", "labels.jsonl", "--suricata-rules", "test.rules", "--load", "0.2"]
    result = experiment("suricata", "demo", *options)
    assert [run["capture"] for run in result["engines"][0]["runs"]] == ["stock", "scap"]
    printed = capsys.readouterr().out
    assert "estimated capacity" in printed
    assert "snort was skipped" in printed
