"""Space on the work directory's disk, and how fast that disk takes writes."""

import mmap
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import EvalError

BLOCK = 4 << 20  # the spool's largest


@contextmanager
def scratch(work_dir: Path) -> Iterator[Path]:
    work_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=work_dir.absolute()) as directory:
        yield Path(directory)


def direct_write_mbps(work_dir: Path, size: int) -> float:
    """The rate of direct sequential writes to a new file, in Mbit/s."""
    blocks = max(size // BLOCK, 1)
    with scratch(work_dir) as directory, mmap.mmap(-1, BLOCK) as block:
        block.write(os.urandom(BLOCK))  # a virtual disk may not store zeros
        try:
            file = os.open(directory / "probe", os.O_WRONLY | os.O_CREAT | os.O_DIRECT, 0o600)
        except OSError as error:
            remedy = "pass a --work-dir on a disk"
            raise EvalError(f"{work_dir}: no direct I/O: {error.strerror}; {remedy}") from error
        try:
            started = time.monotonic()
            written = sum(os.write(file, block) for _ in range(blocks))
            return written * 8 / 1e6 / (time.monotonic() - started)
        finally:
            os.close(file)
