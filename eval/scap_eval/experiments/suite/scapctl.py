"""Runs scapctl on an archive, and measures the archive's directory."""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import IO

from ...engines.locate import find_stage
from ...errors import EvalError
from .lab import Lab

POLL_SECONDS = 0.005


def run_tool(*words: object, stdin: IO[bytes] | None = None, cwd: Path | None = None) -> str:
    """Returns its standard output."""
    command = [str(word) for word in words]
    done = subprocess.run(command, stdin=stdin, cwd=cwd, capture_output=True, check=False)
    if done.returncode != 0:
        raise EvalError(f"{' '.join(command[:3])} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


def scapctl(lab: Lab) -> Path:
    return find_stage(lab.options).absolute() / "bin/scapctl"


def directory_size(directory: Path) -> int:
    """The sum of the files' lengths. A file that is renamed meanwhile counts once."""
    sizes = {}
    with suppress(FileNotFoundError):
        for entry in list(os.scandir(directory)):
            with suppress(FileNotFoundError):
                status = entry.stat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


@contextmanager
def watching_size(directory: Path) -> Iterator[list[int]]:
    """Gives a list that grows by the directory's size, many times a second."""
    sizes: list[int] = []
    over = Event()

    def watch() -> None:
        while not over.wait(POLL_SECONDS):
            sizes.append(directory_size(directory))

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield sizes
        finally:
            over.set()
        watcher.result()
