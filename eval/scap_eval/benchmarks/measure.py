"""Runs a benchmark program, and words the results."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..errors import EvalError
from ..rig.process import Process, engine_core, require_tool, wait_until

ROOT = Path.cwd()  # the source tree, since the programs are not installed
PROGRAMS = ROOT / "build/bench"
PATIENCE = 120  # seconds


@dataclass(frozen=True)
class Run:
    counts: dict[str, int]  # the program's last line
    user_seconds: float
    cpu_seconds: float  # user and system, of the whole process
    peak_bytes: int


def pinned(core: int, program: str, *arguments: object) -> list[str]:
    words = [require_tool("taskset"), "--cpu-list", core, PROGRAMS / program, *arguments]
    return [str(word) for word in words]


def last_counts(output: str) -> dict[str, int]:
    counts: dict[str, int] = json.loads(output.splitlines()[-1])
    return counts


def last_lines(process: Process, signal_number: int, count: int) -> list[str]:
    process.send(signal_number)
    wait_until(lambda: process.status() is not None, PATIENCE, f"the {process.log.name} to end")
    if process.status() != 0:
        raise process.failure(f"the {process.log.name} failed")
    return process.output().splitlines()[-count:]


def measure(program: str, *arguments: object, stdin: IO[bytes] | None = None) -> Run:
    command = pinned(engine_core(), program, *arguments)
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        raise EvalError(f"{program} failed with exit status {child.returncode}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(last_counts(output), usage.ru_utime, cpu_seconds, usage.ru_maxrss * 1024)


def row(label: str, values: Iterable[float], style: str, note: str = "") -> None:
    """Prints the median and the range."""
    ordered = sorted(values)
    median, least, most = statistics.median(ordered), ordered[0], ordered[-1]
    text = f"{median:{style}} ({least:{style}} to {most:{style}})"
    print(f"  {label:<46}{text:<32}{note}".rstrip(), flush=True)
