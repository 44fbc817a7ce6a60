"""The experiments from end to end, on a trace too small to overload anything."""

import json
import os
from pathlib import Path

import pytest
from eval_samples import (
    LABEL,
    need_bed,
    need_engine,
    udp_frame,
    write_jsonl,
    write_pcap,
    write_workload,
)

from scap_eval.cli import EXIT_INVALID, main
from scap_eval.experiments.share import sample_share
from scap_eval.replay import RATE_TOLERANCE
from support.paths import ROOT, STAGE

STREAM_CONFIG = ROOT / "rules" / "snort.conf"
SLOW_SNORTS = [pytest.param(name, marks=pytest.mark.full) for name in ("snort", "snort3")]


@pytest.fixture(autouse=True)
def any_pace(monkeypatch):
    """A busy machine slows the replayer. Every other cause of an invalid run fails a test."""
    monkeypatch.setattr("scap_eval.replay.RATE_TOLERANCE", 0)


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    def run(engine, command, *arguments, status=0):
        need_bed()
        binary = need_engine(engine).absolute()
        monkeypatch.chdir(write_workload(tmp_path))
        shared = ["--trace", "trace.pcap", "--stage", str(STAGE), f"--{engine}", str(binary)]
        shared += ["--snort-config", "snort.conf", "--work-dir", ".", "--json", "out"]
        assert main([command, *shared, *arguments]) == status
        result = json.loads((tmp_path / "out").read_text())
        assert result["valid"] == (status == 0)
        return result

    return run


def test_a_replay_that_falls_short_is_no_result(experiment, monkeypatch):
    monkeypatch.setattr("scap_eval.replay.RATE_TOLERANCE", RATE_TOLERANCE)
    options = ["--engine", "snort", "--rules", "test.rules", "--rate", "1e8"]
    result = experiment("snort", "run", *options, status=EXIT_INVALID)
    assert "the replayer reached" in result["run"]["invalid"]


@pytest.mark.parametrize("engine", ["suricata", "snort", "snort3"])
def test_a_run_has_the_shipped_defaults_and_keeps_to_its_directory(experiment, engine, tmp_path):
    options = ["--engine", engine, "--rules", "test.rules", "--capture", "scap", "--rate", "5"]
    stats = experiment(engine, "run", *options, "--keep", "kept")["run"]["accounting"]["stats"]
    (kept,) = (tmp_path / "kept").iterdir()
    assert stats["watchdog_low_us"] and (kept / "scap-spool/sensor0.spool").exists()
    assert stats["ledger"] == str(kept / "scap-ledger.jsonl")
    assert not Path(os.environ["SCAP_RUN_DIR"]).exists()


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
    assert pair["flows_held"] > 0 and pair["bytes_per_flow"] is not None
    assert all(size > 1 << 20 for size in pair["resident_bytes"].values())


def test_share_tells_scaps_threads_from_the_engines(experiment, capsys):
    options = ["--rules", "test.rules", "--capacity", "4", "--repeats", "1"]
    result = experiment("suricata", "share", *options)
    stock, *ours = result["runs"]
    assert (result["mbps"], stock["thread_share"], len(ours)) == (6, None, 2)
    assert all(0 < run["thread_share"] < 1 for run in ours)
    assert result["stock_overloaded"] is False
    assert "Stock capture was NOT overloaded" in capsys.readouterr().out


def test_a_sample_is_scaps_by_its_thread_or_its_stack():
    kernel, library = "\tffff ([kernel.kallsyms])\n", "\t1a2b (/lib/libstreamcap.so.1)\n"
    samples = [f"scap-intake\n{kernel}", f"W#01\n{kernel}{library}", f"W#01\n{kernel}", "FM#01\n"]
    assert sample_share("\n".join(samples)) == 0.5
    assert sample_share("") is None


def test_demo_says_that_it_estimates_and_what_it_skips(experiment, capsys):
    options = ["--labels", "labels.jsonl", "--suricata-rules", "test.rules", "--load", "0.2"]
    result = experiment("suricata", "demo", *options)
    assert [run["capture"] for run in result["engines"][0]["runs"]] == ["stock", "scap"]
    printed = capsys.readouterr().out
    assert "estimated capacity" in printed
    assert "snort was skipped" in printed and "snort3 was skipped" in printed
    assert "log: flow" in printed and "packets shed" in printed and "NOT overloaded" in printed
    assert "default options but for its sizes: memory=32M, spool-size=32M." in printed


@pytest.mark.full
def test_demo_runs_all_three_engines(experiment):
    names = ["suricata", "snort", "snort3"]
    options = ["--labels", "labels.jsonl", "--load", "0.2"]
    for name in names:
        options += [f"--{name}", str(need_engine(name)), f"--{name}-rules", "test.rules"]
    results = experiment("suricata", "demo", *options)["engines"]
    runs = [run for result in results for run in result["runs"]]
    assert [(run["engine"], run["score"]["all"]["found"]) for run in runs] == [
        (name, 2) for name in names for _ in ("stock", "scap")
    ]


SNORT_AT_5 = ["--engine", "snort", "--rules", "test.rules", "--limit", "5", "--repeats", "1"]


