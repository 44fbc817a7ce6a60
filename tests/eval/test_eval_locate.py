"""Both Snorts are called snort, and neither may be taken for the other."""

import shutil
import subprocess
from pathlib import Path

import pytest
from eval_samples import need_engine, write_workload

from scap_eval.cli import EXIT_ERROR, main
from scap_eval.engines.locate import find_program
from scap_eval.engines.snort3 import Snort3
from scap_eval.errors import EvalError
from support.paths import ROOT

OTHER = {"snort": "snort3", "snort3": "snort"}


@pytest.fixture(params=list(OTHER))
def on_path(request, tmp_path, monkeypatch):
    """The name of the real engine that PATH has as snort, with no variable set."""
    (tmp_path / "snort").symlink_to(need_engine(request.param))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for name in ("SNORT", "SNORT3", "MAKEFLAGS", "BENCH_ENGINES"):
        monkeypatch.delenv(name, raising=False)
    return request.param


def test_the_snort_on_path_is_the_engine_of_its_version(on_path, tmp_path):
    assert find_program(on_path) == tmp_path / "snort"
    assert find_program(OTHER[on_path]) is None


def test_make_benchmarks_the_snort_on_path_as_that_engine(on_path):
    command = ["make", "-s", "--eval", "engines: ; @echo $(BENCH_ENGINES)", "engines"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).split() == ["suricata", on_path]


def test_a_variable_that_names_the_other_snort_is_refused(on_path, monkeypatch):
    variable = OTHER[on_path].upper()
    monkeypatch.setenv(variable, "snort")
    with pytest.raises(EvalError, match=rf"Snort 3.*check --{OTHER[on_path]} and \${variable}$"):
        find_program(OTHER[on_path])


def test_a_snort3_without_hyperscan_is_no_tuned_baseline():
    engine = Snort3(Path(shutil.which("true")), [], config=ROOT / "rules/snort3.lua")
    engine.check()
    with pytest.raises(EvalError, match="without Hyperscan"):
        engine.using("tuned").check()


def test_a_demo_without_any_engine_says_why(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_workload(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SNORT3", raising=False)
    given = ["--trace", "trace.pcap", "--labels", "labels.jsonl", "--snort3-rules", "test.rules"]
    assert main(["demo", *given]) == EXIT_ERROR
    said = capsys.readouterr().err
    assert "no --suricata-rules were given" in said and "set SNORT3" in said
