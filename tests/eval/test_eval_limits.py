"""Input without end, text in another encoding, and mistyped options: each is named at once."""

import gzip
import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from eval_samples import LABEL, RULE, need_engine, write_workload

from scap_eval.cli import COMMANDS, main
from scap_eval.engines.engine import MIB
from scap_eval.engines.runs import run_file
from scap_eval.engines.snort import Snort
from scap_eval.errors import EvalError
from scap_eval.experiments.suite.journal import digest_files
from scap_eval.formats.files import read_text
from scap_eval.formats.ledger import read_ledger, read_stats
from scap_eval.trace import Trace
from scap_traces.cli import main as traces_main
from support.running import run

TOO_LONG = ":1: the line is longer than 16 MiB"


@pytest.fixture
def files(tmp_path):
    write_workload(tmp_path)
    (tmp_path / "alerts").touch()
    with (tmp_path / "vast").open("wb") as file:
        file.truncate(3 << 30)
    (tmp_path / "packed").write_bytes(gzip.compress(b"x" * MIB) * 3000)
    return tmp_path


def refusal(directory, *arguments, **settings):
    """With little memory, so that a reader without a limit fails here and harms nothing else."""

    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    command = [sys.executable, "-m", "scap_eval", *arguments]
    status, output = run(command, directory, preexec_fn=confine, **settings)
    assert status == 1 and "Traceback" not in output, output
    return output


@pytest.mark.parametrize(
    ("flag", "path"),
    [("--alerts", "/dev/zero"), ("--labels", "vast"), ("--calm-alerts", "packed")],
)
def test_score_refuses_a_vast_line(files, flag, path):
    given = ["--alerts", "alerts", "--labels", "labels.jsonl", flag, path]
    assert path + TOO_LONG in refusal(files, "score", *given)


@pytest.mark.parametrize(
    ("first", "repeated", "cause"),
    [
        ("", "x", TOO_LONG),
        ("", " " * 999 + "\n", "the line is longer than 16 MiB"),
        ("", "y\n", "no row is a heading"),
        ("sid,src_ip\n", "y\n", ":2: 'sid' must be"),
        ("{}\n", "y\n", ":1: missing field"),
    ],
    ids=["line", "blanks", "lines", "table", "records"],
)
def test_score_refuses_an_endless_pipe(files, first, repeated, cause):
    script = f"print(end={first!r})\nwhile True: print(end={repeated!r} * 4096)"
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
        given = ["--alerts", "alerts", "--labels", "/dev/stdin"]
        output = refusal(files, "score", *given, stdin=writer.stdout)
        writer.kill()
    assert cause in output


@pytest.mark.parametrize("path", ["/dev/zero", "packed"])
def test_endless_rules_are_refused(files, path):
    given = ["--suricata", "true", "--trace", "trace.pcap", "--work-dir", ".", "--rules", path]
    assert f"{path}: the file is larger than 256 MiB" in refusal(files, "run", *given)


@pytest.mark.parametrize("read", [read_ledger, read_stats, lambda path: digest_files([path])])
def test_the_other_readers_refuse_a_device(read):
    with pytest.raises(EvalError, match=r"/dev/zero.*(16 MiB|not a regular file)"):
        read(Path("/dev/zero"))


def test_the_limit_is_for_each_line(tmp_path):
    (tmp_path / "long").write_text(("x" * (16 * MIB - 1) + "\n") * 2)
    assert len(list(read_text(tmp_path / "long"))) == 2


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_by_name(files, capsys, encoding):
    text = json.dumps(LABEL | {"kind": "café"}, ensure_ascii=False)
    (files / "mine").write_text(text, encoding=encoding)
    assert main(["score", "--alerts", str(files / "alerts"), "--labels", str(files / "mine")]) == 1
    assert "mine: this is not UTF-8" in capsys.readouterr().err


def test_rules_stay_bytes_also_in_snorts_alerts(files):
    (files / "test.rules").write_bytes(RULE.replace('"marker"', '"café"').encode("latin-1"))
    rules, config = [files / "test.rules"], files / "snort.conf"
    engine = Snort(need_engine("snort"), rules, config=config, work_dir=files)
    alerts = run_file(engine, Trace(files / "trace.pcap")).outcome.alerts
    assert [alert.message for alert in alerts] == ["caf\\xe9"] * 2


@pytest.mark.parametrize(
    ("program", "commands"), [(main, COMMANDS), (traces_main, ["generate", "stats", "load-rules"])]
)
def test_an_unknown_option_is_named_although_others_are_missing(capsys, program, commands):
    for words in [[], *([command] for command in commands)]:
        with pytest.raises(SystemExit, match="2"):
            program([*words, "--bogus"])
        assert capsys.readouterr().err.endswith("unrecognized arguments: --bogus\n")
