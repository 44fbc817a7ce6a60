"""Coverage from end to end, on a trace too small to overload anything."""

import json

import pytest
from eval_samples import LABEL, need_bed, need_engine, write_jsonl, write_workload

from scap_eval.cli import EXIT_ERROR, main
from support.paths import STAGE

OTHER_RULE = 'alert udp any any -> any any (msg:"x"; pcre:"/^x{999}/"; priority:1; sid:7;)\n'


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr("scap_eval.replay.RATE_TOLERANCE", 0)  # a busy machine slows the replayer

    def run(name, engine, *arguments):
        need_bed()
        given = ["--engine", engine, f"--{engine}", str(need_engine(engine).absolute())]
        given += ["--trace", "trace.pcap", "--labels", "labels.jsonl", "--stage", str(STAGE)]
        given += ["--rules", "test.rules", "other.rules", "--snort-config", "etc/snort.conf"]
        assert main([name, *given, "--work-dir", ".", "--json", "out", *arguments]) == 0
        return json.loads((tmp_path / "out").read_text())

    monkeypatch.chdir(write_workload(tmp_path))
    write_jsonl(tmp_path / "labels.jsonl", [LABEL | {"origin": "generated", "class": "ja3"}])
    (tmp_path / "etc").mkdir()
    (tmp_path / "snort.conf").rename(tmp_path / "etc/snort.conf")
    (tmp_path / "other.rules").write_text(OTHER_RULE)
    return run


def shares(comparison, variant):
    return {
        f"{row['group']} {row['name']}": row["share"][variant]["median"]
        for row in comparison["rows"]
    }


@pytest.mark.parametrize(
    "engine", ["suricata", "snort", pytest.param("snort3", marks=pytest.mark.full)]
)
def test_coverage_scores_each_row_and_keeps_its_calm_run(command, engine, capsys):
    options = ["--limit", "5", "--load", "2", "--repeats", "1", "--capture"]
    (part,) = command("coverage", engine, *options, "stock", "full-spool")["sections"]
    found = shares(part["coverage"][0], "scap, full spool")
    assert set(found.values()) == {1}
    assert {"generated ja3", "real literal", "real pattern-only", "severity 1"} <= set(found)
    assert ("log flow" in found) == (engine == "suricata")
    assert all(
        part["targets"]["scap, full spool"][n]["met"] for n in ("never_worse", "nothing_shed")
    )
    printed = capsys.readouterr()
    assert "NOT sustained" in printed.out and "spool did NOT fill" in printed.out
    assert ("Snort writes none" in printed.out) == (engine != "suricata")
    assert "as a file" in printed.err

    (again,) = command("coverage", engine, *options, "no-spool")["sections"]
    assert shares(again["coverage"][0], "scap, no spool") == found
    assert "as a file" not in capsys.readouterr().err


def test_run_flags_the_rows_in_which_scap_trails_stock(command, capsys):
    blind = ["--scap-option", "bpf-filter=not src port 3000"]
    result = command("run", "suricata", "--capture", "scap", "--rate", "10", *blind)
    flagged = {f"{row['group']} {row['name']}" for row in result["coverage"]["trails"]}
    assert flagged == {"all alerts", "real pattern-only", "severity 1", "log flow"}
    assert "scap TRAILS stock in" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--limit", "5"], "name it with --engine"), (["--labels", __file__], "needs --trace")],
)
def test_options_that_do_not_go_together_are_refused(arguments, cause, capsys):
    assert main(["coverage", *arguments]) == EXIT_ERROR
    assert cause in capsys.readouterr().err
