"""Reports each case of the C tests, in each build, as a test of its own."""

import functools
import os
import re
import subprocess

import pytest

from .paths import PROGRAMS
from .skips import NO_OUTSIDE_DATA


@functools.cache
def run(program):
    environment = os.environ | {"CMOCKA_MESSAGE_OUTPUT": "STDOUT"}
    done = subprocess.run([program], capture_output=True, text=True, env=environment, timeout=300)
    return done.returncode, done.stdout + done.stderr


class Case(pytest.Item):
    def __init__(self, *, program, case, **arguments):
        super().__init__(**arguments)
        self.program, self.case = program, case

    def runtest(self):
        status, output = run(self.program)
        if f"[  SKIPPED ] {self.case}\n" in output:
            pytest.skip(NO_OUTSIDE_DATA if NO_OUTSIDE_DATA in output else "it needs CAP_BPF")
        # A sanitizer's report at exit belongs to no case, so it fails them all.
        unexplained = status != 0 and "[  FAILED  ]" not in output
        if f"[       OK ] {self.case}\n" not in output or unexplained:
            pytest.fail(re.sub(r"(?m)^\[ +(RUN|OK) +\].*\n", "", output), pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


class Program(pytest.File):
    def collect(self):
        for build in ("plain", "sanitized"):
            program = PROGRAMS / build / self.path.stem
            for case in re.findall(r"^TEST\((\w+)\)", self.path.read_text(), re.MULTILINE):
                yield Case.from_parent(self, name=f"{case}[{build}]", program=program, case=case)


def pytest_collect_file(parent, file_path):
    if file_path.suffix == ".c" and file_path.name.startswith("test_"):
        return Program.from_parent(parent, path=file_path)
    return None
