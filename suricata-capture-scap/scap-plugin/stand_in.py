# SPDX-License-Identifier: GPL-2.0-only
"""The file that stands in for a sensor's statistics while Suricata runs on stock capture.

Nothing renews it. Suricata inherits the descriptor, so its locks last as long as the engine.
"""

import contextlib
import fcntl
import json
import os
import struct
import time
from pathlib import Path

MOST_NAMESAKES = 64
WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def _run_directory() -> Path:
    return Path(os.environ.get("SCAP_RUN_DIR") or "/run/streamcap")


def _claim(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o640)
    try:
        if os.fstat(descriptor).st_nlink != 1:
            raise OSError(f"{path} has another name too")
        # Sensors keep each other out with the first. scapctl can test the second without taking it.
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, WHOLE_FILE)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _claim_default(source: str) -> int:
    """It takes the name that the plugin would, so that the sensor's metrics keep their labels."""
    directory = _run_directory()
    directory.mkdir(exist_ok=True)
    for suffix in ("", *(f"+{number}" for number in range(2, MOST_NAMESAKES + 1))):
        with contextlib.suppress(BlockingIOError):
            return _claim(directory / f"suricata-{source}{suffix}.json")
    raise OSError(f"every name in {directory} is taken")


def write(path: str, source: str, reason: str, ledger: str | None) -> None:
    """An empty path means the default."""
    descriptor = _claim(Path(path)) if path else _claim_default(source)
    record: dict[str, object] = {"version": 1, "time": time.time()}
    record |= {"default_file": not path, "running": True, "fallback": reason}
    record |= {"program": "suricata", "pid": os.getpid(), "source": source}
    if ledger:
        record["ledger"] = ledger
    os.ftruncate(descriptor, 0)
    os.write(descriptor, json.dumps(record, separators=(",", ":")).encode() + b"\n")
    os.set_inheritable(descriptor, True)
