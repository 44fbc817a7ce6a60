# SPDX-License-Identifier: GPL-2.0-only
"""What scap-plugin tells the operator."""

import os
import sys


class Failure(Exception):
    """Ends the program with this message."""


def say(text: str) -> None:
    print(f"scap-plugin: {text}", flush=True)


def _writes_to_journal() -> bool:
    status = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


def warn(text: str) -> None:
    """The journal takes the prefix for a priority, so "journalctl -p warning" shows the line."""
    priority = "<4>" if _writes_to_journal() else ""
    print(f"{priority}scap-plugin: warning: {text}", file=sys.stderr, flush=True)
