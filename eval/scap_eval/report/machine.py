"""What a report says about the machine and the engines."""

import os
import platform
import re
from pathlib import Path

from ..engines.engine import Engine
from ..engines.versions import version_of


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores, {model[1] if model else platform.machine()}, Linux {platform.release()}"


def engine_version(engine: Engine) -> str:
    return version_of(engine.binary) or "of unknown version"
