"""Every command names what is wrong with its command line, and refuses a file without end."""

import gzip
import json
import subprocess
import sys

import pytest

from support.scapctl import HOSTILE, MISUSE, PLAIN, UNKNOWN, Scapctl
from support.traffic import MIB

COMMANDS = ["", "check", "doctor", "ledger", "metrics", "options", "rules", "spool"]
COMMANDS += ["spool list", "spool export", "status", "top", "version"]
APPLICATIONS = ["scap-flows", "scap-match", "scap-classify", "scap-http"]
FLAGS = {"--bogus": "--bogus", "--bogus=1": "--bogus", "-Z": "-Z", "-Zx": "-Z"}


def complaint(program, *words):
    result = program(*words)
    assert result.status == MISUSE and not result.out
    return result.err.splitlines()[0]


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unknown_flag_is_named(shipped, command):
    for word, name in FLAGS.items():
        assert complaint(shipped, *command.split(), word) == f"scapctl: unknown option {name}"
    assert "unknown option --a" in complaint(shipped, *command.split(), "--" + HOSTILE)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_application_names_it_too(name):
    application = Scapctl(PLAIN.with_name(name))
    for word, flag in FLAGS.items():
        assert complaint(application, "--strict", word) == f"{name}: unknown option {flag}"
    assert "unknown option --a" in complaint(application, "--" + HOSTILE)
    assert complaint(application, "--timeout") == f"{name}: --timeout needs a value"
    assert complaint(application, "--strict=1") == f"{name}: --strict takes no value"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("stats", 'unknown command "stats"'),
        ("spool show x", 'unknown command "spool show"'),
        ("spool", "spool needs list or export"),
        ("spool list", "list needs a spool file or directory"),
        ("spool list x -o y", "unknown option -o"),
        ("spool export x", "export needs -o OUT"),
        ("spool export x -o", "-o needs a value"),
        ("spool export x -o a -o b", "-o is given twice"),
        ("ledger a b", 'unexpected argument "b"'),
        ("ledger a --from", "--from needs a value"),
        ("ledger a --json=yes", "--json takes no value"),
        ("ledger a --json -Zj", "unknown option -Z"),
        ("doctor", "doctor needs an interface"),
        ("doctor a b c", 'unexpected argument "c"'),
        ("check a b", 'unexpected argument "b"'),
        ("options all", 'unexpected argument "all"'),
        ("options --ma", "--ma is short for more than one option"),
        ("version 2", 'unexpected argument "2"'),
        ("rules --each", "rules needs a rule file or directory"),
        ("metrics -o", "-o needs a value"),
        ("top -n 0", 'bad value "0" for -n: expected a number above 0'),
    ],
)
def test_other_mistakes_are_named(scapctl, words, said):
    assert complaint(scapctl, *words.split()) == f"scapctl: {said}"


@pytest.mark.parametrize("text", ["x", "x\n", " " * 99 + "\n"], ids=["line", "lines", "blanks"])
def test_an_endless_pipe_is_no_ledger(shipped, text):
    script = f"import os\nwhile True: os.write(1, {text.encode()!r} * 4096)"
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
        result = shipped("ledger", "/dev/stdin", stdin=writer.stdout)
        writer.kill()
    assert result.status == UNKNOWN and "the rest is not read" in result.err


def test_nor_is_a_device_or_a_vast_line(shipped, tmp_path):
    with (tmp_path / "vast").open("wb") as file:
        file.truncate(3 << 30)
    (tmp_path / "packed").write_bytes(gzip.compress(b"x" * MIB) * 3000)
    (tmp_path / "ledger").touch()
    (tmp_path / "ledger.runs").symlink_to("/dev/zero")
    for path in ("/dev/zero", "vast", "packed", "ledger"):
        result = shipped("ledger", path, cwd=tmp_path)
        assert result.status == UNKNOWN and "64 MiB without a record" in result.err
        assert "line 1: it is longer than 64 KiB" in result.err


def test_records_behind_the_zeros_of_a_power_cut_are_read(scapctl, tmp_path):
    record = {"version": 1, "type": "lost", "source": "s" * 28_000, "start": 1, "end": 2}
    (tmp_path / "ledger").write_bytes(bytes(5 * MIB) + f"\n{json.dumps(record)}\n".encode())
    result = scapctl("ledger", tmp_path / "ledger", "--json")
    assert record["source"] in [each.get("source") for each in result.records()]
    assert len(result.err.splitlines()) == 1


def test_the_other_readers_refuse_them_too(shipped, tmp_path):
    with (tmp_path / "vast").open("wb") as file:
        file.write(b"alert tcp any any -> any any (")
        file.truncate(3 << 30)
    match = Scapctl(PLAIN.with_name("scap-match"))
    for path in ("/dev/zero", tmp_path / "vast"):
        for result in (
            shipped("rules", path),
            shipped("status", path),
            shipped("spool", "list", path),
            match("-p", path, "/dev/null"),
            Scapctl(PLAIN.with_name("scap-flows"))(path),
        ):
            assert result.status == 1 and str(path) in result.err
    assert "a line is longer than 16 MiB" in shipped("rules", tmp_path / "vast").err
