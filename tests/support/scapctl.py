"""Runs scapctl, and checks that whatever it prints is plain text."""

import json
import re
import subprocess
from typing import NamedTuple

import pytest

from support.accounts import PATIENCE
from support.paths import PROGRAMS, STAGE

PLAIN, SANITIZED = STAGE / "bin/scapctl", PROGRAMS / "sanitized/scapctl"
YES, NO, MISUSE, UNKNOWN = range(4)
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
HOSTILE = "a\x1b]0;title\x07\x9b2J\n\"\\{b}' %s%n"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Scapctl:
    def __init__(self, program):
        self.program = program

    def __call__(self, *arguments, wrap=list, **settings):
        command = wrap([str(word) for word in (self.program, *arguments)])
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, **settings)
        result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
        assert "Sanitizer" not in result.err and "runtime error" not in result.err, result.err
        assert not CONTROLS.search(result.out + result.err)
        return result


@pytest.fixture
def scapctl():
    """Under ASan and UBSan."""
    return Scapctl(SANITIZED)


@pytest.fixture
def shipped():
    """For tests that write much, or that trace it."""
    return Scapctl(PLAIN)
