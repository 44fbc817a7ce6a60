import json

import pytest
from eval_samples import LABEL, SID, need_engine, write_jsonl, write_workload

from scap_eval.cli import main
from scap_eval.experiments.overload import summarise
from scap_eval.scoring.matching import GROUPS

ESCAPE = "\x1b]0;title\x07\u202e"


def test_score_reports_misses_and_keeps_input_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "labels", [LABEL, LABEL | {"sid": 1, "kind": ESCAPE}])
    tail = "[**] [Priority: 0] {UDP} 198.19.0.1:7777 -> 198.18.0.1:2000\n"
    lines = [f"11/14-22:13:20.500000  [**] [1:{sid}:1] {ESCAPE} {tail}" for sid in (SID, 2)]
    (tmp_path / "alert").write_text("".join(lines))
    assert main(["score", "--alerts", "alert", "--labels", "labels", "--json", "out"]) == 0
    printed = capsys.readouterr().out
    assert "Missed: 1" in printed
    assert "Unexpected: 1" in printed
    assert printed.replace("\n", "").isprintable()
    result = json.loads((tmp_path / "out").read_text())
    assert (result["version"], result["score"]["all"]["share"]) == (1, 0.5)


def test_labels_from_a_calm_run_score_that_run_fully(tmp_path, monkeypatch):
    shared = ["--suricata", str(need_engine("suricata")), "--work-dir", "."]
    shared += ["--trace", "trace.pcap", "--rules", "test.rules"]
    monkeypatch.chdir(write_workload(tmp_path))
    assert main(["label", *shared, "--out", "mine"]) == 0
    assert main(["run", *shared, "--labels", "mine", "--json", "out"]) == 0
    tally = json.loads((tmp_path / "out").read_text())["run"]["score"]["all"]
    assert (tally["found"], tally["missed"]) == (2, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rules", "absent"], "'absent' does not exist"),
        (["--memory", "32"], "not a size"),
        (["--rate", "nan"], "not a number above 0"),
        (["--scap-option", "memory=1G"], "use --memory"),
        (["--json", "absent/out"], "cannot write"),
        (["--suricata", "absent"], "absent is not a program"),
        (["--stage", "absent"], "run make"),
        (["--suricata", "true", "--capture", "scap"], "has no --scap"),
        (["--suricata", "true", "--trace", "test.rules"], "not a pcap"),
        (["--suricata", "false"], "did not start"),
        (["--engine", "snort", "--snort", "true", "--stage", "."], "--snort-config"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(write_workload(tmp_path))
    command = ["run", "--trace", "trace.pcap", "--rules", "test.rules", "--work-dir", "."]
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(main([*command, *arguments]))
    assert stop.value.code in (1, 2)
    assert cause in capsys.readouterr().err


def test_invalid_runs_stay_out_of_the_summary():
    def run(found, invalid=None):
        tally = {"found": found, "missed": 10 - found, "extra": 0, "share": found / 10}
        return {
            "invalid": invalid,
            "drop_share": 0,
            "cpu_seconds": 1,
            "replay": {"mbps": 1, "core_cpu_seconds": 1},
            "score": dict.fromkeys(GROUPS, tally) | {"unexpected": []},
        }

    summary = summarise([run(2), run(7), run(10, "the replayer fell short"), run(3)])
    assert summary["all"]["found"] == {"median": 3, "min": 2, "max": 7}
    assert (summary["valid"], summary["runs"]) == (3, 4)