def test_heads_searches_on_from_its_first_load(experiment, tmp_path):
    write_jsonl(tmp_path / "heads.jsonl", [LABEL | {"position": "head"}])
    options = ["--labels", "heads.jsonl", "--no-stock", "--ceiling", "--steps", "2"]
    result = experiment("snort", "heads", *SNORT_AT_5, *options)
    assert result["runs"][0]["score"]["head"]["share"] == 1
    first, _ = result["ceiling"]["steps"]
    assert (first["target_mbps"], first["runs"]) == (15, result["runs"])


def test_triage_runs_each_variant(experiment, tmp_path):
    write_jsonl(tmp_path / "deep.jsonl", [LABEL | {"placement": "deep"}])
    result = experiment("snort", "triage", *SNORT_AT_5, "--labels", "deep.jsonl")
    assert list(result["summary"]) == ["stock", "cutoff", "renewed", "triage"]
    assert [run["score"]["deep"]["found"] for run in result["runs"]] == [1] * 4
    assert all(run["accounting"]["counters_add_up"] for run in result["runs"][1:])


def test_spd_follows_the_preprocessor_through_both_replays(experiment, tmp_path):
    write_pcap(tmp_path / "light.pcap", [udp_frame(LABEL | {"src_port": 4000}, b"x" * 958)] * 100)
    options = ["--light-trace", "light.pcap", "--light-load", "1", "--light-seconds", "0.1"]
    options += ["--spd-options", "limit 50", "--snort-config", str(STREAM_CONFIG)]
    stock, spd = experiment("snort", "spd", *SNORT_AT_5, *options)["runs"]
    assert stock["score"]["all"]["found"] == spd["score"]["all"]["found"] == 2
    assert (spd["sent"], spd["spd"]["packets"], spd["spd"]["skipped"]) == (262, 262, 148 + 12)
    assert spd["spd"]["counters_add_up"]
    assert spd["spd"]["recovery_seconds"] is None


@pytest.mark.parametrize("engine", ["suricata", *SLOW_SNORTS])
def test_assess_runs_each_capture_and_writes_a_page(experiment, engine, tmp_path):
    given = ["--limit", "2", "--load", "2", "--repeats", "1", "--html", "report.html"]
    result = experiment(engine, "assess", "--engine", engine, "--rules", "test.rules", *given)
    runs = result["sections"][0]["runs"]
    assert [run["variant"] for run in runs] == ["stock", "tuned", "scap", "scap, paging"]
    # Snort 3 takes so long over its first packet that the fast path may skip the marker there.
    untimed = [run for run in runs if (engine, run["variant"]) != ("snort3", "tuned")]
    assert all(run["score"]["all"]["found"] == 2 for run in untimed)
    assert all(run["decoded"] == 200 for run in runs)
    assert "Detection by load" in (tmp_path / "report.html").read_text()


def test_the_page_of_assess_has_the_caveats_of_a_real_run(experiment, tmp_path, capsys):
    (tmp_path / "bad.rules").write_text("alert udp any any -> any any (nonsense; sid:5;)\n")
    given = ["--replays", "1", "--load", "1.01", "--repeats", "1"]
    experiment("suricata", "assess", "--rules", "test.rules", "bad.rules", *given, "--html", "page")
    for text in (capsys.readouterr().out, (tmp_path / "page").read_text()):
        words = " ".join(text.split())
        assert "L is only a lower bound" in words and "1 rule did not load" in words
        assert "lasted only" in words and "198.18." not in words
    assert "application/json" not in text


@pytest.mark.full
def test_the_suite_resumes_and_keeps_the_other_experiments(tmp_path, capsys):
    need_bed()
    rules = STREAM_CONFIG.with_name("suricata-slow.rules")
    command = ["suite", "--quick", "--stage", str(STAGE), "--suricata-rules", str(rules)]
    command += ["--suricata", str(need_engine("suricata")), "--slow-rules", str(rules.parent)]
    command += ["--out", str(tmp_path), "--work-dir", str(tmp_path)]

    def run(name):
        assert main([*command, "--only", name]) == 0
        return json.loads((tmp_path / "results.json").read_text())["sections"]

    first = run("watchdog")
    assert "run 1 of 2" in capsys.readouterr().err
    position, timer, *snorts = run("position")
    assert "90% end within" in position["finding"] and [timer, *snorts] == first
    assert (tmp_path / "plots/where-the-attacks-lie-position-in-the-flow.svg").exists()
    assert [part["title"] for part in snorts if part["skipped"]] == ["Snort", "Snort 3"]
    assert len(timer["runs"]) == 2 and timer["invalid"] == []
    run("watchdog")
    assert "watchdog suricata: run" not in capsys.readouterr().err


@pytest.mark.full
def test_the_suite_runs_snort3_alone(tmp_path):
    need_bed()
    command = ["suite", "--quick", "--only", "watchdog", "--stage", str(STAGE)]
    command += ["--snort3", str(need_engine("snort3")), "--slow-rules", str(ROOT / "rules")]
    command += ["--snort3-rules", str(ROOT / "rules/snort3.rules")]
    assert main([*command, "--out", str(tmp_path), "--work-dir", str(tmp_path)]) == 0
    result = json.loads((tmp_path / "results.json").read_text())
    timer, *others = result["sections"]
    assert timer["title"].endswith("Snort 3") and (len(timer["runs"]), timer["invalid"]) == (2, [])
    assert [part["title"] for part in others if part["skipped"]] == ["Suricata", "Snort"]
    assert dict(result["about"])["Snort 3"].startswith("3.")
