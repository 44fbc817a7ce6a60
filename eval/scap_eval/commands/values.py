"""Checks the values of command-line options."""

import argparse
import math
import os
import re
from pathlib import Path

from ..engines.engine import MIB
from ..rig.slowing import MOST_SLOWING

MAX_SOURCES = 256
HARNESS_OPTIONS = {"memory": "--memory", "stats-file": "--keep", "ledger": "--keep"}


def readable_file(text: str) -> Path:
    path = Path(text)
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{text!r} does not exist")
    if path.is_dir() or not os.access(path, os.R_OK):
        raise argparse.ArgumentTypeError(f"{text!r} is not a readable file")
    return path


def output_file(text: str) -> Path:
    """Checked first, so that a long run does not end with nowhere to write."""
    path = Path(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text!r}")
    return path


def memory_size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)([MG])(?:i?B)?", text, re.IGNORECASE)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 32M or 1G")
    return int(match[1]) * MIB * (1024 if match[2] in "Gg" else 1)


def positive_number(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def slowing(text: str) -> float:
    if not 1 <= positive_number(text) <= MOST_SLOWING:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 1 to {MOST_SLOWING}")
    return float(text)


def source_count(text: str) -> int:
    if positive_count(text) > MAX_SOURCES:
        raise argparse.ArgumentTypeError(f"{text!r} is more than {MAX_SOURCES}")
    return int(text)


def scap_option(text: str) -> str:
    key, equals, _ = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    if key in HARNESS_OPTIONS:
        raise argparse.ArgumentTypeError(f"scap-eval sets {key}; use {HARNESS_OPTIONS[key]}")
    return text
